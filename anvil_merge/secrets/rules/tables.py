"""Secrets in tables, where the label heads the column or starts the row.

Boxes, Markdown, SQL clients, CSV and columns that are lined up with spaces are all read the same way.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from anvil_merge.secrets import distant_labels
from anvil_merge.secrets.name_roles import KEYWORDS, NameRole
from anvil_merge.secrets.rules.rule import Found, Matches, Rule, Scope

_BARS = "|│┃║┆"
_IN_BARS, _IN_TABS, _IN_SPACES, _IN_COMMAS = f"[^{_BARS}]+", r"[^\t]+", r"\S+(?: \S+)*", "[^,;]+|(?<=[,;])(?=[,;])"
_HEADING = r"[A-Za-z#][\w ./()#-]{0,40}|"
_BORDER = r"[\s|:+=~\u2500-\u257f-]*"
_SQL_VALUE = r"'((?:[^']|'')*+)'|[\w.$:?-]++(?:\([^()]*+\))?"
_PLAIN_LABELS = ("password", "passwd", "passphrase", "secret", "token", "apikey")
_WIDEST = 2000


class _Cell(NamedTuple):
    start: int  # in its line
    text: str


def _layout(line: str) -> str:
    """Return the pattern of one cell in a table that has this line."""
    if any(map(line.__contains__, _BARS)):
        return _IN_BARS
    if "\t" in line.strip():
        return _IN_TABS
    return _IN_SPACES if "  " in line.strip() else _IN_COMMAS


def _cells(line: str, layout: str) -> list[_Cell]:
    cells = []
    for match in re.finditer(layout, line.rstrip()):
        text = match[0].strip().strip("`\"'").removeprefix("**").removesuffix("**")
        cells.append(_Cell(match.start() + match[0].find(text), text))
    return cells


def _in_row(cells: list[_Cell], layout: str) -> Iterator[_Cell]:
    """Yield the values in a row whose first or second cell names a secret."""
    for index, cell in enumerate(cells[:2]):
        role = distant_labels.role_of_heading(cell.text)
        if role is None or layout == _IN_COMMAS:
            continue
        # `auth` or `db-secret` may as well be an image or a branch, in a row with its id.
        is_variable = role is not NameRole.MAYBE and (cell.text.isupper() or " " in cell.text or "_" in cell.text)
        for distance, value in enumerate(cells[index + 1 :]):
            if distance == 0 and (is_variable or (layout == _IN_BARS and cell.text.lower() in _PLAIN_LABELS)):
                if distant_labels.is_value_of(role, value.text):
                    yield value
            elif distant_labels.is_generated(value.text, role) and not distant_labels.is_id(value.text):
                yield value


def _rows(text: str, start: int, layout: str) -> Iterator[tuple[int, list[_Cell]]]:
    """Yield the offset and the cells of each row, up to the end of the table."""
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        line = text[start:end]
        if line.isspace() or len(line) > _WIDEST:
            return
        if not re.fullmatch(_BORDER, line):
            cells = _cells(line, layout)
            if len(cells) < 2 and layout != _IN_BARS:
                return
            if layout == _IN_BARS and _layout(line) != _IN_BARS:
                return
            yield start, cells
        start = end


def _under(heading: int, header: list[_Cell], row: list[_Cell]) -> list[_Cell]:
    """Return the cell under a heading: by its number or, where an empty cell leaves no trace, by its position."""
    if len(row) == len(header):
        return [row[heading]]
    return [cell for cell in row if cell.start == header[heading].start]


def _tabled_secrets(matches: Matches) -> Found:
    done = 0
    for match in matches:
        layout = _layout(match[0])
        cells = _cells(match[0], layout)
        for value in _in_row(cells, layout):
            start = match.start() + value.start
            if not distant_labels.is_in_digest_column(match.string, start):
                yield start, start + len(value.text), ""
        if match.start() < done or not all(re.fullmatch(_HEADING, cell.text) for cell in cells):
            continue
        columns = {
            index: role for index, cell in enumerate(cells) if (role := distant_labels.role_of_heading(cell.text))
        }
        if not columns:
            continue
        for offset, row in _rows(match.string, match.end() + 1, layout):
            done = offset + 1
            for index, role in columns.items():
                for value in _under(index, cells, row):
                    if distant_labels.is_value_of(role, value.text):
                        yield offset + value.start, offset + value.start + len(value.text), ""


def _inserted_secrets(matches: Matches) -> Found:
    """Match the values of an SQL `INSERT` with its columns."""
    for match in matches:
        roles = [distant_labels.role_of_heading(column.strip(' `"[]\n')) for column in match["columns"].split(",")]
        for number, value in enumerate(re.finditer(_SQL_VALUE, match["rows"])):
            role = roles[number % len(roles)]
            if role and value[1] and distant_labels.is_value_of(role, value[1]):
                yield match.start("rows") + value.start(1), match.start("rows") + value.end(1), ""


RULES = (
    Rule(
        kind=distant_labels.KIND,
        triggers=["insert into "],
        pattern=r"insert into [^\s(]{1,100}+ ?\((?P<columns>[^()]{1,1000}+)\)\s{1,40}values(?P<rows>[^;]{1,8000}+)",
        scope=Scope.TRIGGER,
        check=_inserted_secrets,
        leaks=["INSERT INTO users (id, password, at) VALUES (1, NULL, now()), (2, '«<p4>»', now());"],
        lookalikes=["INSERT INTO users (password, id) VALUES ('$2b$12$<a53>', '<a24>');"],
    ),
    Rule(
        kind=distant_labels.KIND,
        triggers=KEYWORDS,
        pattern=rf"(?=[ \t]*+(?:[^\n{_BARS}]{{0,200}}+[{_BARS}]|(?:[^\s=(]++ ){{0,3}}[^\s=(]++(?:\t|  )[ \t]*+[^\s#=]"
        rf"|[\w\"][\w \"-]{{0,40}}+[,;][\w\"]))[^\n]{{1,{_WIDEST}}}+(?![^\n])",
        scope=Scope.LINE_START,
        check=_tabled_secrets,
        leaks=[
            "│ NAME            │ VALUE │ NOTE │\n├──┼──┼──┤\n│ METRICS_API_KEY │ «<h32>» │      │",
            "| MAIL_TOKEN | production | `«<a32>»` |",
            " id | name | api_key\n----+------+--------\n  1 | ci   | <h32>\n  2 | ops  | «<h32>»\n(2 rows)",
            "+------+----------+\n| user | password |\n+------+----------+\n| app  | «<p4>» |\n+------+----------+",
            "-[ RECORD 1 ]---\nuser     | app\npassword | «<p4>»",
            "| Service | Client secret |\n|:--|--|\n| mail | `«<a32>»` |",
            "ID    Description    Token    Permissions\n<h16>    for the ci    «<u86>==»    [read]",
            "NAME   NOTE   TOKEN\nci            «<a24>»",
            "user,email,password\nbob,,«<a14>»\n",
            "name\tsecret\nhook\t«<h40>»\n",
        ],
        lookalikes=[
            "NAME          TYPE     DATA   AGE\ndb-password   Opaque   1      5d",
            "REPOSITORY   TAG   IMAGE ID\nauth   <h40>   <h12>",
            "| user | password_hash | token_id |\n| app | <h64> | <a24> |",
            "| Variable | Meaning | Default |\n| `DB_PASSWORD` | for PostgreSQL16 | none |",
            "NAME          DIGEST    CREATED AT\nDB_PASSWORD   <h16>    1h ago\nAPI_TOKEN     <h32>   2h ago",
            "| Key | Size |\n| <h32> | 12 |",
            "| user | password | commit |\n| app | ******** | <h40> |",
        ],
    ),
)
