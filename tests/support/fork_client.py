"""The source of the stand-in for `anvil-merge` that `fork_server` writes. It imports only what loads at once."""

import _socket
import marshal
import posix
import sys


def read_at_start(environment):
    """Return the variables that Python or the loader reads before a program runs, which a fork cannot take on."""
    return {name: value for name, value in environment.items() if name.startswith(("PYTHON", "LC_", "LANG", "LD_"))}


def main(folder, program, servers_environment, most_bytes):
    """Have the server run the command, or start the real program if a fork would differ from it."""
    arguments = [program, *sys.argv[1:]]
    umask = posix.umask(0)
    posix.umask(umask)
    request = marshal.dumps((arguments, posix.environ, umask))
    environment = {name.decode(): value.decode(errors="surrogateescape") for name, value in posix.environ.items()}
    starts_differently = read_at_start(environment) != read_at_start(servers_environment)
    needs_signals = posix.isatty(0) or arguments[1:2] == ["mcp"]  # a fork gets none, and is in no terminal's session
    if starts_differently or needs_signals or len(request) > most_bytes:
        posix.execv(program, arguments)

    server = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    server.connect(f"/proc/self/fd/{posix.open(folder, posix.O_PATH)}/socket")
    descriptors = b"".join(number.to_bytes(4, sys.byteorder) for number in (0, 1, 2, posix.open(".", posix.O_PATH)))
    server.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
    code = int(server.recv(16))
    if code < 0:
        posix.kill(posix.getpid(), -code)
    posix._exit(code if code >= 0 else 128 - code)
