"""How this clone reaches the home of shared state.

The route is worked out from git's config each time, as a remote can be renamed and its name can pass to a fork.
"""

import hashlib
import os
import posixpath
import re
from collections.abc import Collection
from typing import NamedTuple

from anvil_merge.errors import Refusal
from anvil_merge.git.config import Config
from anvil_merge.git.repo import Repo
from anvil_merge.storage import state_branch
from anvil_merge.storage.clone_database import CloneDatabase, Fact
from anvil_merge.storage.project_home import Home, named_by, remembered
from anvil_merge.storage.state_branch import OUR_REF, THIS_CLONE

_ADDRESS = "address"  # the subject of Fact.REMOTE under which the digest of the remote's address is kept


class Address(NamedTuple):
    """Where a URL leads, without its scheme, user, password or port."""

    host: str = ""
    parts: tuple[str, ...] = ()

    @classmethod
    def of(cls, url: str, top: str) -> "Address":
        """Read any URL that git takes. A relative path starts at the top of the worktree."""
        found = re.fullmatch(r"(?s)(?:[\w+.-]+::)?[\w+.-]+://(?:[^/]*@)?([^/:]*)[^/]*([^?#]*).*", url)
        found = found or re.fullmatch(r"(?s)(?:[^/]*@)?([^/:]+):(.*)", url)  # as scp spells it
        host, path = found.groups() if found else ("", os.path.normpath(os.path.join(top, url)))
        parts = path.lower().rstrip("/").removesuffix(".git").split("/")
        return cls(
            host.lower(), tuple(part for part in parts if part not in ("", "~", "_git"))
        )  # Azure's https has _git

    @property
    def repository(self) -> str:
        return "/".join(self.parts[-2:])

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(tuple(self)).encode()).hexdigest()[:16]

    def leads_to(self, home: Home) -> bool:
        """Tell whether this is the home's repository. A path of one part, as in `host:app`, can match only the last."""
        return self.repository in (home.repository, posixpath.basename(home.repository))


def without_credentials(text: str) -> str:
    """Take the user and password out of each URL in git's words. A token may stand for either."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


class Route(NamedTuple):
    """The way from this clone to a home: one URL, for fetching and for pushing. With no URL there is no way."""

    home: Home
    name: str = ""  # of the remote
    url: str = ""
    address: Address = Address()

    @property
    def tracking_ref(self) -> str:
        return state_branch.tracking_ref(self.name, self.home.hidden)


class Remotes:
    """The clone's remotes, as git's config has them now."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.config = Config(repo)
        urls = (re.fullmatch(r"remote\.(.+)\.url", setting.key) for setting in self.config.settings)
        names = dict.fromkeys(url[1] for url in urls if url)
        self.names = sorted(names, key=lambda name: name != "origin")

    def setting(self, name: str, key: str) -> list[str]:
        """Return each value of one of a remote's settings."""
        return self.config.values(f"remote.{name}.{key}")

    def fetch_url(self, name: str) -> str:
        if name == THIS_CLONE:
            return self.repo.common_dir
        url = self.setting(name, "url")[0]
        return self.rewritten(url) or url

    def rewritten(self, url: str, rule: str = "insteadof") -> str:
        """Apply the longest `url.BASE.insteadOf` that fits a URL. Return "" if none does."""
        rules = (found for found in self.config.settings if re.fullmatch(rf"url\..+\.{rule}", found.key))
        fitting = [(found.value, found.key) for found in rules if url.startswith(found.value)]
        start, key = max(fitting, key=lambda pair: len(pair[0]), default=("", ""))
        return key and key.removeprefix("url.").removesuffix(f".{rule}") + url.removeprefix(start)

    def default(self) -> str:
        """Choose the remote that the state was fetched from, else origin, else the only one."""
        for name in self.names:
            if any(self.repo.commit(state_branch.tracking_ref(name, hidden)) for hidden in (False, True)):
                return name
        if len(self.names) > 1 and self.names[0] != "origin":
            raise Refusal(
                f"the remotes are {', '.join(self.names)}. Choose one with `anvil-merge share --remote NAME`."
            )
        return self.names[0] if self.names else THIS_CLONE

    def named(self, name: str, home: Home) -> Route:
        """Return the route through a remote. If that does not lead to the home, the home is what it fetches from."""
        if home.repository and name != THIS_CLONE and (route := self._through(name, home)).url:
            return route
        return self._through(name, home._replace(repository=self._address(self.fetch_url(name)).repository))

    def to(self, home: Home, name: str = "", digest: str = "", avoid: Collection[Address] = ()) -> Route:
        """Find the route to a home. Of several, prefer the address that was last used, and then the remote's name."""
        if name == THIS_CLONE and not avoid:
            return self._through(name, home)
        routes = [route for other in self.names if (route := self._through(other, home)).url]
        routes = [route for route in routes if route.address not in avoid]
        return max(
            routes, key=lambda route: (route.address.digest == digest, route.name == name), default=Route(home, name)
        )

    def _through(self, name: str, home: Home) -> Route:
        """Choose one of a remote's URLs. One for pushing comes first, as the other may be a lagging mirror."""
        fetch_url = self.fetch_url(name)
        if name == THIS_CLONE:
            return Route(home, name, fetch_url, self._address(fetch_url))
        urls, own = self.setting(name, "url"), self.setting(name, "pushurl")
        pushed_to = [self.rewritten(url) or url for url in own]
        pushed_to = pushed_to or [self.rewritten(url, "pushinsteadof") or self.rewritten(url) or url for url in urls]
        for url in [fetch_url] * (fetch_url in pushed_to) + [*pushed_to, fetch_url]:
            if (address := self._address(url)).leads_to(home):
                return Route(home, name, url, address)
        return Route(home, name)

    def _address(self, url: str) -> Address:
        return Address.of(url, self.repo.top)


def route_of(database: CloneDatabase, remotes: Remotes) -> Route:
    """Return a joined clone's route. If its database was lost, the last commit that it saw names the home."""
    name, repo = database.get(Fact.REMOTE) or "", remotes.repo
    if not name and not remotes.names and repo.commit(state_branch.tracking_ref(THIS_CLONE)):
        name = THIS_CLONE
    home = remembered(database) or named_by(repo, OUR_REF)
    if home and home.repository:
        route = remotes.to(home._replace(is_signpost=False), name, database.get(Fact.REMOTE, _ADDRESS) or "")
        # A URL that has never answered may have been mistyped.
        was_corrected = not route.url and name in remotes.names and not (home.project or repo.commit(OUR_REF))
        return remotes.named(name, home) if was_corrected else route
    if name not in (*remotes.names, THIS_CLONE):  # 0.2.0 knew only the name, so follow the commit that it last saw
        seen = repo.commit(OUR_REF)
        holders = [other for other in remotes.names if seen and repo.commit(state_branch.tracking_ref(other))]
        if len(holders) != 1:
            return Route(Home(), name)
        name = holders[0]
    return remotes.named(name, Home())


def remember(database: CloneDatabase, route: Route) -> None:
    """Record a route, if anything in it is new."""
    if not route.home.repository:
        return
    names = {"": route.name, _ADDRESS: route.address.digest} if route.url else {}
    if remembered(database) != route.home or not names.items() <= database.all(Fact.REMOTE).items():
        with database.transaction():
            database.set(Fact.HOME, route.home._asdict())
            for subject, value in names.items():
                database.set(Fact.REMOTE, value, subject)
