"""Compiles an nginx `log_format` or Apache `LogFormat` string to one regular expression.

A column ends where the text after it first occurs, and is never tried at another length. So matching takes linear time.
"""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from mirror.errors import UsageError

MAX_TEMPLATE = 10_000  # characters

_NGINX_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_APACHE_DIRECTIVE = re.compile(r"%[<>]?(?:!?\d{3}(?:,\d{3})*)?(?:\{([^}]*)\})?[<>]?(\^t[io]|[A-Za-z%])")
_APACHE_AS_NGINX = {
    "%": "%",
    "t": "[${time_local}]",
    "r": "${request}",
    "m": "${request_method}",
    "U": "${uri}",
    "q": "${question_mark}${args}",
    "H": "${server_protocol}",
    "s": "${status}",
    "b": "${body_bytes_sent}",
    "B": "${body_bytes_sent}",
    "v": "${server_name}",
    "V": "${host}",
}
_QUOTED = r"""'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)\""""
_CONFIG_WORD = re.compile(rf"""\s*+(?:#[^\n]*+\s*+)*+(?:{_QUOTED}|([^\s;'"]++))""", re.DOTALL)
_APACHE_CONFIG = re.compile(r'(?is)(?:LogFormat\s++|CustomLog\s++(?:"[^"]*+"|\S++)\s++)"((?:[^"\\]|\\.)*+)"')
_APACHE_STRING = re.compile(r'(?s)"((?:[^"\\]|\\.)*+)"(?:\s++[\w-]++)?')
_NGINX_CONFIG = re.compile(r"""(?:log_format\s++[^\s'"]++\s++|[\w.-]++\s++(?='|escape=)|(?='|escape=))""")
_COMMENT_LINES = re.compile(r"\A(?:#[^\n]*+\n\s*+)++")
# A column that one of these variables follows at once ends at this character.
_FIRST_CHARACTERS = {"is_args": "?", "question_mark": "?", "request_uri": "/", "uri": "/", "document_uri": "/"}
_REQUEST_LINE = r"[\w-]++ \S++ HTTP/[\d.]++"
_UNQUOTED_REQUEST = r"\S++ \S++ HTTP/[\d.]++|\S*+"
_LIST = r"(?:[^ ]++|(?<=,) | : )*+"  # nginx joins several addresses or times with ", " or " : "
_WITHOUT_SPACES = frozenset({"request_uri", "args", "query_string", "host", "http_host", "server_name", "scheme"})
_DECODED = frozenset({"uri", "document_uri"})
_WITHIN_URL = ("is_args", "question_mark")
_MAX_SEPARATORS = 500  # that are looked for inside a URL
# What a variable's value is known to begin with, by the end of its name. No value begins with a space.
_BEGINNINGS = {
    ("_time", "_length", "_sent", "_port", "_status", "msec"): r"(?![A-Za-z{\[/ ])",
    ("_addr",): r"(?=[\da-f]*+[.:]|unix:|-)",
    ("",): "(?! )",
}


class Column(NamedTuple):
    variable: str
    after: str  # the literal text between it and the next


