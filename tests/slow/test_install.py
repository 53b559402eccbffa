import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_once_installed_outside_the_checkout(tmp_path, source):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    programs = tmp_path / "venv" / "bin"
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(programs / "pip", "wheel", "--no-deps", ROOT, cwd=tmp_path)
        [package] = tmp_path.glob("*.whl")
    run(programs / "pip", "install", package, cwd=tmp_path)
    assert run(programs / "mirror", "demo", cwd=tmp_path).count("decision at $.paid: 15 exchanges") == 2
    for name in (
        "capture/record.schema.json",
        "report/report.schema.json",
        "report/formats/page.html",
        "admin/live.js",
    ):
        assert list(tmp_path.glob(f"venv/lib/*/site-packages/mirror/{name}"))
