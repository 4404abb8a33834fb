"""Fetching the target branch with the state, so that a claim knows which code has landed."""

from anvil_merge.git.target import Target
from anvil_merge.queries.landing import Landing, target_of
from anvil_merge.state.statuses import OPEN_IN_SQL
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import BRANCH
from anvil_merge.sync.branch_peer import BranchPeer
from anvil_merge.sync.peer import Pulled
from anvil_merge.sync.remote import Remote

_DEEPENINGS = (32, 128, 512, 2048, 8192, 2**31 - 1)


class TargetBranch:
    """The target, as one sync fetches it. If the state has a repository of its own, this does nothing."""

    def __init__(self, store: SharedStore, remote: Remote) -> None:
        self.store, self.remote = store, remote
        self.target = Target()
        with store.reporter.reporting_errors():  # a bad setting must not stop the sync that brings its correction
            self.target = target_of(store)
        # A clone with none of the branch may not want all of it, so that waits until a task needs it.
        remote.target = self.target if self.target.tips else None

    def pull_with(self, state: BranchPeer) -> Pulled:
        """Pull the state, which brings the target too, and then fetch any more of that which is needed."""
        pulled = state.pull()
        self._fetch_what_landing_needs()
        return pulled

    def _fetch_what_landing_needs(self) -> None:
        """In a shallow, partial or single-branch clone, fetch until it can tell which dependencies have landed."""
        repo = self.store.repo
        if self.target.remote != self.remote.name or (self.target.tips and not (repo.is_shallow or repo.is_partial)):
            return
        with self.store.reporter.reporting_errors():
            if not self.target.tips and not self.store.query(self._can_tell):
                self._fetch_first()
            for depth in _DEEPENINGS if self.target.tips else ():
                if self.store.query(self._can_tell) or not repo.is_shallow:
                    return
                self.remote.fetch_target(self.target, f"--deepen={depth}")

    def _fetch_first(self) -> None:
        if not self.target.branch:
            name = self.remote.default_branch()
            self.store.database.set(Fact.DEFAULT_BRANCH, "" if name == BRANCH else name)
            self.target = target_of(self.store)
        if self.target.branch:
            self.remote.fetch_target(self.target)
            self.target = target_of(self.store)

    def _can_tell(self, view: Projection) -> bool:
        waiting = view.select(view.state.tasks, f"{OPEN_IN_SQL} AND dependencies != '[]'")
        return all(found.is_sure for found in Landing(self.store, view, may_fetch=True).dependencies(waiting).values())
