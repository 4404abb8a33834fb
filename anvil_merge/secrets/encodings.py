"""See through the encodings that hide or split a secret, keeping the way back to the original text."""

from __future__ import annotations

import binascii
import re
from bisect import bisect_right
from collections.abc import Iterator

_TERMINAL = r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[()][0-9A-B]|[78=>])|\x00"
_ESCAPE = (
    r"""\\(?:u(?:00[0-7]|25[0-7])[0-9a-fA-F]|x1[bB]|033|e(?=\[)|[nrt"'/\\])"""
    r"|%(?:2[0267BbCcFf]|3[ABDFabdf]|40|0[Aa])|&(?:quot|amp|lt|gt|#34|#39);"
)
_STRING = r'"((?:[^"\\\n]++|\\.)*+)"?'
_MEANINGS = {
    "n": "\n", "r": "\r", "t": "\t", "e": "\x1b", "033": "\x1b",
    "quot;": '"', "amp;": "&", "lt;": "<", "gt;": ">", "#34;": '"', "#39;": "'",
}  # fmt: skip
_MAX_ESCAPE_DEPTH = 4
_CONTEXT = 160  # characters on either side of an escape, in which its label may stand


class View:
    """A text with some encoding undone."""

    __slots__ = ("_offsets", "_parent", "_sizes", "text")

    def __init__(self, text: str, parent: View | None = None) -> None:
        self.text = text
        self._parent = parent
        # For each replacement: its offset here, then its size here and its start and end in the parent.
        self._offsets: list[int] = []
        self._sizes: list[tuple[int, int, int]] = []

    def source(self, start: int, end: int) -> tuple[int, int]:
        """Return where a non-empty span of this text lies in the original."""
        if self._parent is None:
            return start, end
        return self._parent.source(self._character(start)[0], self._character(end - 1)[1])

    def _character(self, position: int) -> tuple[int, int]:
        last = bisect_right(self._offsets, position) - 1
        if last >= 0:
            size, start, end = self._sizes[last]
            beyond = position - self._offsets[last] - size
            if beyond < 0:
                return start, end
            position = end + beyond
        return position, position + 1

    def part(self, start: int, end: int) -> View:
        view = View(self.text[start:end], self)
        view._offsets, view._sizes = [0], [(0, 0, start)]
        return view

    def without(self, pattern: str) -> View:
        """Return a view with the pattern's matches decoded, or this one if there are none."""
        view, pieces, done, length = View("", self), [], 0, 0
        for match in re.finditer(pattern, self.text):
            start, end = match.span()
            meaning = _unescape(match[0]) if pattern is _ESCAPE else ""
            pieces += [self.text[done:start], meaning]
            length += start - done
            view._offsets.append(length)
            view._sizes.append((len(meaning), start, end))
            length += len(meaning)
            done = end
        view.text = "".join(pieces) + self.text[done:]
        return view if pieces else self


def views(text: str) -> list[View]:
    """Return the text without terminal codes, then the parts that have escapes again, once for each layer.

    Every layer is scanned because a backslash may be an escape or part of a password.
    """
    return _layers(View(text), _MAX_ESCAPE_DEPTH)


def _layers(view: View, depth: int) -> list[View]:
    if "\x1b" in view.text or "\x00" in view.text:
        view = view.without(_TERMINAL)
    found = [view]
    if depth and ("\\" in view.text or "%" in view.text or "&" in view.text):
        for start, end in _escaped_parts(view.text):
            part = view.part(start, end)
            found += _layers(part.without(_ESCAPE), depth - 1)
            # In `{"stdout": "Password:\n..."}` the first and the last line of the output end at the quotes.
            for string in re.finditer(_STRING, part.text):
                if len(string[1]) > 24 and "\\n" in string[1][4:-8]:
                    found += _layers(part.part(*string.span(1)).without(_ESCAPE), 0)
    return found


def _escaped_parts(text: str) -> Iterator[tuple[int, int]]:
    """Yield the stretches of whole lines around escapes, so that one backslash does not double a long text's cost."""
    search = re.compile(_ESCAPE).search
    escape = search(text)
    while escape:
        start = text.rfind("\n", 0, max(0, escape.start() - _CONTEXT)) + 1
        end = escape.start()
        while escape and escape.start() <= end + _CONTEXT:
            end = text.find("\n", escape.end() + _CONTEXT) + 1 or len(text)
            escape = search(text, end)
        yield start, end


def _unescape(escape: str) -> str:
    body = escape[1:]
    if escape[0] == "%" or body[0] in "ux":
        return chr(int(body.lstrip("ux"), 16))
    return _MEANINGS.get(body, body)


def from_base64(text: str) -> str | None:
    """Decode base64, wrapped or unpadded. Bytes that are not UTF-8 survive `to_base64` as surrogates."""
    body = "".join(text.split()).rstrip("=")
    try:
        data = binascii.a2b_base64(body + "=" * (-len(body) % 4), strict_mode=True)
    except ValueError:
        return None
    return data.decode("utf-8", "surrogateescape")


def to_base64(text: str) -> str:
    return binascii.b2a_base64(text.encode("utf-8", "surrogateescape"), newline=False).decode()
