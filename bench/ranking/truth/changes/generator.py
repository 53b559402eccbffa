"""Draws a pull request: one fault, among 4 to 16 harmless edits in up to five files, with a test and a changelog."""

import ast
import json
import random
from collections import defaultdict
from pathlib import Path

from bench.ranking.truth.applications import Workspace
from bench.ranking.truth.changes import faults
from bench.ranking.truth.changes.harmless import harmless_edit
from bench.ranking.truth.changes.source import Edit, Module, apply_splices
from bench.ranking.truth.hosting import git

_PLACE_WEIGHTS = {"statement": 84, "constant": 8, "template": 8}  # where a fault is put
_NEAR_LINES = 40
_TRIES = 400  # draws for a change's harmless edits


class ChangeGenerator:
    def __init__(self, workspace: Workspace, tree: Path) -> None:
        """`tree` is a checkout in which the edits are made, and then taken back."""
        self._tree = tree
        self._workspace = workspace
        reached = json.loads(workspace.reached.read_text())
        self._modules = {
            path: Module(path, self._read(path)) for path, lines in sorted(reached["lines"].items()) if lines
        }
        # By place: each site's path, its statement's first and last line, and the named faults that are possible there.
        self._sites: dict[str, list[tuple[str, tuple[int, int] | None, list[tuple[str, Edit]]]]] = defaultdict(list)
        for path, module in self._modules.items():
            ran = set(reached["lines"][path])
            for statement, function in module.statements:
                is_constant = function is None and isinstance(statement, ast.Assign)
                if is_constant or (function and statement.lineno in ran):
                    options = list(faults.of_statement(module, statement))
                    sites = self._sites["constant" if is_constant else "statement"]
                    if options:
                        sites.append((path, (statement.lineno, statement.end_lineno), options))
        for path in reached["templates"]:
            self._sites["template"] += [(path, None, [fault]) for fault in faults.of_template(self._read(path))]

    def change(self, number: int, faulty: bool = True) -> tuple[bytes, dict[str, object]]:
        """Returns a diff and describes its fault. Every statement that the traffic runs is as likely to get it."""
        rng = random.Random(f"{self._workspace.name} {number}")
        place = rng.choices(list(self._sites), [_PLACE_WEIGHTS[place] for place in self._sites])[0]
        path, statement, options = rng.choice(self._sites[place])
        kind, fault = rng.choice(options)
        line = self._read(path).count(b"\n", 0, fault[0].start) + 1
        edits = self._add_harmless_edits(rng, path, line, fault)
        edits[path] = [splice for splice in edits[path] if faulty or splice not in fault]
        tree = self._tree
        for name, splices in edits.items():
            (tree / name).write_bytes(apply_splices(self._read(name), splices))
        _add_test_and_changelog(tree, Path(rng.choice(list(edits))).stem.strip("_"))
        git(tree, "add", ".")
        diff = git(tree, "diff", "--cached")
        git(tree, "reset", "--quiet", "--hard")
        return diff, {"place": place, "kind": kind, "path": path, "line": line, "statement": statement}

    def _add_harmless_edits(self, rng: random.Random, path: str, line: int, fault: Edit) -> dict[str, Edit]:
        """Returns the edits by file. Of those in the fault's file, half lie near the fault."""
        edits = defaultdict(list, {path: list(fault)})
        modules = list(self._modules.values())
        others = rng.choices(modules, [len(module.statements) for module in modules], k=rng.randint(0, 4))
        chosen = [self._modules.get(path) or rng.choice(modules), *others]
        edits_left = rng.randint(4, 16)
        edited = set()
        for _ in range(_TRIES):
            module = rng.choice(chosen)
            is_near = module.path == path and rng.random() < 0.5
            sites = [
                (statement, function)
                for statement, function in module.statements
                if function and not (is_near and abs(statement.lineno - line) > _NEAR_LINES)
            ]
            if not sites:
                continue
            site = rng.choice(sites)
            if site in edited:
                continue
            edit = harmless_edit(rng, module, *site)
            if edit and not any(new.overlaps(old) for new in edit for old in edits[module.path]):
                edits[module.path] += edit
                edited.add(site)
                edits_left -= 1
                if not edits_left:
                    break
        return edits

    def _read(self, path: str) -> bytes:
        return (self._workspace.source / path).read_bytes()


def _add_test_and_changelog(tree: Path, topic: str) -> None:
    with (tree / "CHANGELOG.md").open("a") as file:
        file.write(f"- Tidy up {topic}.\n")
    (tree / "tests").mkdir()
    (tree / f"tests/test_{topic}.py").write_text(f'def test_{topic}(client):\n    assert client.get("/").is_success\n')
