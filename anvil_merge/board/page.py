"""The board as one HTML file. All text from events is redacted and then escaped, whichever way it reaches the page."""

import base64
import hashlib
import os
import re
from collections.abc import Callable
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from anvil_merge import system
from anvil_merge.board import dependencies, facts, timeline
from anvil_merge.board.facts import Board
from anvil_merge.errors import Refusal
from anvil_merge.log.paths import shown
from anvil_merge.queries import attempts, needs_you
from anvil_merge.storage.layout import BOARD, Folder
from anvil_merge.storage.secret_policy import policy_of
from anvil_merge.wording import count, safe, span

_FILES = Path(__file__).parent
_START = b"<!doctype html>\n<!-- anvil-merge board -->"
_LONGEST_VALUE = 300


def write(board: Board, folder: Folder, path: str | None, refresh_seconds: float) -> str:
    """Write the page, by default among the clone's own data, and return its path. It replaces only another board."""
    path = os.path.abspath(path) if path else os.path.join(folder.make_data(), BOARD)
    if os.path.exists(path) and not (os.path.isfile(path) and system.read_range(path, 0, len(_START)) in (_START, b"")):
        raise Refusal(f"{shown(path)} exists, and is not a board. Name another file, or delete that one.")
    if not os.path.isdir(os.path.dirname(path)):
        raise Refusal(f"there is no folder {shown(os.path.dirname(path))}. Make it, or name another file.")
    system.replace(path, render(board, folder, refresh_seconds).encode(), durable=False)
    return path


def render(board: Board, folder: Folder, refresh_seconds: float = 0) -> str:
    """Return the page. With `refresh_seconds`, it reloads itself that often."""
    redacted: Callable[[str], str] = cache(policy_of(folder).masked)

    # Text is redacted before it is cut, as half of a secret is not recognised.
    def line(text: str, most: int = _LONGEST_VALUE) -> Markup:
        return Markup.escape(safe(_cut(" ".join(redacted(text).split()), most)))

    def prose(text: str, most: int) -> Markup:
        return Markup("\n").join(safe(part.expandtabs(4)) for part in _cut(redacted(text), most).splitlines())

    @cache
    def plain(text: str) -> Markup:
        return Markup.escape(safe(redacted(text)))

    def finalize(value: Any) -> Any:
        return plain(value) if type(value) is str else value

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FILES),
        autoescape=True,
        finalize=finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"line": line, "prose": prose, "span": span, "count": count, "iso": datetime.isoformat}
    environment.filters |= {"number": "{:,}".format}
    environment.filters |= {"slug": lambda name: name.replace(" ", "-"), "ending": attempts.ending_in_words}
    environment.tests["web_address"] = lambda text: re.fullmatch(r"https?://\S+", text) and redacted(text) == text
    style, script = ((_FILES / name).read_text("utf-8") for name in ("board.css", "board.js"))
    return environment.get_template("board.html").render(
        board=board,
        refresh_seconds=refresh_seconds,
        style=Markup(style),
        script=Markup(script),
        style_hash=_hash(style),
        script_hash=_hash(script),
        command=needs_you.command,
        facts=facts,
        timeline=timeline,
        dependencies=dependencies,
    )


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1].rstrip()}…"


def _hash(source: str) -> Markup:
    """Name the page's own style or script, as its content security policy does."""
    return Markup(f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'")
