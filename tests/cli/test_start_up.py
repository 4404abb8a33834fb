"""git waits for the driver and the hooks, and most of their time goes on imports. So each loads only what it uses."""

import re

import pytest

SLOW = {"click", "detect_secrets", "mcp", "orjson", "pydantic", "requests", "rich", "yaml"}


def imported(clone, command):
    report = clone(f"python -X importtime -m anvil_merge {command}").stderr
    return set(re.findall(r"(?m)^import time:.*\| +(\S+)$", report))


@pytest.mark.parametrize(
    ("command", "allowed", "also_slow"),
    [
        ("driver base ours theirs", set(), {"anvil_merge.state.replay", "hashlib", "sqlite3", "subprocess"}),
        ("hook post-merge 0", set(), set()),
        ("hook pre-commit", set(), set()),
        ("status", {"click"}, {"anvil_merge.sync.workspace", "anvil_merge.secrets"}),
        ("task add more", {"click", "orjson"}, {"anvil_merge.sync.workspace", "concurrent.futures", "tempfile"}),
    ],
    ids=["driver", "post-merge", "pre-commit", "status", "a write"],
)
def test_a_command_imports_nothing_slow_that_it_does_not_need(alice, command, allowed, also_slow):
    alice("cp .anvil/events.jsonl base && cp base theirs")
    alice.api.claim("T001")
    alice("cp .anvil/events.jsonl ours && git add .anvil")
    imported(alice, command)  # fills the caches
    modules = imported(alice, command)
    assert "anvil_merge.log.event" in modules
    assert modules & (SLOW - allowed | also_slow) == set()
