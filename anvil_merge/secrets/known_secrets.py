"""Find secrets that are already known, wherever they stand."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from anvil_merge.secrets.encodings import views
from anvil_merge.secrets.randomness import looks_random
from anvil_merge.secrets.spans import Span

_FEW = 64
_TAIL = 8


def is_distinctive(secret: str) -> bool:
    """Tell whether the same text elsewhere can only be this secret."""
    return len(secret) >= 20 or (len(secret) >= 10 and looks_random(secret))


class Occurrences:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._kinds = {secret: kind for secret, kind in secrets.items() if secret}
        # Tokens of one vendor start alike, so they are told apart by their ends.
        self._lengths: dict[str, set[int]] = {}
        for secret in self._kinds:
            self._lengths.setdefault(secret[-_TAIL:], set()).add(len(secret))

    def find(self, text: str) -> list[Span]:
        search = self._one_by_one if len(self._kinds) <= _FEW else self._in_one_pass
        spans = [Span(start, start + len(secret), self._kinds[secret], secret) for start, secret in search(text)]
        for view in views(text):
            if view.text is not text:
                for start, secret in search(view.text):
                    spans.append(Span(*view.source(start, start + len(secret)), self._kinds[secret], secret))
        return spans

    def _one_by_one(self, text: str) -> Iterator[tuple[int, str]]:
        for secret in self._kinds:
            start = text.find(secret)
            while start >= 0:
                yield start, secret
                start = text.find(secret, start + len(secret))

    def _in_one_pass(self, text: str) -> Iterator[tuple[int, str]]:
        for size in {len(tail) for tail in self._lengths}:
            for end in range(size, len(text) + 1):
                for length in self._lengths.get(text[end - size : end], ()):
                    if length <= end and text[end - length : end] in self._kinds:
                        yield end - length, text[end - length : end]
