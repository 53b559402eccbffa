"""Runs `mirror index` on the unchanged application."""

import subprocess
import sys

from bench.ranking.truth.applications import Workspace
from bench.ranking.truth.hosting import ROOT, serving


def make_index(workspace: Workspace) -> None:
    if workspace.index.exists():
        return
    with serving(workspace.name, workspace.folder.parent, traced=True) as url:
        arguments = ["index", workspace.capture, "--baseline", url, "--out", workspace.index]
        if workspace.application.has_writes:
            arguments += ["--allow-writes", "*"]
        subprocess.run([sys.executable, "-m", "mirror", *arguments], cwd=ROOT, check=True)
