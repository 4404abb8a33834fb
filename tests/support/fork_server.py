"""Processes that have imported anvil-merge, and run each `anvil-merge` command of the tests.

Starting Python and importing take most of a command's time, and a fork takes most of the rest. So a server keeps forks
of itself, its runners, each of which runs one command after another. `serving` makes a stand-in for the program, which
hands its arguments, environment, folder and standard streams to a runner, and ends as the command does. git's hooks and
driver name an interpreter, so there _fork_client.pth runs the stand-in as Python starts, if FORK_CLIENT holds its path.
"""

import functools
import gc
import importlib
import marshal
import os
import pkgutil
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import anvil_merge
from anvil_merge.api import Project
from anvil_merge.cli import safe_printing
from anvil_merge.log import event
from anvil_merge.secrets.detect import scan
from anvil_merge.storage import aliases

from support import fork_client, plain_commands
from support.secret_samples import token

LIBRARIES = ("pydantic.main", "pydantic.type_adapter", "yaml")
COMMON_TEXTS = (  # with the words that most often make a command compile a rule of the secret gate
    f"used {token()} today",
    "the secret gate: a token, key or password for the user in a session at https://host/hook, by git -c a=b --pass",
)
CHANNEL = 3  # a runner's descriptor for its server
MOST_BYTES = 1 << 17  # of a request; a longer one starts the real program


@contextmanager
def serving(folder):
    """Put stand-ins for `anvil-merge` and `anvil` in a folder. They need Linux's /proc, so elsewhere it stays empty."""
    if not os.path.isdir("/proc/self/fd"):
        yield
        return
    for program in (Path(sys.executable).with_name("anvil-merge"), Path(shutil.which("anvil"))):
        write_stand_in(folder, program)
    plain_commands.servers[str(folder / "anvil-merge")] = fork_client.read_at_start(os.environ)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        place = os.open(folder, os.O_PATH)  # a socket's path may have only 107 bytes
        listener.bind(f"/proc/self/fd/{place}/socket")
        os.close(place)
        listener.listen()
        command = [sys.executable, "-m", __name__, str(listener.fileno())]
        server = subprocess.Popen(
            command,
            cwd=Path(__file__).parents[1],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
        )
    with server:
        yield


def write_stand_in(folder, program):
    """Write `fork_client` as a script. It is compiled already, as that would be an eighth of its time."""
    arguments = str(folder), sys.executable, str(program), fork_client.read_at_start(os.environ), MOST_BYTES
    code = marshal.dumps(
        compile(f"{Path(fork_client.__file__).read_text()}\nmain{arguments}", "fork_client.py", "exec")
    )
    stand_in = folder / program.name
    stand_in.write_text(f"#!{os.path.realpath(sys.executable)} -IS\nimport marshal\nexec(marshal.loads({code!r}))\n")
    stand_in.chmod(0o755)


@functools.cache
def prepare_to_fork():
    """Do in this process what each of its forks would otherwise do again."""
    import_everything()
    warm_up()


def import_everything():
    """Import all but the MCP server, whose libraries would make each fork slower."""
    for module in pkgutil.walk_packages(anvil_merge.__path__, "anvil_merge."):
        if "mcp" not in module.name.split("."):
            importlib.import_module(module.name)
    for name in LIBRARIES:
        importlib.import_module(name)


def warm_up():
    """Build the schemas and patterns that the product makes on first use."""
    with tempfile.TemporaryDirectory() as folder:
        project = Project.init(folder, "demo", actor="server")
        task = project.add_task("one")["id"]
        project.claim(task)
        project.submit(task)
        project.review(task, approve=True)
        project.parse_prd("# Plan\n")
    for text in COMMON_TEXTS:
        scan(text)


