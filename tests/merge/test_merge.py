"""The driver as a function of three files."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anvil_merge.log import event
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.merge import shared_prefix
from anvil_merge.merge.driver import merge_logs
from anvil_merge.state import snapshots
from benchmarks.logs import in_local_mode

from support.events import Branch, edited, ids_in, respelled, state_of
from support.rivals import done_tasks, merged
from support.shell import run


def conflict(base, ours, theirs):
    outcome = merge_logs(base, ours, theirs)
    assert outcome.damage and outcome == merge_logs(base, theirs, ours)
    assert all(line.strip() in outcome.rest for line in (ours + b"\n" + theirs).splitlines())
    return outcome.damage


def plain_merge(base, ours, theirs):
    """Parse, dedupe and sort, with none of the product's code."""
    old, mine, yours = ({json.loads(line)["id"]: line for line in data.splitlines()} for data in (base, ours, theirs))
    kept = [line for id_, line in (mine | yours).items() if id_ not in old or (id_ in mine and id_ in yours)]

    def key(line):
        fields = json.loads(line)
        return fields.get("lamport") or 0, event.datetime.fromisoformat(fields["timestamp"]), fields["id"]

    return b"".join(line + b"\n" for line in sorted(kept, key=key))


@pytest.fixture
def sides():
    base = Branch()
    for number in range(6):
        base.note(f"shared {number}")
    ours, theirs = base.fork("ann"), base.fork("ben", lag=5)
    for branch in (ours, theirs, ours, theirs):
        branch.note()
    return base, ours, theirs


@st.composite
def histories(draw):
    """Three logs whose shared history may hold old merges, and may be unsorted or duplicated."""
    rng = random.Random(draw(st.integers(0, 2**32)))

    def grow(branch, most):
        for _ in range(rng.randint(0, most)):
            branch.note("é" * rng.randint(0, 40))
        return branch

    base = grow(Branch(), 8)
    for number in range(draw(st.integers(0, 2))):
        one, other = grow(base.fork(f"a{number}"), 4), grow(base.fork(f"b{number}", rng.choice([0, 0.5, -0.5])), 4)
        base.events = sorted(one.events + other.events[len(base.events) :])
        grow(base, 3)
    ours, theirs = grow(base.fork("ann"), 5), grow(base.fork("ben", rng.choice([0, 0.25])), 5)
    shared, tails = list(base.events), [side.events[len(base.events) :] for side in (ours, theirs)]
    if shared and draw(st.booleans()):
        shared.insert(rng.randrange(len(shared)), rng.choice(shared) if rng.random() < 0.5 else shared.pop())
    logs = [shared + tail for tail in tails]
    if shared and draw(st.integers(0, 3)) == 0:
        logs[0].remove(rng.choice(shared))
    if draw(st.integers(0, 3)) == 0:
        logs[1] += tails[0][:2]
    return join(shared), join(logs[0]), join(logs[1])


@settings(max_examples=400)
@given(histories(), st.sampled_from([64, 700, 1 << 18]), st.sampled_from([1000, 1 << 23, 1 << 23]))
def test_the_merge_is_a_plain_parse_dedupe_and_sort(logs, chunk, two_cores):
    base, ours, theirs = logs
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shared_prefix, "CHUNK", chunk)
        patch.setattr(shared_prefix, "TWO_CORES", two_cores)
        result = merged(base, ours, theirs)
        assert result == plain_merge(base, ours, theirs)
        assert result == merged(base, theirs, ours)
        assert (ids_in(ours) | ids_in(theirs)) - ids_in(base) <= ids_in(result)
        assert result == merged(ours, result, ours) == merged(theirs, theirs, result) == merged(b"", result, result)


def long_history():
    base = Branch()
    for _ in range(1200):
        base.note()
    return base


@pytest.mark.parametrize("two_cores", [1000, 1 << 23])
def test_a_canonical_shared_history_is_hardly_parsed(monkeypatch, two_cores):
    base = long_history()
    ours, theirs = base.fork("ann"), base.fork("ben")
    ours.note(), theirs.note()
    monkeypatch.setattr(shared_prefix, "TWO_CORES", two_cores)
    parsed, decode = [], event.decode
    monkeypatch.setattr(event, "decode", lambda line: parsed.append(line) or decode(line))
    assert merge_logs(base.data, ours.data, theirs.data).shared == len(base.data)
    assert len(parsed) < 150


