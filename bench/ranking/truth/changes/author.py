"""Draws a pull request: one fault, among 4 to 16 harmless edits in up to five files, with a test and a changelog."""

import ast
import json
import random
from collections import defaultdict
from pathlib import Path

from bench.ranking.truth.applications import Home
from bench.ranking.truth.changes import faults
from bench.ranking.truth.changes.carriers import carrier
from bench.ranking.truth.changes.source import Edit, Module, spliced
from bench.ranking.truth.hosting import checkout, git

_PLACES = {"statement": 84, "constant": 8, "template": 8}
_TRIES = 400  # draws for a change's harmless edits


class Author:
    def __init__(self, home: Home) -> None:
        self._home = home
        reached = json.loads(home.reached.read_text())
        self._modules = {
            path: Module(path, self._read(path)) for path, lines in sorted(reached["lines"].items()) if lines
        }
        self._sites: dict[str, list[tuple[str, list[tuple[str, Edit]]]]] = defaultdict(list)
        for path, module in self._modules.items():
            ran = set(reached["lines"][path])
            for statement, function in module.statements:
                is_constant = function is None and isinstance(statement, ast.Assign)
                if is_constant or (function and statement.lineno in ran):
                    options = list(faults.of_statement(module, statement))
                    self._sites["constant" if is_constant else "statement"] += [(path, options)] * bool(options)
        for path in reached["templates"]:
            self._sites["template"] += [(path, [each]) for each in faults.of_template(self._read(path))]

    def change(self, number: int, faulty: bool = True) -> tuple[bytes, dict[str, object]]:
        """Every statement that the traffic runs is as likely to get the fault as any other."""
        rng = random.Random(f"{self._home.name} {number}")
        place = rng.choices(list(self._sites), [_PLACES[each] for each in self._sites])[0]
        path, options = rng.choice(self._sites[place])
        kind, fault = rng.choice(options)
        line = self._read(path).count(b"\n", 0, fault[0].start) + 1
        edits = self._with_carriers(rng, path, line, fault)
        edits[path] = [each for each in edits[path] if faulty or each not in fault]
        with checkout(self._home) as tree:
            for name, splices in edits.items():
                (tree / name).write_bytes(spliced(self._read(name), splices))
            _add_paperwork(tree, Path(rng.choice(list(edits))).stem.strip("_"))
            git(tree, "add", ".")
            return git(tree, "diff", "--cached"), {"place": place, "kind": kind, "path": path, "line": line}

    def _with_carriers(self, rng: random.Random, path: str, line: int, fault: Edit) -> dict[str, Edit]:
        """Of the edits in the fault's file, half lie within 40 lines of it."""
        edits = defaultdict(list, {path: list(fault)})
        modules = list(self._modules.values())
        others = rng.choices(modules, [len(each.statements) for each in modules], k=rng.randint(0, 4))
        chosen = [self._modules.get(path) or rng.choice(modules), *others]
        left, edited = rng.randint(4, 16), set()
        for _ in range(_TRIES):
            module = rng.choice(chosen)
            is_near = module.path == path and rng.random() < 0.5
            sites = [
                each for each in module.statements if each[1] and not (is_near and abs(each[0].lineno - line) > 40)
            ]
            if not sites or (site := rng.choice(sites)) in edited:
                continue
            edit = carrier(rng, module, *site)
            if edit and not any(new.overlaps(old) for new in edit for old in edits[module.path]):
                edits[module.path] += edit
                edited.add(site)
                if not (left := left - 1):
                    break
        return edits

    def _read(self, path: str) -> bytes:
        return (self._home.source / path).read_bytes()


def _add_paperwork(tree: Path, topic: str) -> None:
    with (tree / "CHANGELOG.md").open("a") as file:
        file.write(f"- Tidy up {topic}.\n")
    (tree / "tests").mkdir()
    (tree / f"tests/test_{topic}.py").write_text(f'def test_{topic}(client):\n    assert client.get("/").is_success\n')
