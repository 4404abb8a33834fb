"""Short names, such as T001, for hash-suffixed ids. They belong to the clone, so T004 is one task in every worktree.

They outlast the projection in a file of their own, which only grows: one "alias id" pair a line.
"""

import json
import os
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from operator import itemgetter

from anvil_merge import system
from anvil_merge.errors import NoLocks, Refusal
from anvil_merge.log.paths import shown
from anvil_merge.storage.layout import LOCAL, Folder
from anvil_merge.storage.locks import Lock

_NAME = "aliases"
_UNSAVED = "unsaved"
_FEW = 8
_LONG_BYTES = 1 << 16
_AS_WRITTEN = re.compile(rb"(?:[!-~]++ [!-~]++\n)*+")


class _Names:
    """The pairs that have been read from an alias file, or are about to be added to it."""

    def __init__(self) -> None:
        self.by_id: dict[str, str] = {}
        self.used: set[str] = set()
        self.counts: Counter[str] = Counter()  # by kind: T, F or C
        self.mark = ""  # of the file, when all of it had been read

    def add(self, pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
        """Take each pair whose alias and id are both free, and return those."""
        added = []
        for alias, entity_id in pairs:
            if alias not in self.used and entity_id not in self.by_id:
                self.by_id[entity_id] = alias
                self.used.add(alias)
                self.counts[alias[0]] += 1
                added.append((alias, entity_id))
        return added

    def load(self, data: bytes) -> None:
        """Take the pairs in a file's text. One that is as we write it is taken whole, which is far quicker."""
        words = data.decode(errors="replace").split()
        aliases, ids = words[::2], words[1::2]
        if not self.by_id and _AS_WRITTEN.fullmatch(data):
            used, by_id = set(aliases), dict(zip(ids, aliases, strict=True))
            if len(used) == len(by_id) == len(ids):
                self.used, self.by_id, self.counts = used, by_id, Counter(map(itemgetter(0), aliases))
                return
        self.add(_pairs(data))

    def number(self, ids: Iterable[str], taken: set[str]) -> Iterator[tuple[str, str]]:
        """Offer each id that has no alias the next free number of its kind."""
        last = self.counts.copy()
        for entity_id in ids:
            kind = entity_id[0]
            while entity_id not in self.by_id:
                last[kind] += 1
                if (alias := f"{kind}{last[kind]:03d}") not in taken:
                    yield alias, entity_id


# A long-lived process reads only what was added to a file since. An entry is taken out while it is in use.
_read_so_far: dict[str, _Names] = {}


def path(folder: Folder) -> str:
    return os.path.join(folder.data, _NAME)


def assign(
    folder: Folder, ids: Iterable[str], taken: Iterable[str] = (), migrated: Mapping[str, str] = {}
) -> Mapping[str, str]:
    """Give each id that has no alias the next number of its kind. Return every alias by id.

    An id that a migration made keeps its old name, where that is free. No alias is one of the `taken` ids.
    Where the file cannot be written, the new aliases last only as long as the answer.
    """
    ids, taken = list(ids), set(taken)
    with _locked(folder) as writable:
        names = _read(folder)
        new = names.add(_of_worktrees(folder)) if not names.by_id else []
        old_names = {entity_id: old for old, entity_id in migrated.items() if old not in taken}
        new += names.add((old_names[entity_id], entity_id) for entity_id in ids if entity_id in old_names)
        new += names.add(names.number(ids, taken))
        if not writable:
            return names.by_id
        if new:
            _save(folder, new)
        names.mark = mark(folder)
        _read_so_far[path(folder)] = names
    return names.by_id


def assign_new(folder: Folder, ids: list[str]) -> Mapping[str, str]:
    """Do as `assign` does, but return at least these ids' aliases. For a few new ids, the file is only searched."""
    if len(ids) <= _FEW and path(folder) not in _read_so_far:
        with _locked(folder) as writable:
            if writable and system.size_of(path(folder)) > _LONG_BYTES:
                text, names = b"\n" + system.contents(path(folder)).removeprefix(BOM_UTF8), _Names()
                names.counts.update({kind: text.count(f"\n{kind}".encode()) for kind in {name[0] for name in ids}})
                new = names.add(names.number(ids, set()))
                if not any(word.encode() in text for pair in new for word in pair):
                    _save(folder, new)
                    return names.by_id
    return assign(folder, ids)


def mark(folder: Folder) -> str:
    """Describe the file as it is, for `still_hold`."""
    size = system.size_of(path(folder))
    return f"{size} {_tail(folder, size).hex()} {'saved' if system.is_writable(path(folder)) else _UNSAVED}"


def still_hold(folder: Folder, earlier: str) -> bool:
    """Tell whether the aliases that were given out at a mark are still the file's, as it has only grown since."""
    if earlier.endswith(_UNSAVED):
        return earlier == mark(folder)
    size, tail, _ = earlier.split(" ")
    return _tail(folder, int(size)).hex() == tail


def forget(folder: Folder) -> None:
    system.remove(path(folder))


def id_mapping(folder: Folder) -> dict[str, str]:
    """Return the new id of each id that a migration replaced."""
    try:
        return {str(old): str(new) for old, new in json.loads(system.contents(folder.id_mapping) or "{}").items()}
    except (ValueError, AttributeError):
        raise Refusal(f"{shown(folder.id_mapping)} is not a JSON object. Restore it from git, or delete it.") from None


@contextmanager
def _locked(folder: Folder) -> Iterator[bool]:
    """Keep other worktrees from numbering meanwhile. Yield whether the file can be written."""
    with ExitStack() as held:
        if writable := system.is_writable(path(folder)):
            folder.make_data()
            try:
                held.enter_context(folder.locks.hold(Lock.ALIASES))
            except NoLocks:
                writable = False
        yield writable


def _read(folder: Folder) -> _Names:
    names = _read_so_far.pop(path(folder), None)
    if names is None or not still_hold(folder, names.mark):
        names = _Names()
    with suppress(FileNotFoundError, PermissionError), open(path(folder), "rb") as file:
        file.seek(int(names.mark.partition(" ")[0] or 0))
        names.load(file.read())
    return names


def _save(folder: Folder, pairs: list[tuple[str, str]]) -> None:
    unended = _tail(folder, system.size_of(path(folder)), 1) not in (b"", b"\n")
    lines = "".join(f"{alias} {entity_id}\n" for alias, entity_id in pairs)
    with open(system.make_file(path(folder)), "ab", buffering=0) as file:
        system.append(file, (f"\n{lines}" if unended else lines).encode())


def _of_worktrees(folder: Folder) -> Iterator[tuple[str, str]]:
    """Yield the aliases that version 0.1 kept in each worktree. The main worktree's come first, and so win."""
    for worktree in folder.worktree.all() if folder.worktree else []:
        with suppress(OSError):
            yield from _pairs(system.contents(folder.in_worktree(worktree).file(LOCAL, _NAME)))


def _pairs(data: bytes) -> list[tuple[str, str]]:
    lines = (line.split() for line in data.decode("utf-8-sig", errors="replace").splitlines())
    return [(words[0], words[1]) for words in lines if len(words) == 2]


def _tail(folder: Folder, end: int, length: int = 64) -> bytes:
    with suppress(OSError):
        return system.read_range(path(folder), max(end - length, 0), min(end, length))
    return b""
