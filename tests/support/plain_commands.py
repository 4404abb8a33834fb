"""Running `git ... && anvil-merge ...` as the shell would, but without starting it or the stand-in of `fork_server`.

Those two take as long as most commands do.
"""

import itertools
import locale
import os
import re
import selectors
import shlex
import shutil
import subprocess
from contextlib import closing

from support import fork_client

_NOTHING_TO_EXPAND = re.compile(r"""(?:[\w./:=@,+%^-]|'[^']*'|"[^"$`\\]*"| && | )+""")
_MOST_CHARACTERS = 1000

servers = {}  # what each server read at its start, by the path of its stand-in


def run(line, cwd, environment):
    """Run a line with no input. Return None, and run nothing, if it needs a shell."""
    if len(line) > _MOST_CHARACTERS or not _NOTHING_TO_EXPAND.fullmatch(line):
        return None
    commands = [list(words) for is_and, words in itertools.groupby(shlex.split(line), "&&".__eq__) if not is_and]
    if not commands or not all(words[0] == "git" or _can_fork(words, environment) for words in commands):
        return None
    done = subprocess.CompletedProcess(line, 0, "", "")
    for words in commands:
        code, stdout, stderr = (_start if words[0] == "git" else _fork)(words, cwd, environment)
        done.returncode, done.stdout, done.stderr = code, done.stdout + stdout, done.stderr + stderr
        if code:
            break
    return done


def _can_fork(words, environment):
    if words[0] != "anvil-merge" or words[1:2] == ["mcp"]:
        return False
    return servers.get(shutil.which(words[0], path=environment["PATH"])) == fork_client.read_at_start(environment)


def _start(words, cwd, environment):
    done = subprocess.run(words, cwd=cwd, env=environment, input="", capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def _fork(words, cwd, environment):
    folder = os.path.dirname(shutil.which(words[0], path=environment["PATH"]))
    encoded = {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}
    place = os.open(cwd, os.O_PATH)
    (stdin, unused), (stdout, to_stdout), (stderr, to_stderr) = os.pipe(), os.pipe(), os.pipe()
    theirs = stdin, to_stdout, to_stderr, place
    with closing(fork_client.send(folder, fork_client.request_for(words, encoded, os.getpid()), theirs)) as server:
        for descriptor in (unused, *theirs):
            os.close(descriptor)
        outputs = _read_to_the_end(stdout, stderr)
        return int(server.recv(16)), *outputs


def _read_to_the_end(*pipes):
    """Read and close some pipes. Return their text as `subprocess` would."""
    read = dict.fromkeys(pipes, b"")
    with selectors.PollSelector() as selector:
        for pipe in pipes:
            selector.register(pipe, selectors.EVENT_READ)
        while selector.get_map():
            for ready, _ in selector.select():
                read[ready.fd] += (data := os.read(ready.fd, 1 << 16))
                if not data:
                    selector.unregister(ready.fd)
                    os.close(ready.fd)
    return [re.sub(r"\r\n?", "\n", data.decode(locale.getpreferredencoding(False))) for data in read.values()]
