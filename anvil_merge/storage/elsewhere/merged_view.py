"""The state that a merge of every worktree and branch would give, and the place that each fact comes from.

The merged lines are written as an ordinary log in the cache, and projected as any log is. So the same fold and the
same queries serve both, and a few new events cost a few events' work.
"""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property, partial

from anvil_merge import system
from anvil_merge.errors import Busy, NoLocks, Refusal
from anvil_merge.git import in_progress
from anvil_merge.git.repo import Repo
from anvil_merge.storage import projection, store_lookup
from anvil_merge.storage.elsewhere import ancestry, line_cache, places
from anvil_merge.storage.elsewhere.commit_logs import Commits
from anvil_merge.storage.elsewhere.line_cache import Cache, CachedLog, Line, LineSet
from anvil_merge.storage.elsewhere.places import Place
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.locks import Lock
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.store import LogStore

_MOST_NAMED = 5


class Elsewhere:
    """What other places add to this worktree's log. With no arguments, nothing."""

    def __init__(self) -> None:
        self.view: Projection | None = None  # of everything, or None if no other place adds an event
        self.skipped: list[str] = []
        self.adds: dict[Place, LineSet] = {}
        self.lines: list[Line] = []  # all that are added, in clock order

    @cached_property
    def _line_about(self) -> dict[str, int]:
        return {name: line.number for line in self.lines for name in (line.target_id, line.id) if name}

    @cached_property
    def _place_of_line(self) -> dict[int, str]:
        """Of the places that hold a line, take the one that adds least. One that merged it from there holds more."""
        found: dict[int, str] = {}
        placed = 0
        for place in sorted(self.adds, key=lambda place: (place.kind, self.adds[place].bit_count(), place.branch)):
            found |= dict.fromkeys(line_cache.numbers_in(self.adds[place] & ~placed), str(place))
            placed |= self.adds[place]
        return found

    def place_of(self, name: str) -> str:
        """Name the place of an event, or of the latest about a task or claim. Return "" if all of that is here."""
        return self._place_of_line[self._line_about[name]] if name in self._line_about else ""

    def notices(self) -> list[str]:
        said = [f"skipped {fault}." for fault in self.skipped[:_MOST_NAMED]]
        if len(self.skipped) > _MOST_NAMED:
            said.append(f"skipped {len(self.skipped) - _MOST_NAMED} more places whose logs cannot be read.")
        return said


def turned_off() -> bool:
    return os.environ.get("ANVIL_MERGE_HERE", "").lower() not in ("", "0", "false", "no")


@contextmanager
def look(store: LogStore, here: bool = False) -> Iterator[Elsewhere]:
    """Look at the rest of the clone, unless `here`. What cannot be read is named in `skipped`, and stops nothing."""
    found = Elsewhere()
    with ExitStack() as held:
        if store.has_other_versions and not here:
            try:
                found = _survey(store, held)
            except Busy:
                raise
            except (Refusal, OSError, sqlite3.Error) as error:
                found.skipped.append(f"the other worktrees and branches: {str(error).rstrip('.')}")
        try:
            yield found
        except sqlite3.DatabaseError:  # the caller rebuilds its own projection and tries again, but it may be this one
            if found.view:
                held.close()
                line_cache.forget(store.folder)
            raise


def reverted(store: LogStore) -> set[str]:
    """Return the ids of the events that a worktree's log holds and that some later commit has removed."""
    folder = store.folder
    repo = Repo(folder.root)
    with ExitStack() as held, closing(Cache(_locked_cache(folder, held))) as known, known.db:
        commits = Commits(repo, folder, known)
        tips = {place.commit for place in places.branches(repo)} | commits.last_with_log()
        removed = ancestry.of(commits, repo.commit("HEAD"), tips, set()).removed_elsewhere
        return {line.id for line in known.lines(removed)}


def _survey(store: LogStore, held: ExitStack) -> Elsewhere:
    folder = store.folder
    assert folder.worktree
    repo = Repo(folder.worktree.top)
    worktrees = places.worktrees(repo)
    # git names the main worktree of a submodule by its git folder.
    others = [place for place in worktrees if place.top not in (repo.top, folder.worktree.common_dir)]
    own = [place.commit for place in worktrees if place.top == repo.top]
    head = own[0] if own else repo.commit("HEAD")
    if not others and all(place.commit == head for place in places.branches(repo)):
        return Elsewhere()

    path = _locked_cache(folder, held)
    try:
        found = _merge(store, repo, path, head, others)
    except (sqlite3.DatabaseError, zlib.error):
        line_cache.empty(path)
        found = _merge(store, repo, path, head, others)
    if found.lines:
        merged = LogStore(_scratch(folder, path))
        merged.reporter = store.reporter
        _start_from(store, merged.folder)
        found.view = held.enter_context(closing(merged.view()))
    return found


