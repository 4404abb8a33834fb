"""A cache that keeps the start of a long log whole gives what one with a row for each line gives."""

import os
from collections import Counter
from contextlib import closing

import pytest

from anvil_merge import system
from anvil_merge.log.lines import join
from anvil_merge.state import snapshots
from anvil_merge.storage.elsewhere import common_prefix, line_cache, merged_view
from anvil_merge.storage.elsewhere.line_cache import Cache
from anvil_merge.storage.layout import Folder

from support.events import Branch, edited, state_of
from support.rivals import SPELLINGS, Rivals


@pytest.fixture(autouse=True)
def short_logs_count_as_long(monkeypatch):
    monkeypatch.setattr(common_prefix, "_SHORTEST_BYTES", 0)
    monkeypatch.setattr(common_prefix, "_MARGIN_BYTES", 300)
    monkeypatch.setattr(line_cache, "_CHUNK_BYTES", 900)


def versions(rivals):
    """Return a log, and then others that part from it in every way."""
    old = rivals.grow(1).fork("cat", 3)
    trunk, rng = rivals.grow(2), rivals.rng
    here, any_event = rivals.fork("ann", 4), rng.choice(trunk.events)
    twin = edited(trunk.fork("dan", 9).note("late"), id=any_event.id)
    snapshot = snapshots.take(state_of(trunk), {event.id for event in trunk.events}, trunk.events[-1])
    odd = [
        here.data + join([any_event]),
        here.data + join([twin]),
        here.data + join(rivals.work(old, 2).events[-1:]),
        here.data + b'{"timestamp":"20',
        here.data + b"<<<<<<< ours\n",
        trunk.data + join(snapshot + rivals.fork("eve", 4).events[-2:]),
        old.data,
        join(snapshot),
        SPELLINGS["crlf"](here.data),
        b"",
    ]
    first = rng.choice([here.data, here.data, here.data, odd[0], odd[5]])
    return [first, rivals.fork("ben", 3).data, *rng.sample(odd, 2), rivals.fork("fay", 2).data]


def unions(path, logs, is_sound):
    """Read each log in a command of its own, and yield the fault or the union so far, and the size of the start."""
    scratch, seen = Folder(system.make_folder(str(path / ".anvil"))), []
    for data in logs:
        with closing(Cache(str(path))) as cache, cache.db:
            seen.append(version := cache.read(data, is_sound and not seen))
            here, *others = (one.lines for one in seen)
            added = line_cache.together(map(line_cache.CachedLog, others)).lines & ~here
            if added:
                merged_view._write_union(cache, scratch, here, added)
            news = [line.text for line in cache.lines(added)]
            yield (version.fault, version.lines.bit_count(), news, system.contents(scratch.log)), cache.start.size


def test_the_union_is_the_same_with_a_start_and_without(tmp_path, request):
    seen = Counter()
    for seed in range(400 if request.config.getoption("--full") else 25):
        logs = versions(Rivals(seed))
        quick, long = (list(unions(tmp_path / f"{seed}-{way}", logs, way)) for way in (True, False))
        assert [found for found, _ in quick] == [found for found, _ in long], seed
        first, last = quick[0][1], quick[-1][1]
        seen["none" if not first else "kept" if last else "given up"] += 1
    assert len(seen) == 3


def test_a_start_whose_file_has_changed_is_made_again(tmp_path):
    logs = versions(Rivals(0))
    logs = [logs[1], logs[-1]]
    expected = list(unions(tmp_path, logs, True))
    assert expected[-1][1]
    os.truncate(tmp_path / "start.jsonl", 100)
    assert list(unions(tmp_path, logs, True)) == expected


def test_a_snapshot_is_never_part_of_the_start(tmp_path):
    trunk = Rivals(0).grow(1)
    trunk = Branch.after(trunk.data + join(snapshots.take(state_of(trunk), set(), trunk.events[-1])))
    for _ in range(5):
        trunk.note("later")
    logs = [trunk.data, trunk.data + join([trunk.fork("ben").note("new")])]
    *_, ((*_, union), _) = unions(tmp_path, logs, True)
    assert b"new" in union and b"snapshot" not in union