def test_a_fault_anywhere_in_a_long_shared_history_is_found(monkeypatch):
    monkeypatch.setattr(shared_prefix, "TWO_CORES", 1000)
    monkeypatch.setattr(shared_prefix, "CHUNK", 30_000)
    events = long_history().events
    lines = [line.line + b"\n" for line in events]
    for at in [*range(1, 1199, 37), *range(665, 685)]:
        twin = edited(events[at], id=events[at - 300].id).line + b"\n"
        faults = (
            [lines[at + 1], lines[at]],
            [lines[at], lines[at]],
            [twin, lines[at + 1]],
            [lines[at][:60], lines[at + 1]],
        )
        for fault in faults:
            data = b"".join([*lines[:at], *fault, *lines[at + 2 :]])
            assert shared_prefix.check(data, len(data)).size == 0


@pytest.mark.parametrize(
    "save",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
        lambda data: data[:-1],
        lambda data: data + data,
    ],
    ids=["crlf", "bom", "blank lines", "no final newline", "doubled"],
)
@pytest.mark.parametrize("which", ["ours", "theirs", "all"])
def test_a_file_as_people_save_it_merges_like_a_clean_one(sides, save, which):
    clean = [side.data for side in sides]
    saved = [
        save(data) if which in (name, "all") else data
        for name, data in zip(("base", "ours", "theirs"), clean, strict=True)
    ]
    assert merged(*saved) == merged(*clean)


def test_an_event_spelled_twice_is_one_event(sides):
    base, ours, theirs = sides
    again = respelled(edited(ours.events[-1], timestamp=ours.events[-1].instant.isoformat())) + b"\n"
    assert merged(base.data, ours.data, theirs.data + again) == merged(base.data, ours.data, theirs.data)


def test_instants_are_compared_and_not_their_text(sides):
    base, ours, theirs = sides
    early, late = (
        edited(theirs.events[-1], timestamp="2030-01-01T11:00:00+02:00"),
        edited(ours.events[-1], timestamp="2030-01-01T10:00:00Z"),
    )
    assert merged(base.data, base.data + join([late]), base.data + join([early])) == base.data + join([early, late])


@pytest.mark.parametrize(
    "fields",
    [
        {"payload_json": {"text": "a\u2028b\u0085c"}},
        {"payload_json": {"big": 2**70 + 1, "nan": float("nan"), "lone": "\ud800"}},
        {"payload_json": {"text": "x" * 20_000_000}},
        {"lamport": 2**70 + 1},
        {"action": "weather.changed", "mood": "fine"},
    ],
    ids=["separators", "odd numbers and text", "20 MB", "big lamport", "unknown action and field"],
)
def test_an_unusual_line_is_kept_byte_for_byte(sides, fields):
    base, ours, theirs = sides
    line = edited(theirs.events[-1], **fields).line.replace(b"\\u2028", "\u2028".encode()) + b"\n"
    assert line in merged(base.data, ours.data, base.data + line)
    assert line in merged(base.data + line, base.data + line + join(ours.events[-1:]), base.data + line)


@pytest.mark.parametrize(
    "value", [b'"\\ud800 \\uD83D\\uDE00"', b"NaN", b"1e999", b'"\xff"', b'"\x01"', b"01", b"-0", b"1.50", b"'a'"]
)
def test_both_json_parsers_read_a_line_alike(monkeypatch, value):
    import orjson

    results = []
    for loads in (None, orjson.loads):
        monkeypatch.setattr(event, "_quick_loads", loads)
        log = Log(Branch().note().line.replace(b'"note"', value))
        results.append(repr((log.lines, log.written, log.damage, log.torn)))
    assert results[0] == results[1]


