"""Which functions of an index may have run only at start-up, before anything was traced."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from mirror.replay.code.reach import File, union

Place = tuple[File, int]  # a statement
_BY_NAME = re.compile(r"lifespan|(?:on_)?start_?up|setup|ready|main|includeme|(?:create|make|init|build|get)_app\w*")
_CONSTRUCTORS = {".__init__", ".__post_init__", ".__new__"}


def startup_functions(files: Iterable[File]) -> dict[Place, Place]:
    """For each `def`, the statement from which it is called at the outset, or itself."""
    idle: dict[str, list[Place]] = defaultdict(list)  # by the name under which they are called
    bodies: dict[Place, list[int]] = defaultdict(list)
    pending: list[tuple[Place, Place]] = []  # statements that run at start-up, and their origins
    found: dict[Place, Place] = {}
    for file in files:
        for number in range(len(file.statements)):
            bodies[file, file.function_of(number)].append(number)
    for (file, function), numbers in bodies.items():
        if function < 0:
            pending += [((file, number), (file, number)) for number in numbers]
        elif not union(file.own(file.statements[number]) for number in numbers):
            for name in _names(file, function):
                idle[name].append((file, function))
                if _BY_NAME.fullmatch(name.lstrip(".")) or file.within(function):  # as a factory's handlers have run
                    found[file, function] = file, function
    pending += [((place[0], number), place) for place in found for number in bodies[place]]
    for (file, number), origin in pending:
        for name in file.statements[number].calls:
            for place in idle.get(name, ()):
                is_beside = place[0] is file and file.function_of(number) >= 0
                if place not in found and (is_beside or not name.startswith(".")):
                    found[place] = origin
                    pending += [((place[0], each), origin) for each in bodies[place]]
    return found


def _names(file: File, function: int) -> Iterator[str]:
    own = file.statements[function]
    yield from own.defines
    if own.scope >= 0 and not _CONSTRUCTORS.isdisjoint(own.defines):
        yield from file.statements[own.scope].defines
