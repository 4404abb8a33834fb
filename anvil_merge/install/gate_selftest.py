"""Proving that the gate runs in a worktree: offer its hooks a made-up token, as git would, and see it refused.

The token goes into a temporary index and a temporary object folder, so the clone is left as it was. No hook but ours
is run, as theirs may be slow or change files.
"""

import os
import subprocess
import tempfile
from datetime import UTC, datetime

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.install import config_hooks, hook_files, hook_scripts, installer
from anvil_merge.install.hook_check_cache import PROBE
from anvil_merge.log import paths
from anvil_merge.log.ids import envelope, issue
from anvil_merge.log.lines import join

_LOG = f"anvil-merge-trial/{paths.FOLDER}/{paths.LOG}"


def faults(worktree: Repo) -> dict[str, str]:
    """Return what is wrong with each of our hooks in a worktree: "" for one that works."""
    in_config = config_hooks.are_supported(worktree)
    folder = worktree.git_path("hooks") if not in_config or installer.uses_hook_files(worktree) else None
    found = {name: _unreached(worktree, name, in_config, folder) for name in hook_scripts.wanted(worktree)}
    with tempfile.TemporaryDirectory(prefix="anvil-merge-") as scratch:
        for name in (name for name in hook_scripts.GATES if not found[name]):
            try:
                trial = _Trial(worktree, os.path.join(scratch, name), name)
                if in_config:
                    found[name] = trial.through_config()
                if folder and not found[name]:
                    found[name] = trial.through_file_in(folder)
            except (Refusal, OSError) as problem:
                found[name] = f"it could not be run: {problem}"
    return found


def _unreached(worktree: Repo, name: str, in_config: bool, folder: str | None) -> str:
    """Say why git would not run our hook. `folder` is where it looks for hook files, if the clone uses those."""
    if in_config and config_hooks.name_of(name) not in config_hooks.listed(worktree, name):
        return f"git's config lacks or disables hook.{config_hooks.name_of(name)}"
    if folder and not hook_files.reaches_ours(path := os.path.join(folder, name), name):
        return f"git looks for it at {path}, which does not call ours"
    return ""


class _Trial:
    """A commit or a push that holds a token, ready for one hook to judge."""

    def __init__(self, worktree: Repo, scratch: str, hook: str) -> None:
        self.worktree, self.hook, self.stdin = worktree, hook, os.path.join(scratch, "stdin")
        objects = os.path.join(scratch, "objects")
        hook_scripts.write(os.path.join(objects, "info", "alternates"), os.fsencode(worktree.git_path("objects")))
        self.env = {"GIT_INDEX_FILE": os.path.join(scratch, "index"), "GIT_OBJECT_DIRECTORY": objects}
        self.env |= {f"GIT_{role}_{part}": "trial" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
        self.env[PROBE] = "1"
        if hook == "pre-commit" and worktree.commit("HEAD"):
            self._git("read-tree", "HEAD")
        blob = self._git("hash-object", "-w", "--stdin", stdin=_leaky_log())
        self._git("update-index", "--add", "--cacheinfo", f"100644,{blob},{_LOG}")
        self.arguments, updates = [], ""
        if hook == "pre-push":
            commit = self._git("commit-tree", "--no-gpg-sign", "-m", "trial", self._git("write-tree"))
            self.arguments, updates = [scratch, scratch], f"{commit} {commit} refs/heads/trial {'0' * len(commit)}\n"
        hook_scripts.write(self.stdin, updates.encode())

    def through_config(self) -> str:
        names = [entry.rpartition("\t")[2] for entry in config_hooks.listed(self.worktree, self.hook)]
        settings = [f"hook.{name}.enabled=false" for name in names if name != config_hooks.name_of(self.hook)]
        options = [word for setting in [f"core.hooksPath={os.devnull}", *settings] for word in ("-c", setting)]
        return self._judge(["git", *options, "hook", "run", f"--to-stdin={self.stdin}", self.hook, "--"])

    def through_file_in(self, folder: str) -> str:
        return self._judge([hook_files.host(os.path.join(folder, self.hook))])

    def _git(self, *args: str, stdin: bytes = b"") -> str:
        # A split index would leave its shared part in the clone, and writing an index runs a hook.
        options = ["-c", "core.splitIndex=false", "-c", f"core.hooksPath={os.devnull}"]
        return self.worktree.run(*options, *args, stdin=stdin, env=self.env).decode().strip()

    def _judge(self, command: list[str]) -> str:
        done = subprocess.run(
            [*command, *self.arguments],
            cwd=self.worktree.top,
            env=self.worktree.environment(self.env),
            input=system.contents(self.stdin),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        said = done.stdout.decode(errors="replace").strip()
        if done.returncode and any(_LOG in line and "fingerprint" in line for line in said.splitlines()):
            return ""
        return f"it failed: {said.splitlines()[0].rstrip('.')}" if said else "it let a trial token through"


def _leaky_log() -> bytes:
    token = "ghp_" + "".join("aB3dE5gH7jK9mN2pQ4sT6vW8yZ1cF0xRuL"[step * 7 % 34] for step in range(36))
    fields = envelope(datetime.now(UTC), "doctor", "progress.noted", "project", "trial", {"notes": f"used {token}"})
    return join([issue(fields, None, 1)])
