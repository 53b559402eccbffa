"""What every format's parser gives: named values, each with its position in the text."""

from dataclasses import dataclass, field

from redact.edits import PLAIN, Codec

MAX_DEPTH = 200  # of one document; real ones stay under 50

Leaf = tuple[str, int, Codec]  # the raw text, where it starts, and how it is escaped


class Malformed(Exception):
    """The text is not in the format that was tried."""


@dataclass(slots=True)
class Known:
    """A leaf whose kind follows from where it stands, such as a URL's password."""

    kind: str
    leaf: Leaf


@dataclass(slots=True)
class Members:
    """Named values, such as a JSON object or a form."""

    codec: Codec = PLAIN  # of the names
    names: list[str] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)  # of the names; -1 for one that is not in the text
    values: list["Tree"] = field(default_factory=list)

    def add(self, name: str, start: int, value: "Tree") -> None:
        self.names.append(name)
        self.starts.append(start)
        self.values.append(value)


@dataclass(slots=True)
class Elements:
    """An array."""

    values: list["Tree"] = field(default_factory=list)


# A list is parts of one value, which share its place. None is a value that holds nothing, such as `true`.
Tree = Leaf | Known | Members | Elements | list["Tree"] | None
