"""Clones that share their state through a bare repository."""

import itertools
import os
import shlex
import signal
import socketserver
import subprocess
import sys
import threading
import traceback
from contextlib import contextmanager, suppress

from anvil_merge.api import Project
from anvil_merge.errors import Refusal

from support.shell import Clone, run

BRANCH = "anvil-state"
MARKER = ".anvil/state-moved"


class Machine(Clone):
    """A clone whose live log may be the shared one."""

    @property
    def folder(self):
        return self.store.folder

    @property
    def store(self):
        return Project(self.root).store

    @property
    def live(self):
        with open(self.folder.log, "rb") as file:
            return file.read()

    @property
    def changes(self):
        return {line[3:] for line in self("git status --porcelain").stdout.splitlines()}

    def share(self, **options):
        return Project(self.root, self.name, must_exist=False).share(**options)

    def sync(self, *task, **options):
        return Project.join(self.root, self.name).sync(*task, **options)

    def note(self, text):
        return self.api.append("progress.noted", "T001", {"notes": text})

    def go_offline(self):
        self(f"git config remote.origin.url {shlex.quote(str(self.path / 'missing.git'))}")

    def go_online(self, hub):
        self(f"git config remote.origin.url {shlex.quote(hub.url)}")


class Hub:
    """The bare repository. It is made unless it is there."""

    def __init__(self, path, options=""):
        self.path, self.url, self.options = path, path.as_uri(), options
        if not (path / "HEAD").exists():
            run(f"git init -q --bare {options} {shlex.quote(str(path))}")

    def git(self, *args, stdin=b""):
        return subprocess.run(["git", *args], cwd=self.path, input=stdin, capture_output=True, check=True).stdout

    def founder(self, name="alice", tasks=("one", "two", "three"), project=".", title="demo"):
        """Start a project in a new repository, and push its code. It is not shared yet."""
        machine = Machine.init(self.path.parent / name, self.options, project)
        api = Project.init(machine.root, title, actor=name)
        with api.batch():
            for task in tasks:
                api.add_task(task)
        machine(f"git remote add origin {shlex.quote(self.url)}")
        machine.commit("start")
        machine(f"git push -q -u origin HEAD:refs/heads/{'main' if name == 'alice' else name}")
        return machine

    def clone(self, name, options="", project="."):
        run(f"git clone -q {options} {shlex.quote(self.url)} {name}", self.path.parent)
        return Machine(self.path.parent / name, project)

    def member(self, name):
        machine = self.clone(name)
        machine.sync()
        return machine

    @property
    def tip(self):
        return self.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{BRANCH}").decode().strip()

    @property
    def entries(self):
        return self.entries_of(BRANCH)

    def entries_of(self, ref):
        """Return the mode and the id of each file of the state, by name."""
        rows = (line.split(None, 3) for line in self.git("ls-tree", ref).decode().splitlines())
        return {name: (mode, blob) for mode, _, blob, name in rows}

    def file(self, name):
        return self.git("cat-file", "blob", f"{BRANCH}:{name}")

    @property
    def log(self):
        return self.log_of(BRANCH)

    def log_of(self, ref):
        """Return all the segments. Where a log of more than 8 KiB is cut depends on its ids, which are random."""
        blobs = [blob for name, (_, blob) in sorted(self.entries_of(ref).items()) if name.startswith("events-")]
        return b"".join(self.git("cat-file", "blob", blob) for blob in blobs)

    def edit(self, changes, mode="100644"):
        """Commit to the branch by hand. None removes a file. A new first segment replaces all the segments."""
        entries = self.entries if self.tip else {}
        if "events-000001.jsonl" in changes:
            entries = {name: entry for name, entry in entries.items() if name in changes or "events-" not in name}
        for name, text in changes.items():
            if text is None:
                del entries[name]
            else:
                entries[name] = mode, self.git("hash-object", "-w", "--stdin", stdin=text).decode().strip()
        listing = "".join(f"{mode} blob {blob}\t{name}\n" for name, (mode, blob) in entries.items())
        tree = self.git("mktree", stdin=listing.encode()).decode().strip()
        parent = ["-p", self.tip] if self.tip else []
        self.move(self.git("commit-tree", tree, *parent, "-m", "by hand").decode().strip())

    def move(self, commit):
        self.git("update-ref", f"refs/heads/{BRANCH}", commit)

    def hook(self, name, script):
        path = self.path / "hooks" / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path


def killed_at(step, work):
    """Run a function in a child that is killed just before its nth file write, rename or git process.

    Return False if the function finished first.
    """
    if child := os.fork():
        _, status = os.waitpid(child, 0)
        assert os.waitstatus_to_exitcode(status) in (0, -signal.SIGKILL)
        return status != 0
    steps = itertools.count(1)

    def audit(event, args):
        is_step = event in ("subprocess.Popen", "os.rename", "os.remove") or (event == "open" and args[2] & os.O_WRONLY)
        if is_step and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(audit)
        with suppress(Refusal):
            work()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


@contextmanager
def listening(serve):
    """Yield a port on 127.0.0.1, whose connections go to a function. It closes with the block."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            serve(self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextmanager
def git_daemon(hub):
    """Serve a hub by the git protocol, and yield its address. Each daemon ends with its connection."""
    options = ["--inetd", "--export-all", "--enable=receive-pack", "--log-destination=none", "--timeout=60"]

    def serve(connection):
        command = ["git", "daemon", *options, f"--base-path={hub.path.parent}"]
        subprocess.run(command, stdin=connection, stdout=connection, stderr=subprocess.DEVNULL)

    with listening(serve) as port:
        yield f"git://127.0.0.1:{port}/{hub.path.name}"