def _start_from(store: LogStore, scratch: Folder) -> None:
    """Give the merged log a copy of this worktree's projection, if it has none. The two logs differ near their ends."""
    if not projection.databases(scratch):
        with suppress(Busy, NoLocks), store.folder.locks.hold(Lock.PROJECTION, wait=0):
            for path in projection.databases(store.folder):
                with open(path, "rb") as ours, system.replacing(scratch.file(os.path.basename(path)), False) as copy:
                    copy.writelines(iter(partial(ours.read, 1 << 20), b""))


def _scratch(folder: Folder, path: str) -> Folder:
    """Return the folder of the merged log and its projection."""
    return folder.with_log_in(system.make_folder(os.path.join(path, "merged")))


def _locked_cache(folder: Folder, held: ExitStack) -> str:
    """Lock the cache, and return its folder. It holds lines that no gate has seen, so it is one user's own."""
    held.enter_context(folder.locks.hold(Lock.CLONE))
    path = line_cache.location(folder)
    with suppress(OSError):
        folder.make_data()
        system.make_folder(path, 0o700)
        if os.access(path, os.R_OK | os.W_OK):
            return path
    import tempfile  # slow to import, and seldom needed

    return held.enter_context(tempfile.TemporaryDirectory())


def _merge(store: LogStore, repo: Repo, path: str, head: str, worktrees: list[Place]) -> Elsewhere:
    folder = store.folder
    with closing(Cache(path)) as known, known.db:
        here = _working_log(known, store, is_projected=True)
        if here.fault:
            raise Refusal(f"in this worktree, {here.fault}")
        # The worktrees come first. An event that is committed and then switched away from meanwhile is in a branch.
        versions = {place: _worktree_log(known, folder, place) for place in worktrees}
        branches = places.branches(repo)
        commits = Commits(repo, folder, known, store.reporter.progress)
        heads = {place.commit for place in worktrees if place.commit}
        history = ancestry.of(commits, head, {place.commit for place in branches}, heads)
        unmerged = [place for place in branches if place.commit in history.unmerged]
        by_commit = commits.versions({place.commit for place in unmerged})
        versions |= {place: by_commit[place.commit] for place in unmerged}

        found, added = Elsewhere(), 0
        old_news = here.lines | history.once_here | history.removed_elsewhere
        for place, version in versions.items():
            if version.fault:
                found.skipped.append(f"{place}: {version.fault}")
            elif news := version.lines & ~old_news:
                found.adds[place] = news
                added |= news
        if added:
            found.lines = known.lines(added)
            _write_union(known, _scratch(folder, path), here.lines, added)
        return found


def _worktree_log(known: Cache, folder: Folder, place: Place) -> CachedLog:
    if not os.path.exists(os.path.join(place.top, ".git")):
        return CachedLog(fault="it is missing. If it is gone for good, run `git worktree prune`")
    try:
        return _working_log(known, store_lookup.in_worktree(Folder(os.path.join(place.top, folder.path_in_git))))
    except (in_progress.Gone, FileNotFoundError):  # its branch is from before the project, or its checkout is sparse
        return CachedLog()
    except OSError as error:
        return CachedLog(fault=f"its log cannot be read: {error.strerror}")


def _working_log(known: Cache, store: LogStore, is_projected: bool = False) -> CachedLog:
    """Return what a worktree's log holds, with its pending events and its archives."""
    folder = store.folder
    archives = folder.archives()
    key = f"worktree {folder.log!a}"
    stamp = f"{store.stamp()}, {system.stamp(archives)}"
    if version := known.version(key, stamp):
        return version
    live = known.read(store.read().data, is_sound=is_projected)
    return known.keep(key, line_cache.together([live, *map(known.read, map(system.contents, archives))]), stamp)


def _write_union(known: Cache, scratch: Folder, here: LineSet, added: LineSet) -> None:
    wanted = here | added
    written = known.version("union", system.stamp([scratch.log])) if os.path.exists(scratch.log) else None
    if written and written.lines == wanted:
        return
    new = known.lines(wanted & ~written.lines) if written and not written.lines & ~wanted else []
    if new and _can_follow(known, new):
        with open(scratch.log, "ab") as file:
            file.writelines(line.text + b"\n" for line in new)
    else:
        new = known.lines(wanted)
        by_id: dict[str, bytes] = {}
        for line in new:
            if line.id not in by_id or here >> line.number & 1:  # of two lines with one id, this worktree's stands
                by_id[line.id] = line.text
        system.replace(scratch.log, known.start.text, b"\n".join([*by_id.values(), b""]), durable=False)
    known.keep("union", CachedLog(wanted), system.stamp([scratch.log]))
    known.keep_answer("union ends at", f"{new[-1].lamport} {new[-1].instant}")


def _can_follow(known: Cache, new: list[Line]) -> bool:
    end = tuple(map(float, (known.answer("union ends at") or "inf").split()))
    return (new[0].lamport, new[0].instant) > end and not any(map(known.has_twin, new))