class Template(NamedTuple):
    """A format string, taken apart."""

    start: str  # the literal text before the first column
    columns: list[Column]

    @classmethod
    def parse(cls, text: str) -> "Template":
        start, *rest = _NGINX_VARIABLE.split(text)
        names_and_literals = zip(rest[::3], rest[1::3], rest[2::3], strict=True)
        return cls(start, [Column(plain or braced, after) for plain, braced, after in names_and_literals])

    def expressions(self, captured: Collection[int], variables: Mapping[str, str], has_backslashes: bool) -> list[str]:
        """Returns one for the start and one for each column. Those at the `captured` positions have a group."""
        parts = [re.escape(self.start)]
        unread = {place for place, column in enumerate(self.columns) if not variables.get(column.variable)}
        unread.difference_update(captured)
        for position, column in enumerate(self.columns):
            if not column.after and {position, position + 1} <= unread:
                pattern = ""  # The next column takes the text of both.
            else:
                pattern = variables.get(column.variable) or self._pattern(position, has_backslashes)
            parts.append((f"({pattern})" if position in captured else f"(?:{pattern})") + re.escape(column.after))
        return parts

    def with_longer_url(self, expressions: list[str], position: int) -> str | None:
        """Returns an expression for the lines in which the URL at this position could also end at a later separator.

        It takes what `expressions` returned. The result is None if no URL can contain that separator.
        """
        variable, after = self.columns[position]
        separator = next((column.after for column in self.columns[position:-1] if column.after), "")
        is_decoded = variable in _DECODED
        if not separator or separator == "?" or "\t" in separator or (" " in separator and not is_decoded):
            return None
        end = re.escape(separator)
        character = "[^ ]" if not is_decoded else "." if after else "[^?]"
        piece = f"(?:(?!{end}){character})*+{end}"
        longer = f"(?:{piece}){{1,{_MAX_SEPARATORS}}}?"
        longer = f"(?=/){longer}" if is_decoded else f"{longer}(?={piece})"
        later = [
            ("" if column.variable in _WITHIN_URL else _beginning(column)) + expression
            for column, expression in zip(self.columns[position + 1 :], expressions[position + 2 :], strict=True)
        ]
        return "".join([*expressions[: position + 1], longer, expressions[position + 1], *later])

    def may_cut_body(self, is_escaped: bool) -> bool:
        """Returns whether a body could contain the text that ends its column, or a line break."""
        ends = [column.after[:1] for column in self.columns if column.variable == "request_body"]
        return not is_escaped or any(end not in ('"', "\t", "") for end in ends)

    def _pattern(self, position: int, has_backslashes: bool) -> str:
        variable, after = self.columns[position]
        if not after:
            return self._pattern_without_literal(position)
        if after == " " and variable == "request":
            return _UNQUOTED_REQUEST
        if after == " ":
            return r"[^ ]*+" if variable in _WITHOUT_SPACES or variable == "path" else _LIST
        first = re.escape(after[0])
        is_never_inside = len(after) == 1 or (has_backslashes and after[0] == '"')
        not_the_end = "" if is_never_inside else f"|{first}(?!{re.escape(after[1:])})"
        # A request line ends at its protocol, whatever its URL contains.
        whole_line = f"{_REQUEST_LINE}|" if variable == "request" and after[0] != '"' else ""
        if has_backslashes:
            return rf"{whole_line}[^{first}\\]*+(?:(?:\\.{not_the_end})[^{first}\\]*+)*+"
        return f"{whole_line}(?:[^{first}]++{not_the_end})*+"

    def _pattern_without_literal(self, position: int) -> str:
        """Returns the pattern of the last column, or of one that another follows at once. Raises UsageError."""
        variable = self.columns[position].variable
        following = self.columns[position + 1 :]
        if not following:
            return r"\S*+" if variable in _WITHOUT_SPACES else r".*+"
        if following[0].variable not in _FIRST_CHARACTERS:
            raise UsageError(f"--log-format: nothing separates ${variable} from ${following[0].variable}")
        next_literal = next((column.after for column in following if column.after), "\n")
        ends = re.escape(_FIRST_CHARACTERS[following[0].variable] + next_literal[0])
        if following[0].variable == "is_args":  # A last dash is what nginx writes for an empty `$args`.
            return rf"(?:[^{ends}-]++|\?(?=\?)|-(?!{re.escape(next_literal)}|\Z))*+"
        return rf"(?:[^{ends}]++|\?(?=\?))*+"


def _beginning(column: Column) -> str:
    """Returns a lookahead for the start of a column's value, which may be empty."""
    variable, after = column
    beginning = next(pattern for endings, pattern in _BEGINNINGS.items() if variable.endswith(endings))
    return f"(?:{beginning}|(?={re.escape(after)}))" if after else beginning


class UserTemplate(NamedTuple):
    """What `--log-format` says."""

    template: Template
    is_escaped: bool
    variables: dict[str, str]  # the patterns of those that only this string defines


def parse_user_template(written: str) -> UserTemplate:
    """Takes a format string, or the whole directive as it stands in the server's config. Raises UsageError."""
    if len(written) > MAX_TEMPLATE:
        raise UsageError(f"--log-format is over {MAX_TEMPLATE:,} characters")
    text, escape = _without_directive(written.strip())
    if escape != "default":  # An empty variable is then written as nothing.
        text = re.sub(r"\$is_args\b|\$\{is_args\}", "${question_mark}", text)
    text = text.replace('\\"', '"').replace("&quot;", '"').replace("\\t", "\t").removesuffix("\\n").strip()
    variables: dict[str, str] = {}
    if not _NGINX_VARIABLE.search(text):
        text = _APACHE_DIRECTIVE.sub(lambda match: _apache_as_nginx(match[2], match[1], variables), text)
    return UserTemplate(Template.parse(text), escape != "none", variables)


def _without_directive(text: str) -> tuple[str, str]:
    """Returns the format string, and the value of nginx's `escape=`."""
    text = _COMMENT_LINES.sub("", text).replace("\\\n", "")
    apache = _APACHE_CONFIG.match(text) or _APACHE_STRING.fullmatch(text)
    if apache and apache[1] not in ("%r", "$request"):  # Quotes around only that are in the log too.
        return apache[1], "default"
    start = _NGINX_CONFIG.match(text)
    if start is None:
        return text, "default"
    strings = []
    position = start.end()
    while word := _CONFIG_WORD.match(text, position):
        # A variable's name ends with its string.
        strings.append(re.sub(r"\$(\w++)\Z", r"${\1}", "".join(word.groups(""))).replace("\\'", "'"))
        position = word.end()
    if text[position:].lstrip().startswith(("'", '"')):
        raise UsageError("--log-format has a quote that is not closed")
    if strings and strings[0].startswith("escape="):
        return "".join(strings[1:]), strings[0].removeprefix("escape=")
    return "".join(strings), "default"


def _apache_as_nginx(letter: str, argument: str | None, variables: dict[str, str]) -> str:
    if argument is None:
        return _APACHE_AS_NGINX.get(letter, "${other}")
    if letter == "i":
        return "${http_" + re.sub(r"\W", "_", argument.lower()) + "}"
    if letter == "t" and "time" not in variables:
        variables["time"] = r"[^ ]+?" + r" [^ ]+?" * argument.count(" ")
        return "${time}"
    return "${other}"