def test_big_integers_that_differ_are_two_contents(sides):
    base, ours, _ = sides
    one, other = (join([edited(ours.events[-1], payload_json={"n": 2**70 + n})]) for n in (1, 2))
    assert "second, different event" in conflict(base.data, base.data + one, base.data + other).reason


def test_a_base_that_is_empty_or_has_markers(sides):
    base, ours, theirs = (side.data for side in sides)
    marked = b"<<<<<<<<< Temporary merge branch 1\n" + base + b"=========\n>>>>>>>>> Temporary merge branch 2\n"
    assert merged(b"", ours, theirs) == merged(marked, ours, theirs) == merged(base, ours, theirs)


def test_a_torn_last_line_is_left_out(sides):
    base, ours, theirs = sides
    outcome = merge_logs(base.data, ours.data[:-30], theirs.data)
    assert outcome.torn == 1
    assert merged(base.data, ours.data[:-30], theirs.data) == merged(base.data, join(ours.events[:-1]), theirs.data)


def test_a_torn_copy_of_a_shared_event_does_not_remove_it(sides):
    base, _, theirs = sides
    assert merged(base.data, base.data[:-30], theirs.data) == theirs.data


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize(
    "spoil", [lambda line: line[:50], lambda line: line[:50] + line, lambda line: b"[1]", lambda line: line[1:]]
)
def test_an_unreadable_interior_line_is_a_conflict(sides, spoil, shared):
    bad = sides[0].events[2].line
    base, ours, theirs = (
        side.data.replace(bad, spoil(bad)) if shared or side is sides[1] else side.data for side in sides
    )
    assert conflict(base, ours, theirs).line == spoil(bad)


def test_a_line_that_one_side_repaired_is_no_conflict(sides):
    base, ours, theirs = (side.data for side in sides)
    assert merged(b"junk\n" + base, ours, b"junk\n" + theirs) == merged(base, ours, theirs)


def test_a_last_line_that_holds_whole_events_is_not_torn(sides):
    base, ours, theirs = sides
    glued = ours.data[:-1] + theirs.events[-1].line[:40]
    assert "glued" in conflict(base.data, glued, theirs.data).reason


@pytest.mark.parametrize("edit", [(b"}\n", b",}\n"), (b'"note"', b'"note'), (b'"note"', b"'note'")])
def test_a_last_line_that_was_spoilt_by_hand_is_not_torn(sides, edit):
    base, ours, theirs = sides
    assert (
        "not valid JSON" in conflict(base.data, base.data + join(ours.events[-1:]).replace(*edit), theirs.data).reason
    )


def test_a_field_of_the_wrong_type_is_named(sides):
    base, ours, theirs = sides
    assert conflict(base.data, ours.data.replace(b'"lamport":8', b'"lamport":"8"'), theirs.data).reason.endswith(
        "in lamport"
    )


def test_a_verdict_that_only_a_virtual_base_and_one_side_hold_is_kept():
    base = Branch.with_tasks("T1")
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.claim("A"), ben.claim("B")
    virtual = merged(base.data, ann.data, ben.data)
    ann.release("A")
    assert ids_in(virtual) <= ids_in(merged(virtual, virtual, merged(base.data, ann.data, ben.data)))


def test_colliding_local_mode_ids_are_a_conflict(sides):
    base, ours, theirs = (in_local_mode(side.data) for side in sides)
    assert "E000007" in conflict(base, ours, theirs).reason
    assert merged(base, ours, base) == ours


@pytest.mark.parametrize(
    ("payload", "limit"),
    [
        (b"[" * 257 + b"]" * 257, "256 levels"),
        (b"[" * 10**5, "256 levels"),
        (b"[" * 10**6, "1,000,000 values"),
        (b'"' + b"x" * (64 << 20) + b'"', "64 MiB"),
    ],
    ids=["deep", "deeper", "endless", "long"],
)
def test_a_line_past_a_limit_is_refused(sides, payload, limit):
    base, ours, theirs = sides
    assert limit in merge_logs(base.data, ours.data.replace(b'"note"', payload, 1), theirs.data).damage.reason


