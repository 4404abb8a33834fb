"""A line that is made to exhaust a reader is refused quickly, in little memory."""

import subprocess
import sys

import pytest

HUGE = 40 << 20
LINES = {
    "objects": lambda: b'{"id":[' + b"{}," * (HUGE // 3) + b"{}]}",
    "strings": lambda: b'{"id":[' + b'"ab",' * (HUGE // 5) + b"1]}",
    "deep": lambda: b"[" * HUGE,
    "deep and short": lambda: b'{"id":' * 100_000,
    "false starts": lambda: b'{"id"x}' * 200_000 + b"y" * HUGE,
    "many lines": lambda: b"xx\n" * (HUGE // 3),
}
_CAPPED = """
import os, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (500 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
os.execvp("anvil-merge", sys.argv)
"""


@pytest.mark.parametrize("kind", LINES)
def test_a_sync_refuses_it_under_a_cap(hub, kind, request):
    if kind not in ("objects", "many lines") and not request.config.getoption("--full"):
        pytest.skip("needs --full")
    alice = hub.founder()
    alice.share()
    hub.edit({"events-000002.jsonl": LINES[kind]() + b"\n"})
    done = subprocess.run([sys.executable, "-c", _CAPPED, "sync"], cwd=alice.root, capture_output=True, text=True)
    assert done.returncode == 1 and "line 1 of events-000002.jsonl" in done.stderr, done.stderr[-300:]
