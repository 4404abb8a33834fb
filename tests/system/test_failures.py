"""A kill, a full disk or a read-only folder, at every step that writes."""

import encodings
import itertools
import os
import shutil
import signal
import sys
import tempfile

import pytest

from anvil_merge.__main__ import main
from anvil_merge.log.lines import read
from benchmarks.logs import in_local_mode

from support.events import Branch, token
from support.fork_server import prepare_to_fork
from support.shell import Clone, copy_tree

NOBODY = 65534

COMMANDS = {
    "scrub": lambda data: data + Branch.after(data).note(token()).line + b"\n",
    "repair": lambda data: b"=======\n" + data,
    "compact": lambda data: data,
    "migrate --git-events": in_local_mode,
    "task add new": lambda data: data,
    "rebuild": lambda data: data,
}


@pytest.fixture(params=COMMANDS)
def case(request, alice):
    alice.log.write_bytes(COMMANDS[request.param](alice.log.read_bytes()))
    return alice, request.param


def deeds(clone):
    return {
        event.timestamp + event.target_id
        for path in clone.root.glob(".anvil/events*.jsonl")
        for event in read(path.read_bytes()).events
    }


def run_in_a_fork(clone, command, prepare):
    """Run a command in a child that has everything imported, and calls a function first. Return its exit code."""
    prepare_to_fork()
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        os.chdir(clone.path)
        sys.argv = ["anvil-merge", *command.split()]
        prepare()
        main()
    finally:
        os._exit(1)


def give_up_privileges():
    encodings.search_function("utf-8-sig")  # the other user may not be able to read the installation
    if os.getuid() == 0:
        os.setuid(NOBODY)


def run_until(step, clone, command):
    """Run a command that is killed at its nth change to the file system. Return its exit code."""
    steps = itertools.count(1)

    def stop(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and "anvil/" in str(arguments[0])
        if (writes or event in ("os.rename", "os.remove", "sqlite3.connect")) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    return run_in_a_fork(clone, command, lambda: sys.addaudithook(stop))


def test_a_kill_loses_nothing_and_the_command_can_be_repeated(case, tmp_path):
    start, command = case
    for step in range(1, 60):
        clone = Clone(copy_tree(start.path, tmp_path / str(step)))
        code = run_until(step, clone, command)
        assert deeds(start) <= deeds(clone)
        clone(f"anvil-merge {command} && anvil-merge verify --strict")
        assert {"one", "two", "three"} <= set(clone.titles)
        assert "tmp" not in clone("git status --porcelain").stdout
        if code != -signal.SIGKILL:
            break
    assert step > 2 and code == 0


def test_a_full_disk_loses_nothing(case):
    """A limit on file size fails a write part of the way, as a full disk does. It would cut a .pyc short too."""
    clone, command = case
    before = clone.log.read_bytes()
    size = len(before) + 50 if "add" in command else 700
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"
    done = clone(
        f"{sys.executable} -B -c '{limit}; from anvil_merge.__main__ import main; main()' {command}", code=None
    )
    assert ("could not be written" if command == "rebuild" else "too large") in done.stderr
    assert clone.log.read_bytes() == before and not list(clone.root.glob(".anvil/**/*.tmp"))
    clone(f"anvil-merge {command} && anvil-merge verify --strict")


def test_a_read_only_folder_loses_nothing(case, capfd):
    start, command = case
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        clone = Clone(folder)
        clone.write(".anvil/events.jsonl", start.log.read_text(), 0o444).parent.chmod(0o555)
        assert run_in_a_fork(clone, command, give_up_privileges) == 1
        assert capfd.readouterr().err.endswith("Nothing was lost.\n")
        assert clone.log.read_bytes() == start.log.read_bytes()
        clone.log.parent.chmod(0o755)


@pytest.fixture
def as_second_user(capfd):
    def run(clone, command):
        code, said = run_in_a_fork(clone, command, give_up_privileges), capfd.readouterr()
        assert code == 0, said.err
        return said.out

    return run


@pytest.mark.parametrize("private", ["", ".git/anvil .anvil/state.db"])
def test_a_second_user_with_read_access_can_read(alice, private, as_second_user):
    alice.api.add_task("uncommitted")
    with tempfile.TemporaryDirectory() as folder:
        clone = Clone(shutil.copytree(alice.path, f"{folder}/copy"))
        clone(f"chmod -R a+rX,a-w {folder}" + (f" && chmod 0 {private}" if private else ""))
        try:
            assert "T004\t" in as_second_user(clone, "status") and "uncommitted" in as_second_user(clone, "show T004")
            assert "sound" in as_second_user(clone, "verify")
        finally:
            clone(f"chmod -R u+rwX {folder}")


def test_an_agent_can_write_where_gits_folder_is_read_only(alice, as_second_user):
    with tempfile.TemporaryDirectory() as folder:
        clone = Clone(shutil.copytree(alice.path, f"{folder}/copy"))
        clone(f"chmod -R a+rwX {folder} && chmod -R a-w .git && git config --global safe.directory '*'")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ANVIL_MERGE_DEVICE", "sandbox")
            patch.setenv("ANVIL_ACTOR", "agent")
            for command in ("task add new", "claim T004", f"submit T004 --output-file {clone.log}"):
                as_second_user(clone, command)
        clone("chmod -R u+w .git")
        assert clone.api.show("T004")["status"] == "needs_review"


def test_a_driver_that_runs_out_of_disk_leaves_our_side_as_it_was(tmp_path):
    base = Branch.with_tasks("T1")
    ours, theirs = base.fork("ann"), base.fork("ben", 1)
    ours.note(), theirs.note()
    for name, branch in {"base": base, "ours": ours, "theirs": theirs}.items():
        (tmp_path / name).write_bytes(branch.data)
    size = len(ours.data) + 50
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"
    command = f"{sys.executable} -B -c '{limit}; from anvil_merge.__main__ import main; main()' driver base ours theirs"
    assert "too large" in Clone(tmp_path)(command, code=1).stderr
    assert (tmp_path / "ours").read_bytes() == ours.data
