"""git waits for the driver and the hooks, and most of their time goes on imports. So each loads only what it uses."""

import re
from importlib.util import find_spec

import pytest

SLOW = {"click", "detect_secrets", "jinja2", "markdown_it", "mcp", "orjson", "pydantic", "requests", "rich", "yaml"}
SLOW |= {"concurrent.futures", "pkgutil", "random", "tempfile", "urllib.parse"}


def ours(*names):
    modules = {f"anvil_merge.{name}" for name in names}
    assert all(map(find_spec, modules))
    return modules


def imported(clone, command):
    report = clone(f"python -X importtime -m anvil_merge {command}").stderr
    return set(re.findall(r"(?m)^import time:.*\| +(\S+)$", report))


@pytest.mark.parametrize(
    ("command", "allowed", "also_slow"),
    [
        ("driver base ours theirs", set(), ours("state.replay") | {"hashlib", "sqlite3", "subprocess"}),
        ("hook post-merge 0", set(), ours("secrets", "queries", "sync")),
        ("hook pre-commit", set(), ours("storage.store_lookup", "state.model") | {"sqlite3"}),
        ("hook pre-push origin . </dev/null", set(), ours("storage.store_lookup", "state.model")),
        ("status", {"click"}, ours("sync.workspace", "secrets", "state.actions")),
        ("next", {"click"}, ours("sync.workspace", "secrets", "queries.project_status", "state.actions")),
        ("guide", {"click"}, ours("install.doctor")),
        ("task add more", {"click", "orjson"}, ours("sync.workspace", "queries.project_status", "storage.elsewhere")),
        ("import list.md --dry-run", {"click", "markdown_it", "urllib.parse"}, set()),
    ],
    ids=["driver", "post-merge", "pre-commit", "pre-push", "status", "next", "guide", "a write", "a checklist"],
)
def test_a_command_imports_nothing_slow_that_it_does_not_need(alice, command, allowed, also_slow):
    alice("cp .anvil/events.jsonl base && cp base theirs && echo '- [ ] more' >list.md")
    alice.api.claim("T001")
    alice("cp .anvil/events.jsonl ours && git add .anvil")
    imported(alice, command)  # fills the caches
    modules = imported(alice, command)
    assert "anvil_merge.log.event" in modules
    assert modules & (SLOW - allowed | also_slow) == set()


@pytest.mark.real_start
@pytest.mark.parametrize(("command", "most"), [("status", 0), ("task add more", 1), ("claim T002", 6)])
def test_a_command_starts_git_only_a_few_times(alice, tmp_path, command, most):
    alice("anvil-merge claim T001")  # fills the caches
    (trace := tmp_path / "trace").touch()
    alice(f"env -u ANVIL_ACTOR GIT_TRACE={trace} anvil-merge {command}")
    started = re.findall(r"built-in: (git .*)", trace.read_text())
    assert started.count("git config user.name") == min(most, 1)
    assert len(started) <= most, started
