"""What the other end of a push already has.

Remote-tracking branches say so for free, but only of the place that they were fetched from. After `git remote set-url`
they describe another repository. So the first time that a push depends on them, the remote itself is asked, and the
clone notes which of them it did not confirm.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.git.target import refs
from anvil_merge.git.worktree_folders import INSTALLATION

_PATIENCE_SECONDS = 20.0


class Destination:
    """Where a push goes. git names it by a remote's name or by a URL, and gives the URL in any case."""

    def __init__(self, repo: Repo, name: str, url: str = "") -> None:
        self.repo = repo
        self.url = url or repo.ask("remote", "get-url", "--push", "--", name) or name

    @cached_property
    def tracked(self) -> dict[str, set[str]]:
        """The tips of each remote that is fetched from this URL."""
        return {name: set(branches.values()) for name, branches in self._branches.items()}

    @cached_property
    def _branches(self) -> dict[str, dict[str, str]]:
        names = [name for name, url in self._fetch_urls.items() if url.rstrip("/") == self.url.rstrip("/")]
        return {name: self._last_seen(name) for name in names}

    @cached_property
    def _fetch_urls(self) -> dict[str, str]:
        """By the name of each remote. One with no URL has an empty one."""
        rows = (line.partition("\t") for line in self.repo.ask("remote", "-v").splitlines())
        return {name: rest.partition(" (fetch)")[0] for name, _, rest in rows if not rest.endswith(" (push)")}

    def _last_seen(self, remote: str) -> dict[str, str]:
        """Return the commit that git last saw on each branch of a remote.

        refs/remotes/team/* also holds the branches of a remote that is called team/private.
        """
        folder = f"refs/remotes/{remote}/"
        nested = tuple(f"refs/remotes/{name}/" for name in self._fetch_urls if name.startswith(f"{remote}/"))
        tips = refs(self.repo, [folder])
        return {ref.removeprefix(folder): tip for ref, tip in tips.items() if not ref.startswith(nested)}

    def out_of_date(self, now: Mapping[str, str]) -> set[str]:
        """Return the tracked tips that the remote has lost, given the present commit of some of its branches."""
        return {tip for seen in self._branches.values() for name, tip in seen.items() if now.get(name, tip) != tip}

    def probably_has(self) -> set[str]:
        """Return commits that the remote had when this clone last heard from it."""
        tips: set[str] = set()
        for name, tracked in self.tracked.items():
            if tracked:
                tips |= tracked - self._unconfirmed(name, tracked)
        return tips

    @cached_property
    def advertised(self) -> set[str]:
        """Ask the remote. One that does not answer is taken to have nothing, so that more is scanned and not less."""
        with suppress(Refusal):
            listing = self.repo.run("ls-remote", "--", self.url, timeout=_PATIENCE_SECONDS)
            return {line.split()[0].decode() for line in listing.splitlines()}
        return set()

    def _unconfirmed(self, name: str, tracked: set[str]) -> set[str]:
        path, url = os.path.join(self.repo.common_dir, INSTALLATION, "remotes.json"), _digest(self.url)
        notes = {}
        with suppress(ValueError):
            notes = json.loads(system.contents(path))
        if notes.get(name, {}).get("url") != url:
            asked = "\n".join([*tracked, *(f"^{tip}" for tip in self.advertised)]).encode()
            beyond = self.repo.run("rev-list", "--ignore-missing", "--stdin", stdin=asked).decode().split()
            notes[name] = {"url": url, "unconfirmed": sorted(tracked.intersection(beyond))}
            with suppress(OSError):  # as in a clone that has the gate from the pre-commit framework alone
                system.replace(path, json.dumps(notes).encode(), durable=False)
        return set(notes[name]["unconfirmed"])


def _digest(url: str) -> str:
    """Hash a URL. A URL may hold a password."""
    return hashlib.sha256(os.fsencode(url)).hexdigest()
