"""The log as commits hold it. Each commit's tree and each blob is read once in the life of the cache."""

import os
from collections.abc import Collection, Iterator

from anvil_merge.errors import Refusal
from anvil_merge.git import history
from anvil_merge.git.repo import OFFLINE, Repo
from anvil_merge.log.paths import LOG
from anvil_merge.storage.elsewhere.line_cache import Cache, CachedLog, together
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.reporter import Progress

UNFETCHED = CachedLog(fault="this partial clone has not fetched its log")
_MANY_BLOBS = 8  # from here on, a progress bar and several readers are worth starting
_MOST_READERS = 4


class Commits:
    def __init__(self, repo: Repo, folder: Folder, cache: Cache, progress: Progress | None = None) -> None:
        assert folder.worktree
        self.repo, self.cache, self.progress = repo, cache, progress
        self.path = folder.path_in_git
        # A fetch into a partial clone adds a pack. Until one does, what was missing is still missing.
        packs = os.path.join(folder.worktree.common_dir, "objects", "pack")
        self._fetched = str(os.stat(packs).st_mtime_ns) if os.path.isdir(packs) else "never"

    def with_log(self, commits: Collection[str]) -> set[str]:
        """Return those of some commits that hold the project, or may."""
        return {commit for commit, blobs in self._blobs_of(commits).items() if blobs != []}

    def last_with_log(self) -> set[str]:
        """Return the commits after which a branch deleted the log. They show what it had reverted until then."""
        options = ("--format=%P", "--no-show-signature", "--diff-filter=D", "--no-patch", "--branches", "--remotes")
        log = f":(top,literal){self.path}/{LOG}"
        return set(self.repo.run("log", *options, "--", log, env=OFFLINE, check=False).decode().split())

    def versions(self, commits: Collection[str]) -> dict[str, CachedLog]:
        """Return what each commit's live log and archives hold."""
        blobs_of = self._blobs_of(commits)
        by_blob = self._read_blobs({blob for blobs in blobs_of.values() for blob in blobs or ()})
        return {
            commit: UNFETCHED if blobs is None else together(by_blob[blob] for blob in blobs)
            for commit, blobs in blobs_of.items()
        }

    def _blobs_of(self, commits: Collection[str]) -> dict[str, list[str] | None]:
        """Return the ids of each commit's logs, or None where its trees were never fetched."""
        found: dict[str, list[str] | None] = {}
        for commit in commits:
            if (answer := self.cache.answer(f"logs {commit}")) is not None:
                found[commit] = answer.split()
            elif self.cache.version(f"unfetched {commit}", self._fetched):
                found[commit] = None
            else:
                found[commit] = self._list_blobs(commit)
        return found

    def _list_blobs(self, commit: str) -> list[str] | None:
        try:
            blobs = list(history.log_blobs(self.repo, commit, [self.path], fetch=False).values())
        except Refusal:
            self.cache.keep(f"unfetched {commit}", UNFETCHED, self._fetched)
            return None
        self.cache.keep_answer(f"logs {commit}", " ".join(blobs))
        return blobs

    def _read_blobs(self, blobs: set[str]) -> dict[str, CachedLog]:
        found = {}
        for blob in blobs:
            if known := self.cache.version(f"blob {blob}") or self.cache.version(f"unfetched {blob}", self._fetched):
                found[blob] = known
        new = sorted(blobs - found.keys())
        for done, (blob, data) in enumerate(zip(new, self._contents(new), strict=True), 1):
            if data is None:
                found[blob] = self.cache.keep(f"unfetched {blob}", UNFETCHED, self._fetched)
            else:
                found[blob] = self.cache.keep(f"blob {blob}", self.cache.read(data))
            if self.progress and len(new) >= _MANY_BLOBS:
                self.progress("reading the other branches", done / len(new))
        return found

    def _contents(self, blobs: list[str]) -> Iterator[bytes | None]:
        """Nearly all of a first call is git inflating blobs, so several git processes take turns."""
        is_long = bool(self.cache.start.size)
        if len(blobs) < (2 if is_long else _MANY_BLOBS):
            yield from map(self.repo.blob, blobs)
            return
        from concurrent.futures import ThreadPoolExecutor  # slow to import, and seldom needed

        readers = [Repo(self.repo.top) for _ in range(_MOST_READERS)]
        with ThreadPoolExecutor(len(readers)) as pool:
            ahead = []
            for turn, blob in enumerate(blobs):
                ahead.append(pool.submit(readers[turn % len(readers)].blob, blob))
                if len(ahead) == len(readers):  # no further ahead, as each may be large
                    yield ahead.pop(0).result()
            yield from (reading.result() for reading in ahead)
