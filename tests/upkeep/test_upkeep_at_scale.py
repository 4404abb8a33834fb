"""What keeps upkeep cheap on a large log: the quick ways agree with the ordinary ones, and archives grow slowly."""

import json
import tracemalloc

from hypothesis import given, settings
from hypothesis import strategies as st

from anvil_merge.log.event import exact, parse
from anvil_merge.log.id_rewrite import Rewriter
from anvil_merge.log.ids import hash_id
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.store import LogStore
from anvil_merge.upkeep import fast_hashing
from anvil_merge.upkeep.compact import compact
from anvil_merge.upkeep.verify import verify
from benchmarks.logs import Author

from support.shell import LOG, Clone

RENAMES = {"T001": "T-4f2a9c", "E000001": "E-0123456789ab"}
words = st.sampled_from([*RENAMES, "é", "\x7f", "\x1f\n", '"\\/', "\ud800"]) | st.text(max_size=4)
keys = st.sampled_from(["task_id", "dependencies", "notes", "a", "é"])
scalars = words | st.none() | st.booleans() | st.integers() | st.sampled_from([2**64, 1e16, 1e-7, 0.5, float("nan")])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3))


def local_event(payload, target="T001", actor="ann"):
    fields = {"timestamp": "2026-01-01T00:00:00Z", "actor": actor, "action": "x.y", "target_kind": "task"}
    return parse(json.dumps(fields | {"target_id": target, "payload_json": payload, "id": "E000002"}).encode())


def reissued_both_ways(event):
    rewriter = Rewriter()
    rewriter.renames.update(RENAMES)
    quick = fast_hashing.reissue(event, rewriter, "E-0123456789ab", 2)
    return quick, rewriter.issue(event, rewriter.fields(event), "E-0123456789ab", 2)


@settings(max_examples=300)
@given(st.dictionaries(keys, values, max_size=3), words, words)
def test_a_plain_event_is_reissued_as_any_other(payload, target, actor):
    quick, ordinary = reissued_both_ways(local_event(payload, target, actor))
    assert quick is None or (quick == ordinary and quick.id == hash_id(exact(quick.line)))


def test_the_usual_event_is_plain():
    quick, ordinary = reissued_both_ways(local_event({"task_id": "T001", "dependencies": ["T001"], "notes": "T001"}))
    assert quick == ordinary
    assert quick.payload == {"task_id": "T-4f2a9c", "dependencies": ["T-4f2a9c"], "notes": "T001"}


def test_verify_needs_under_a_kilobyte_for_an_event(tmp_path):
    peaks = []
    for count in (100, 4_000):  # the first run pays for the imports
        folder = Folder(Clone(tmp_path).write(LOG, Author(anvil=False).work(count).take().decode()).parent)
        tracemalloc.start()
        assert verify(LogStore(folder)) == []
        peaks.append(tracemalloc.get_traced_memory()[1] / count)
        tracemalloc.stop()
    assert peaks[-1] < 1_000


def test_a_compaction_does_not_archive_the_state_again(tmp_path):
    clone = Clone.init(tmp_path / "large")
    clone.write(LOG, Author(anvil=False).work(1_000).take().decode())
    project = clone.api
    archive = clone.root / compact(project.store).archive
    sizes = [archive.stat().st_size]
    for number in range(2):
        project.add_task(f"new {number}")
        compact(project.store)
        sizes.append(archive.stat().st_size)
    assert sizes[2] - sizes[1] < clone.log.stat().st_size / 10 and sizes[1] - sizes[0] < clone.log.stat().st_size / 10
    assert verify(project.store) == [] and [event["action"] for event in project.log("T001")][:1] == ["task.created"]
