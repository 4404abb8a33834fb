"""Asking git what is really in effect in a clone."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from anvil_merge import system
from anvil_merge.git.repo import Repo
from anvil_merge.install import gate_selftest, hook_scripts, installer
from anvil_merge.install.hook_check_cache import PROBE
from anvil_merge.log import paths
from anvil_merge.log.ids import envelope, issue
from anvil_merge.log.lines import join
from anvil_merge.log.paths import shown
from anvil_merge.results import Check
from anvil_merge.storage import layout, log_mode, unmigrated_log
from anvil_merge.storage.layout import Folder

INSTALL = "anvil-merge install"
LARGE_LOG = 8 << 20  # from about here, hashing and compressing the log is what a commit waits for


def check(name: str, ok: object, fault: str, fix: str = INSTALL) -> Check:
    return Check(name=name, ok=bool(ok), fault="" if ok else fault, fix="" if ok else fix)


def examine(repo: Repo) -> list[Check]:
    folders = installer.projects(repo, "--cached", "--others")
    checks = [check("merge driver", _driver_merges(repo), "git's driver command is missing, or fails to merge")]
    for path in [repo.relative(folder.log) for folder in folders] or [f"{paths.FOLDER}/{paths.LOG}"]:
        value = repo.names("check-attr", "-z", "merge", "--", path)[2]
        checks.append(check(f"merge attribute of {path}", value == installer.NAME, f"it is {value}"))
    checks.append(check("hook scripts", hook_scripts.are_current(repo), "they are missing, damaged or out of date"))
    checks += gate(repo)
    if not Folder.find(repo.top) and (why := repo.why_absent(repo.top)):
        fault, fix, _ = why.split("`", 2)
        checks.append(check("working log", False, fault.removesuffix(". Run "), fix))
    return checks + [found for folder in folders for found in _project(repo, folder)]


def gate(repo: Repo) -> list[Check]:
    """Try the hooks in each worktree."""
    worktrees, checks = repo.worktrees(), []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for worktree, faults in zip(worktrees, pool.map(gate_selftest.faults, worktrees), strict=True):
            where = "" if worktree is repo else f" in {shown(worktree.top)}"
            checks += [check(f"{name} hook{where}", not fault, fault) for name, fault in faults.items()]
            checks += _links(worktree)
    return checks


def advice(repo: Repo) -> list[str]:
    """Return what is worth doing, though nothing is wrong."""
    sizes = {log: os.path.getsize(log) for log in repo.logs("--cached")}
    return [
        f"{shown(log)} is {size / 1e6:.0f} MB, and git stores it anew with each commit. `anvil-merge compact` archives "
        "finished work, and `anvil-merge share` moves the log off your branches."
        for log, size in sizes.items()
        if size >= LARGE_LOG and not Folder(os.path.dirname(log)).is_frozen
    ]


def _links(worktree: Repo) -> Iterator[Check]:
    """Check that the project's files are no symbolic links.

    With `.anvil` a link to `state`, git knows the log as state/events.jsonl, a name that we do not watch.
    """
    patterns = [f":(top,glob)**/{paths.FOLDER}", f":(top,glob)**/{paths.FOLDER}/{paths.LOG}"]
    for name in dict.fromkeys([paths.FOLDER, *worktree.names("ls-files", "-z", "--", *patterns)]):
        link = os.path.join(worktree.top, name)
        if not os.path.islink(link):
            continue
        target = worktree.relative(link)
        watched = f"/{target}".endswith((f"/{paths.FOLDER}", f"/{paths.FOLDER}/{paths.LOG}"))
        if not watched and not target.startswith("../"):
            here, there = shlex.quote(shown(link)), shlex.quote(shown(os.path.realpath(link)))
            fix = f"rm {here} && mv {there} {here}"
            yield check(f"{shown(link)} is no link", False, f"it leads to {target}, which the gate does not see", fix)


def _driver_merges(repo: Repo) -> bool:
    """Run the configured command as git would, on two sides that plain text merging would leave unsorted."""
    fields = envelope(datetime.now(UTC), "doctor", "test", "test", "test", {})
    first = issue(fields, None, 1)
    second = issue(fields, first.id, 2)
    command = repo.ask("config", f"merge.{installer.NAME}.driver")
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in {"O": b"", "A": join([second]), "B": join([first])}.items():
            system.replace(os.path.join(scratch, name), text, durable=False)
        words = {f"%{name}": shlex.quote(os.path.join(scratch, name)) for name in "OAB"} | {"%P": paths.LOG, "%L": "7"}
        parts = command.split("%%")
        for placeholder, word in words.items():
            parts = [part.replace(placeholder, word) for part in parts]
        done = subprocess.run(
            "%".join(parts), shell=True, cwd=repo.top, env=repo.environment({PROBE: "1"}), capture_output=True
        )
        return done.returncode == 0 and system.contents(os.path.join(scratch, "A")) == join([first, second])


def _project(repo: Repo, folder: Folder) -> Iterator[Check]:
    name = shown(folder.path)
    if log_mode.is_local(folder) or folder.is_frozen:
        return
    tracked = repo.names("ls-files", "-z", "--", f":(literal){repo.relative(folder.path)}")
    for path in filter(os.path.exists, [folder.log, folder.config, folder.allowed, *folder.archives()]):
        relative = repo.relative(path)
        fix = f"git add {shlex.quote(shown(path))}"
        if relative not in tracked and repo.ignoring(relative):
            fix = "anvil-merge migrate --git-events"
        yield check(f"{shown(path)} is tracked", relative in tracked, "it is not", fix)
    samples = [repo.relative(folder.file(pattern.replace("*", "").replace("/", "/x"))) for pattern in layout.IGNORED]
    loose = [path for path in samples if not repo.ignoring(path)]
    yield check(f"local files in {name} are ignored", not loose, f"git would add {', '.join(loose)}")
    leaked = repo.names(
        "ls-files",
        "-z",
        "--cached",
        "--ignored",
        *(f"--exclude={p}" for p in layout.IGNORED),
        "--",
        f":(literal){repo.relative(folder.path)}",
    )
    fix = shlex.join(["git", "rm", "--cached", *(shown(os.path.join(repo.top, path)) for path in leaked)])
    yield check(f"local files in {name} are untracked", not leaked, f"git tracks {', '.join(leaked)}", fix)
    yield check(
        f"storage mode of {name}",
        log_mode.storage(folder) != "local",
        "the config says local, and the log is in git mode",
        "anvil-merge migrate --git-events",
    )
    survivor = unmigrated_log.survivor(folder)
    fix = f"anvil-merge migrate --git-events --from {shlex.quote(shown(survivor or '.'))}"
    yield check(f"no unmigrated log waits in {name}", not survivor, "a pull replaced this clone's own log", fix)
