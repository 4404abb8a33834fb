"""See through the encodings that hide or split a secret, keeping the way back to the original text."""

from __future__ import annotations

import binascii
import re

_TERMINAL = r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[()][0-9A-B]|[78=>])|\x00"
_ESCAPE = (
    r"""\\(?:u00[0-7][0-9a-fA-F]|x1[bB]|033|e(?=\[)|[nrt"'/\\])"""
    r"|%(?:2[0267BbCcFf]|3[ABDFabdf]|40|0[Aa])|&(?:quot|amp|lt|gt|#34|#39);"
)
_MEANINGS = {
    "n": "\n", "r": "\r", "t": "\t", "e": "\x1b", "033": "\x1b",
    "quot;": '"', "amp;": "&", "lt;": "<", "gt;": ">", "#34;": '"', "#39;": "'",
}  # fmt: skip
_MAX_ESCAPE_DEPTH = 4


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
        from bisect import bisect_right

        last = bisect_right(self._offsets, position) - 1
        if last >= 0:
            size, start, end = self._sizes[last]
            beyond = position - self._offsets[last] - size
            if beyond < 0:
                return start, end
            position = end + beyond
        return position, position + 1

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
    """Return the text without terminal codes, then again for each layer of escapes.

    Every layer is scanned because a backslash may be an escape or part of a password.
    """
    found: list[View] = []
    view = View(text)
    while True:
        if "\x1b" in view.text or "\x00" in view.text:
            view = view.without(_TERMINAL)
        found.append(view)
        if len(found) > _MAX_ESCAPE_DEPTH or not ("\\" in view.text or "%" in view.text or "&" in view.text):
            return found
        view = view.without(_ESCAPE)
        if view is found[-1]:
            return found


def _unescape(escape: str) -> str:
    body = escape[1:]
    if escape[0] == "%" or body[0] in "ux":
        return chr(int(body[-2:], 16))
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