def test_what_anvil_allows_is_within_the_limits(sides):
    base, ours, theirs = sides
    deep = ours.data.replace(b'"note"', b"[" * 128 + b'"' + b'[{\\"' * 500 + b'"' + b"]" * 128)
    assert ids_in(merged(base.data, deep, theirs.data)) == ids_in(ours.data + theirs.data)


def test_fuzzed_logs_never_crash_or_lose_an_event():
    rng, base = random.Random(7), Branch.with_tasks("T1", "T2")
    ours, theirs = base.fork("ann"), base.fork("ben", 1)
    for branch in (ours, theirs):
        branch.claim(f"C{branch.actor}")
        branch.submit(f"C{branch.actor}")
    junk = [b"\n", b"\r", b'"', b"{", b"}", b"\0", b"\xff", b"null", b"[]", b"-1", b"1e999", b"\\", b"=======\n", b""]
    merges = 0
    for _ in range(3000):
        data = bytearray(ours.data)
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(data))
            data[at : at + rng.choice([0, 1, 7, 400])] = rng.choice(junk)
        Log(bytes(data))
        outcome = merge_logs(base.data, bytes(data), theirs.data)
        result = bytes(data[: outcome.shared]) + outcome.rest
        merges += outcome.damage is None
        new = ours.events[3:] + theirs.events[3:]
        assert all(line.line in result for line in new if line.line in data + theirs.data), data
    assert merges > 100


def test_the_command_exits_3_and_names_the_line_and_the_remedy(sides, tmp_path):
    base, ours, theirs = sides
    twin = edited(ours.events[-1], actor="eve")
    for name, data in {"base": base.data, "ours": ours.data, "theirs": theirs.data + join([twin])}.items():
        (tmp_path / name).write_bytes(data)
    message = run("anvil-merge driver base ours theirs", code=3).stderr
    lines = (tmp_path / "ours").read_bytes().splitlines()
    assert f"line {lines.index(twin.line) + 1} gives the id {twin.id}" in message and "anvil-merge repair" in message
    assert sorted(path.name for path in tmp_path.iterdir()) == ["base", "ours", "theirs"]
    assert "missing: No such file" in run("anvil-merge driver base missing theirs", code=1).stderr
    run("anvil-merge driver base", code=2)


def test_a_short_torn_line_does_not_cancel_a_removal(sides):
    base, _, theirs = sides
    reverted = join(base.events[:2] + base.events[3:])
    assert base.events[2].line not in merged(base.data, reverted + b'{"timestamp":"2026-', theirs.data)


def test_a_union_merge_within_one_side_is_settled():
    base = Branch.with_tasks("T1")
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.claim("A"), ben.claim("B")
    assert b"claim.superseded" in merged(base.data, ann.data + join(ben.events[-1:]), ben.data)


@pytest.mark.parametrize("fields", [{"timestamp": "0001-01-01T00:00:00+05:00"}, {"id": ""}])
def test_an_impossible_envelope_is_unreadable(sides, fields):
    base, ours, theirs = sides
    line = json.dumps(json.loads(ours.events[-1].line) | fields).encode()
    assert conflict(base.data, base.data + line + b"\n", theirs.data).line == line


def test_accepted_work_counts_on_a_task_that_the_other_side_left_rejected():
    base = Branch.with_tasks("T1")
    ann, ben = base.fork("ann", 5), base.fork("ben")
    ann.claim("A1"), ann.release("A1"), ann.note(), ann.claim("A2", generation=2), ann.submit("A2"), ann.review("A2")
    ben.claim("B"), ben.submit("B"), ben.review("B", "rejected")
    assert done_tasks(merged(base.data, ann.data, ben.data)) == {"T1"}


def test_events_that_both_sides_took_out_of_an_archive_are_there_once():
    def snapshot_of(branch):
        return join(snapshots.take(state_of(branch), ids_in(branch.data), branch.events[-1]))

    early = Branch.with_tasks("T1")
    later = early.fork("ben")
    later.note()
    theirs = later.data + snapshot_of(later)

    def archives(wanted):
        return [line for line in later.events if line.id in wanted]

    assert merged(snapshot_of(early), early.data, theirs, archives=archives) == theirs
