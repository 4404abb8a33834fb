"""The source of the stand-ins that `fork_server` writes. It imports only what loads at once."""

import _socket
import marshal
import posix
import sys


def read_at_start(environment):
    """Return the variables that Python or the loader reads before a program runs, which a fork cannot take on."""
    return {name: value for name, value in environment.items() if name.startswith(("PYTHON", "LC_", "LANG", "LD_"))}


def main(folder, python, program, servers_environment, most_bytes):
    """Have the server run the command, or start the real program if a fork would differ from it."""
    if __name__ == "__main__":
        run_in_a_fork([program, *sys.argv[1:]], folder, servers_environment, most_bytes)
        posix.execv(program, [program, *sys.argv[1:]])
    elif sys.executable == python and sys.orig_argv[1:] == ["-E", "-P", "-c", "import anvil_merge.__main__"]:
        posix._exit(0)  # a hook asks whether this interpreter can load us, as the server has
    elif sys.executable == python and is_hook_or_driver(sys.orig_argv[1:5]):  # run by fork_client.pth
        run_in_a_fork([program, *sys.orig_argv[5:]], folder, servers_environment, most_bytes)


def is_hook_or_driver(options):
    """Tell whether Python was started as the hooks and the driver start it."""
    if options[:3] == ["-E", "-P", "-c"]:
        return "from anvil_merge.__main__ import main" in options[3]
    return options == ["-E", "-P", "-m", "anvil_merge"]


def run_in_a_fork(arguments, folder, servers_environment, most_bytes):
    """End as the fork does. Return only if a fork would differ from a new process."""
    request = request_for(arguments, posix.environ, posix.getppid())
    environment = {name.decode(): value.decode(errors="surrogateescape") for name, value in posix.environ.items()}
    starts_differently = read_at_start(environment) != read_at_start(servers_environment)
    needs_signals = posix.isatty(0) or arguments[1:2] == ["mcp"]  # a fork gets none, and is in no terminal's session
    if starts_differently or needs_signals or len(request) > most_bytes:
        return

    code = int(send(folder, request, (0, 1, 2, posix.open(".", posix.O_PATH))).recv(16))
    if code < 0:
        posix.kill(posix.getpid(), -code)
    posix._exit(code if code >= 0 else 128 - code)


def request_for(arguments, environment, parent):
    umask = posix.umask(0o22)
    posix.umask(umask)
    return marshal.dumps((arguments, environment, umask, parent))


def send(folder, request, descriptors):
    """Send a request, with the three standard streams and the working folder. Return the socket for the exit code."""
    server, place = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET), posix.open(folder, posix.O_PATH)
    server.connect(f"/proc/self/fd/{place}/socket")
    posix.close(place)
    rights = b"".join(number.to_bytes(4, sys.byteorder) for number in descriptors)
    server.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
    return server
