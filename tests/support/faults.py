"""Faults that a write can meet on its way to the state branch, each switched on for one command."""

import contextlib
import itertools
import os
import pickle
import resource
import signal
import sys
import traceback

from anvil_merge.errors import Refusal, as_json

from support.hub import BRANCH

# Runs as each side of a connection. A file named for the side and the connection's number says how that one fails.
_CONNECTION = """#!/bin/sh
side=$1; shift; cd "${0%/*}"
echo $side >>trips
number=0 fault=
while read -r trip; do [ $trip != $side ] || number=$((number + 1)); done <trips
for file in $side.$number $side.all; do [ ! -e $file ] || read -r fault <$file; done
case $fault in
    drop) echo "Connection reset by peer" >&2; exit 255 ;;
    lose) LOSE_ANSWER=$$ exec git-$side-pack "$@" ;;
    refuse) REFUSE=1 exec git-$side-pack "$@" ;;
    hold) touch held; while [ -e "$side.$(grep -c $side trips)" ]; do sleep 0.01; done ;;
esac
exec git-$side-pack "$@"
"""


class Line:
    """A clone's connections to the hub, which can be counted and made to fail."""

    def __init__(self, hub, machine):
        self.folder = hub.path.parent / f"line-{machine.name}"
        self.folder.mkdir(exist_ok=True)
        script = self.folder / "connect"
        script.write_text(_CONNECTION)
        script.chmod(0o755)
        machine(f"git config remote.origin.uploadpack '{script} upload'")
        machine(f"git config remote.origin.receivepack '{script} receive'")
        hub.hook("pre-receive", 'cat >/dev/null; [ -z "$REFUSE" ] || { echo "not on a Sunday"; exit 1; }')
        lose = '[ "$1" != committed ] || [ -z "$LOSE_ANSWER" ] || kill -9 "$LOSE_ANSWER"'
        hub.hook("reference-transaction", f"cat >/dev/null; {lose}")
        self.mend()

    def fail(self, **faults):
        """Set faults such as `push1="lose"`, on the first push from now, or `fetch="drop"`, on every fetch."""
        self.mend()
        for which, fault in faults.items():
            side, number = ("upload", which[5:]) if which.startswith("fetch") else ("receive", which[4:])
            (self.folder / f"{side}.{number or 'all'}").write_text(fault)

    def let_go(self):
        """Let a connection that is on `hold` go on."""
        for path in self.folder.glob("*.*"):
            path.unlink()

    def mend(self):
        self.let_go()
        (self.folder / "held").unlink(missing_ok=True)
        (self.folder / "trips").write_text("")

    @property
    def is_held(self):
        return (self.folder / "held").exists()

    @property
    def trips(self):
        return ["fetch" if side == "upload" else "push" for side in (self.folder / "trips").read_text().split()]


@contextlib.contextmanager
def damaged(hub):
    """Put a broken line on the branch, and revert that afterwards."""
    name = max(name for name in hub.entries if name.startswith("events-"))
    good = hub.file(name)
    hub.edit({name: good + b"{broken\n"})
    damage = hub.tip
    yield
    assert hub.tip == damage, f"something was pushed onto a damaged {BRANCH}"
    hub.edit({name: good})


class Command:
    """A function in a process of its own, which may be killed, or find the disk full, at its nth step.

    A step is a write, rename or removal of a file, or the start of git.
    """

    def __init__(self, work, kill_at=0, disk_full_at=0):
        self._answer, write_end = os.pipe()
        self.pid = os.fork()
        if self.pid:
            os.close(write_end)
            return
        steps = itertools.count(1)

        def audit(event, args):
            if event in ("subprocess.Popen", "os.rename", "os.remove") or (event == "open" and args[2] & os.O_WRONLY):
                step = next(steps)
                if step == kill_at:
                    os.kill(os.getpid(), signal.SIGKILL)
                if step == disk_full_at:
                    resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))

        try:
            sys.addaudithook(audit)
            try:
                result = work()
            except (Refusal, OSError) as problem:
                result = as_json(problem)
        except BaseException:
            result = {"crash": traceback.format_exc()}
        os.write(write_end, pickle.dumps(result))
        os._exit(0)

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        assert self.result() is None

    def result(self):
        """Return what the function returned, its error as JSON, or None if it was killed."""
        with os.fdopen(self._answer, "rb") as pipe:
            answer = pipe.read()
        os.waitpid(self.pid, 0)
        result = pickle.loads(answer) if answer else None
        assert not (isinstance(result, dict) and "crash" in result), result["crash"]
        return result