class Runner:
    """A fork that runs one command at a time."""

    def __init__(self):
        self.channel, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.pid = os.fork()
        if not self.pid:
            try:
                os.dup2(theirs.fileno(), CHANNEL, inheritable=False)
                os.closerange(CHANNEL + 1, 1024)
                run_commands(socket.socket(fileno=CHANNEL))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        theirs.close()
        self.client = None

    def start(self, client):
        """Pass on the request of a stand-in that has connected."""
        self.client = client
        request, descriptors, _, _ = socket.recv_fds(client, MOST_BYTES, 4)
        socket.send_fds(self.channel, [request], descriptors)
        for descriptor in descriptors:
            os.close(descriptor)

    def finish(self):
        """Tell the stand-in how its command ended. Return whether this runner can take another."""
        code = self.channel.recv(16)
        with self.client, suppress(OSError):
            self.client.send(code or self.wait())
        return bool(code)

    def wait(self):
        self.channel.close()
        return b"%d" % os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        self.client.close()
        self.wait()


def serve(listener):
    """Give each connection to a runner, until standard input closes. One whose stand-in has gone is killed."""
    idle, busy = [], {}
    while True:
        ready, _, _ = select.select([*busy, listener, sys.stdin], [], [])
        if sys.stdin in ready:
            for runner in {*idle, *busy.values()}:
                runner.kill()
            return
        if runner := busy.get(ready[0]):
            del busy[runner.channel], busy[runner.client]
            if runner.channel not in ready:
                runner.kill()
            elif runner.finish():
                idle.append(runner)
        else:
            runner = idle.pop() if idle else Runner()
            runner.start(listener.accept()[0])
            busy[runner.channel] = busy[runner.client] = runner


def run_commands(channel):
    """Run each command that comes, and send its exit code. End with one that leaves a file open or a thread running."""
    anvil_merge.__main__.os = SimpleNamespace(_exit=sys.exit)
    open_files = os.listdir("/proc/self/fd")
    while True:
        request, descriptors, _, _ = socket.recv_fds(channel, MOST_BYTES, 4)
        if not request:
            return
        take_on(request, descriptors)
        try:
            run_anvil() if sys.argv[0].endswith("/anvil") else anvil_merge.__main__.main()
        except SystemExit as stop:
            code = stop.code
        forget_the_command()
        if os.listdir("/proc/self/fd") != open_files or threading.active_count() > 1:
            os._exit(code)
        channel.send(b"%d" % code)


def run_anvil():
    """Run anvil's command line in a child, as we do not know what it keeps between commands."""
    from support.quick_anvil import app

    if child := os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    try:
        app()
    except SystemExit as stop:
        sys.stdout.flush()
        os._exit(stop.code or 0)


def take_on(request, descriptors):
    """Take on all that a new process would inherit from the stand-in."""
    sys.argv, environment, umask, parent = marshal.loads(request)
    os.getppid = lambda: parent  # pre-push reads the options of the git that runs it
    *streams, folder = descriptors
    os.fchdir(folder)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    for descriptor in descriptors:
        os.close(descriptor)
    os.umask(umask)
    for name in os.environb.keys() - environment.keys():
        del os.environb[name]
    os.environb.update(environment.items() - os.environb.items())
    time.tzset()
    sys.stdin = sys.__stdin__ = reopened(sys.stdin)
    sys.stdout = sys.__stdout__ = reopened(sys.stdout)
    sys.stderr = sys.__stderr__ = reopened(sys.stderr, buffering=1)


def forget_the_command():
    """Let go of a command's streams, and of all that the product keeps for the life of a process."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in range(3):
        os.dup2(nothing, number)
    os.close(nothing)
    sys.stdout.flush()  # what a closed pipe did not take must not reach the next command's
    safe_printing.mask.cache_clear()
    aliases._read_so_far.clear()
    event._quick_loads = tempfile.tempdir = None
    gc.collect()
    gc.freeze()  # what is left is imports and caches, which no later collection need look at


def reopened(stream, buffering=-1):
    """Open a standard stream again, as Python chooses its buffering by what it leads to."""
    return open(stream.fileno(), stream.mode, buffering, stream.encoding, stream.errors, newline="\n", closefd=False)


if __name__ == "__main__":
    del sys.path[0]  # the tests' folder, in which `anvil` and `secrets` are folders of tests
    prepare_to_fork()
    gc.freeze()
    serve(socket.socket(fileno=int(sys.argv[1])))
