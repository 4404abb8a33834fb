"""Fills in the templates that rules keep as samples, so that no secret-shaped text is stored.

A template has its secret between « and ». `<a20>` stands for 20 characters of alphabet `a`.
"""

import base64
import json
import random
import re
import string

ALNUM = string.ascii_letters + string.digits
ALPHABETS = {
    "a": ALNUM,
    "b": ALNUM + "+/",
    "d": "123456789",
    "h": "0123456789abcdef",
    "H": "0123456789ABCDEF",
    "l": string.ascii_lowercase + string.digits,
    "u": ALNUM + "-_",
    "U": string.ascii_uppercase + "234567",
}


def encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _part(rng: random.Random, letter: str, size: int) -> str:
    if letter == "p":  # A password that a person chose.
        return rng.choice(["Walrus", "Maple", "Granite", "Otter"]) + fill(f"<d{size}>", rng) + rng.choice("!#*")
    if letter == "g":
        return fill("<h8>-<h4>-4<h3>-a<h3>-<h12>", rng)
    if letter == "k":  # The lines of an armoured block.
        return "\n".join(fill("<b64>", rng) for _ in range(size))
    if letter == "B":
        return encode(fill(f"deploy:<a{size}>", rng))
    if letter == "j":
        halves = [json.dumps(half) for half in ({"alg": "HS256"}, {"sub": fill("<h12>", rng)})]
        return ".".join([encode(half).rstrip("=") for half in halves] + [fill(f"<u{size}>", rng)])
    return "".join(rng.choices(ALPHABETS[letter], k=size))


def fill(template: str, rng: random.Random) -> str:
    return re.sub(r"<([abdhHluUpgkBj])(\d+)>", lambda match: _part(rng, match[1], int(match[2])), template)


def leak(template: str, seed: int = 0) -> tuple[str, str]:
    """Return a text and the secret in it."""
    before, secret, after = re.split("[«»]", fill(template, random.Random(f"{seed} {template}")))
    return before + secret + after, secret


def token(seed: int = 0) -> str:
    return leak("«ghp_<a36>»", seed)[1]
