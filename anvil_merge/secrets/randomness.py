"""Tell generated text from words, and from filler such as `xxxx` or `abcd1234`.

Entropy cannot: a long identifier has as much of it as a short key. Pairs of neighbouring characters can.
"""

from __future__ import annotations

from itertools import pairwise

# For each letter, those that commonly follow it in English and in identifiers.
_FOLLOWERS = (
    "a:bcdgiklmnprstuvwxy b:aeijlorsuy c:acehiklmorstu d:adeilorsu e:abcdefgilmnopqrstvwxy f:aefilorstu "
    "g:aehilnorsu h:aeiort i:abcdefglmnoprstvxz j:e k:eis l:adefilostuy m:abeimopsu n:acdefgiklnopstuv "
    "o:abcdfgiklmnoprstuvw p:aeiloprstuy q:u r:acdefgiklmnoprstuvy s:acehiklopstuy t:acdefhilmoprstuy "
    "u:abcdefgilmnprst v:aei w:aehinors x:ceipt y:npst z:e "
)
_COMMON = frozenset(entry[0] + follower for entry in _FOLLOWERS.split() for follower in entry[2:])
_SAMPLE = 256


def roughness(text: str) -> tuple[int, float]:
    """Return the number and the share of neighbouring letters and digits that a word would not have."""
    rough = pairs = 0
    for left, right in pairwise(text[:_SAMPLE]):
        if left.isalnum() and right.isalnum() and not (left.isdigit() and right.isdigit()):
            pairs += 1
            rough += (left + right).lower() not in _COMMON or (left.islower() and right.isupper())
    return rough, rough / (pairs or 1)


def looks_random(text: str) -> bool:
    if len(text) >= 24 and not text.strip("0123456789abcdefABCDEF") and not text.isdigit():
        return True
    count, share = roughness(text)
    return text.isascii() and ((count >= 5 and share >= 0.38) or (count >= 16 and share >= 0.3))


def is_filler(text: str) -> bool:
    """Tell whether the text mostly repeats a character or counts through the alphabet."""
    sample = text[:_SAMPLE].lower()
    steps = sum(0 <= ord(right) - ord(left) <= 1 for left, right in pairwise(sample))
    return steps > 0.6 * len(sample) or (len(sample) >= 20 and len(set(sample)) <= 5)
