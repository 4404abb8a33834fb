"""Moving the state to another repository, or to another kind of ref. Use it under the sync lock.

Everything is published at the new home first. Then a signpost replaces the state at the old one, so that no claim is
confirmed there any more, and other clones follow. Running the same move again completes one that was cut short.
"""

from contextlib import suppress

from anvil_merge.errors import Code, Refusal
from anvil_merge.log.log import without
from anvil_merge.storage import claim_pause, state_branch
from anvil_merge.storage import project_home as homes
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.home_route import Route
from anvil_merge.storage.state_branch import HEADER, OUR_REF, PURGES, THIS_CLONE, Version
from anvil_merge.sync import incoming_events, local_catch_up
from anvil_merge.sync.branch_peer import BranchPeer
from anvil_merge.sync.pacing import Retries
from anvil_merge.sync.peer import Pushed, PushOutcome
from anvil_merge.sync.remote import NoRoute, Remote, Unreachable


def move(branch: BranchPeer, name: str | None, hidden: bool | None) -> int:
    """Move the state to a remote or a kind of ref, unless it is there. Return the number of events that were sent.

    With neither, a clone that has shared with itself alone moves to its remote, if it has one by now.
    """
    old, remotes = branch.remote, branch.remote.remotes
    old.was_named = name is not None
    name = name or (remotes.default() if old.name == THIS_CLONE else None)
    if name is None and hidden is None:
        return 0
    may_be_behind = bool(branch.store.head) and old.name != THIS_CLONE
    if _destination(old, name, hidden) != old.route:
        local_catch_up.catch_up(branch.store)
        with suppress(Refusal):  # the old home may be gone, and someone else may have made this very move
            branch.pull()
            may_be_behind = False
    if (route := _destination(old, name, hidden)) == old.route:
        _close_earlier_homes(branch)
        return 0
    new = Remote(remotes, route, old.attended)
    new.was_named = old.was_named
    if hidden is None and (named := new.look()[1]):  # the team may be there already
        if route.address.leads_to(named) and not named.is_signpost:
            new.redirect(route._replace(home=route.home._replace(hidden=named.hidden)))
        elif not new.was_named:
            raise NoRoute(named)
    was_published, sent = old.home.project or branch.store.head, _publish_at(branch, new, may_be_behind)
    branch.remote = new
    if leaves_this_clone := old.name == THIS_CLONE != new.name:  # its branch would fall behind, and fail a `push --all`
        branch.store.repo.run("update-ref", "-d", old.home.ref)
    new.remember_in(branch.store.database)
    branch.store.database.forget(Fact.REFUSED_PUSH)
    if was_published and not leaves_this_clone:
        _close(branch, old.route)
    return sent


def _destination(old: Remote, name: str | None, hidden: bool | None) -> Route:
    home = old.home if hidden is None else old.home._replace(hidden=hidden)
    return old.remotes.named(name, home) if name else old.remotes.to(home, old.name, old.route.address.digest)


def _publish_at(branch: BranchPeer, new: Remote, may_be_behind: bool) -> int:
    """Send everything to a new home. If it refuses, the clone stays with the old one."""
    before, (tip, named) = branch.store.published, new.look()
    try:
        if named and new.home.is_other_project(named):
            raise Refusal(f"{new.name} holds the state of another project. A repository can share one project.")
        moves = max(new.home.moves, named.moves if named else 0) + 1
        new.redirect(new.route._replace(home=new.home._replace(moves=moves)))
        there = BranchPeer(branch.store, new)
        there.gate = branch.gate
        is_there = bool(tip and named and not named.is_signpost and named.moves >= moves - 1)
        if may_be_behind and not is_there:
            claim_pause.refuse_unconfirmed_claim(branch.store, "Release it, and run this again.")
        with claim_pause.restoring(branch.store.database, may_be_behind and not is_there):
            there.start_over(tip)
            if problem := (pushed := there.push()).problem:
                raise problem
    except Refusal:
        branch.set_published(before)
        _reset_our_ref(branch)
        raise
    return len(pushed.events)


def _close_earlier_homes(branch: BranchPeer) -> None:
    """Leave a signpost on each ref that still takes itself for the project's home."""
    remotes, here = branch.remote.remotes, branch.remote.route
    for name in remotes.names if here.home.moves else ():
        for hidden in (False, True):
            route = remotes.named(name, homes.Home(hidden=hidden))
            if (route.address, hidden) == (here.address, here.home.hidden):
                continue
            named = None
            with suppress(Refusal):  # a remote that is out of reach may never have had the state
                named = homes.named_by(remotes.repo, Remote(remotes, route).look()[0])
            if named and named.project == here.home.project and route.address.leads_to(named):
                _close(branch, route)
    _reset_our_ref(branch)


def _close(branch: BranchPeer, route: Route) -> None:
    """Leave a signpost at an old home, or refuse. Only one that is gone or takes no push may stay unmarked."""
    try:
        _leave_signpost(branch, Remote(branch.remote.remotes, route, branch.remote.attended))
    except Refusal as problem:
        if not (problem.is_final or problem.code == Code.REJECTED):
            unfinished = "the state has moved, but its old home may still confirm claims. Run this command again"
            raise Refusal(f"{unfinished}. The reason: {problem}", problem.code) from None
        branch.store.reporter.say(
            "the old home could not be marked as moved. Run this command again if it comes back, and until then have "
            f"each teammate run it too. The reason: {problem}"
        )
    finally:
        _reset_our_ref(branch)


def _leave_signpost(branch: BranchPeer, old: Remote) -> None:
    """Replace the state at an old home by a note of the new one. Keep whatever reached it meanwhile."""
    store, repo, home = branch.store, branch.store.repo, branch.remote.home
    retries = Retries(store)

    def attempt() -> Pushed | None:
        tip, _ = old.look()
        if not tip or ((named := homes.named_by(repo, tip)) and (named.is_signpost or named.moves >= home.moves)):
            return Pushed()  # it is gone or closed, or is the same repository under its old name
        version = state_branch.read_version(repo, tip)
        _bring_late_events(branch, version)
        files = {HEADER: home._replace(path=store.folder.prefix, is_signpost=True).text}
        signpost = state_branch.write_version(repo, Version(tip, foreign=version.foreign), Version(), b"", files)
        pushed = old.push(branch.commit(signpost, tip, "The state has moved").commit, tip)
        if not pushed.problem:
            return pushed
        if pushed.outcome is PushOutcome.REFUSED:
            raise pushed.problem
        if pushed.outcome is PushOutcome.INTERRUPTED:
            retries.after_failure(pushed.problem)
        return None

    retries.until_first(attempt)


def _bring_late_events(branch: BranchPeer, old: Version) -> None:
    """Publish at the new home what the old one has gained. A claim that was confirmed there must arrive first."""
    store = branch.store
    if old.other_files.get(PURGES) == store.published.other_files.get(PURGES):  # or it has what was purged
        late = branch.read_log(old, store.published).lines_not_in(store.read())
        incoming_events.absorb(store, without(late, store.dropped))
    if store.unpublished():
        branch.pull()
        with claim_pause.restoring(store.database, claim_pause.is_on(store.database)):
            if problem := branch.push().problem:
                raise Unreachable(str(problem))


def _reset_our_ref(branch: BranchPeer) -> None:
    """Point our ref at what is published again, after a look at another repository."""
    head = branch.store.head
    branch.store.repo.run("update-ref", *([OUR_REF, head] if head else ["-d", OUR_REF]))
