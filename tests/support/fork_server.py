"""A process that has imported anvil-merge, and forks to run each `anvil-merge` command of the tests.

Starting Python and importing take most of a command's time. `serving` makes a stand-in for the program, which hands
its arguments, environment, folder and standard streams to a fork, and ends as the fork does. git's hooks and driver
name an interpreter, so there fork_client.pth runs the stand-in as Python starts, if FORK_CLIENT holds its path.
"""

import functools
import gc
import importlib
import marshal
import os
import pkgutil
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path

import anvil_merge
from anvil_merge.api import Project
from anvil_merge.secrets.detect import scan

from support import fork_client, plain_commands
from support.secret_samples import token

LIBRARIES = ("pydantic.main", "pydantic.type_adapter", "yaml")
COMMON_TEXTS = (  # with the words that most often make a command compile a rule of the secret gate
    f"used {token()} today",
    "the secret gate: a token, key or password for the user in a session at https://host/hook, by git -c a=b --pass",
)
MOST_BYTES = 1 << 17  # of a request; a longer one starts the real program


@contextmanager
def serving(folder):
    """Put a stand-in named `anvil-merge` in a folder. Without Linux's process descriptors, leave the folder empty."""
    try:
        os.close(os.pidfd_open(os.getpid()))
    except (AttributeError, OSError):
        yield
        return
    client = Path(fork_client.__file__).read_text()
    stand_in = folder / "anvil-merge"
    stand_in.write_text(
        f"#!{os.path.realpath(sys.executable)} -IS\n{client}\n"
        f"main({str(folder)!r}, {sys.executable!r}, {fork_client.read_at_start(os.environ)!r}, {MOST_BYTES})\n"
    )
    stand_in.chmod(0o755)
    plain_commands.servers[str(stand_in)] = fork_client.read_at_start(os.environ)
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


def serve(listener):
    """Fork for each connection, until standard input closes. A fork whose stand-in has gone is killed."""
    selector = selectors.PollSelector()
    selector.register(listener, selectors.EVENT_READ)
    selector.register(sys.stdin, selectors.EVENT_READ)
    running = {}  # the process id and the connection, by process descriptor
    while True:
        ready, _ = selector.select()[0]
        if ready.fileobj is sys.stdin:
            for process in running:
                signal.pidfd_send_signal(process, signal.SIGKILL)
            return
        if ready.fileobj is listener:
            connection, _ = listener.accept()
            request, descriptors, _, _ = socket.recv_fds(connection, MOST_BYTES, 4)
            if not (child := os.fork()):
                become_the_command(request, descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
            running[process := os.pidfd_open(child)] = child, connection
            selector.register(process, selectors.EVENT_READ)
            selector.register(connection, selectors.EVENT_READ, process)
        elif ready.fd in running:
            child, connection = running.pop(ready.fd)
            with suppress(OSError):
                connection.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            with suppress(KeyError):
                selector.unregister(connection)
            selector.unregister(ready.fd)
            connection.close()
            os.close(ready.fd)
        else:
            selector.unregister(ready.fileobj)
            signal.pidfd_send_signal(ready.data, signal.SIGKILL)


def become_the_command(request, descriptors):
    """Take on all that a new process would inherit from the stand-in, and run the entry point. It never returns."""
    try:
        sys.argv, environment, umask, parent = marshal.loads(request)
        os.getppid = lambda: parent  # pre-push reads the options of the git that runs it
        *streams, folder = descriptors
        os.fchdir(folder)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        os.closerange(3, max(descriptors) + 256)
        os.umask(umask)
        os.environb.clear()
        os.environb.update(environment)
        time.tzset()
        sys.stdin = sys.__stdin__ = reopened(sys.stdin)
        sys.stdout = sys.__stdout__ = reopened(sys.stdout)
        sys.stderr = sys.__stderr__ = reopened(sys.stderr, buffering=1)
        anvil_merge.__main__.main()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def reopened(stream, buffering=-1):
    """Open a standard stream again, as Python chooses its buffering by what it leads to."""
    return open(stream.fileno(), stream.mode, buffering, stream.encoding, stream.errors, newline="\n", closefd=False)


if __name__ == "__main__":
    del sys.path[0]  # the tests' folder, in which `anvil` and `secrets` are folders of tests
    prepare_to_fork()
    gc.freeze()
    serve(socket.socket(fileno=int(sys.argv[1])))
