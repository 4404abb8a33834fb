"""Numbering a few new ids by searching the alias file gives what reading all of it gives."""

import random
from collections import Counter
from pathlib import Path

import pytest

from anvil_merge import system
from anvil_merge.storage import aliases
from anvil_merge.storage.layout import Folder

SAVED_AS = {
    "tidy": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: f"\ufeff{text}",
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "no final newline": str.rstrip,
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_a_search_of_the_file_gives_the_aliases_that_reading_it_gives(saved_as, tmp_path, monkeypatch):
    monkeypatch.setattr(aliases, "_LONG_BYTES", 0)
    monkeypatch.setattr(system, "flush", lambda *_: None)
    seen, assign = Counter(), aliases.assign
    monkeypatch.setattr(aliases, "assign", lambda *args: (seen.update(["read"]), assign(*args))[1])
    folder = Folder(system.make_folder(str(tmp_path / ".anvil")))
    folder.make_data()
    file = Path(aliases.path(folder))
    for seed in range(40):
        rng = random.Random(seed)
        ids = [f"{rng.choice('TC')}-{rng.getrandbits(24):06x}" for _ in range(16)]
        last, text = Counter(), ""
        for name in ids[:10]:
            last[name[0]] += rng.choice([1] * 15 + [2])  # a migration leaves gaps
            text += f"{name[0]}{last[name[0]]:03d} {name}\n"
        wanted, results = rng.sample(ids[9:], rng.randint(1, 3)), []
        for way in (aliases.assign_new, assign):
            monkeypatch.setattr(aliases, "_read_so_far", {})
            file.write_bytes(SAVED_AS[saved_as](text).encode())
            named = way(folder, wanted)
            results.append(([named[name] for name in wanted], file.read_bytes()))
        assert results[0] == results[1], seed
    assert 5 < seen["read"] < 38
