"""Moving the state to another repository, or to another kind of ref. Use it under the sync lock.

Two homes never confirm claims at once, wherever a move is cut short, and running it again completes it:

1. Everything is published at the new home, with claims paused.
2. A signpost replaces the state at the old one, and other clones follow it. Of two moves at once, one gets there first.
3. Claims resume, unless the new home may lack one that was confirmed. Then that is left to a person.
"""

from contextlib import suppress
from typing import NamedTuple

from anvil_merge.errors import Code, Refusal
from anvil_merge.log.log import Log, without
from anvil_merge.storage import claim_pause, purge_record, state_branch
from anvil_merge.storage import project_home as homes
from anvil_merge.storage.clone_database import CloneDatabase, Fact
from anvil_merge.storage.home_route import Route
from anvil_merge.storage.project_home import Home
from anvil_merge.storage.state_branch import HEADER, OUR_REF, THIS_CLONE, Version
from anvil_merge.sync import incoming_events, local_catch_up, settings_merge
from anvil_merge.sync.branch_peer import BranchPeer
from anvil_merge.sync.pacing import PATIENCE_SECONDS, Retries
from anvil_merge.sync.remote import NoRoute, Remote, Unreachable

_GIVE_UP_THE_CLAIM = "Release it, or let a sync confirm it, and run this again."
_WITHOUT_A_SIGNPOST = "To go on without it, have each teammate run this too, and then run `anvil-merge sync --resume`."


class Overtaken(Refusal):
    """Another clone moved the state elsewhere first."""

    def __init__(self, home: Home) -> None:
        super().__init__(
            f"someone else has moved the state to {home.repository} meanwhile, so your copy confirms no claim. "
            f"Follow them with `anvil-merge share --remote NAME --{'' if home.hidden else 'no-'}hidden`."
        )


class PurgedMeanwhile(Refusal):
    """The old home was purged after this clone last saw it."""

    code = Code.SECRET

    def __init__(self) -> None:
        super().__init__(
            "the state has moved, but its old home was purged meanwhile, so the new one still has the secret. Run "
            "`anvil-merge purge` in a clone that has followed that purge, and then `anvil-merge sync --resume`."
        )


class BranchGone(Refusal):
    """The old home has no state, so nothing shows what it confirmed last."""

    is_final = True

    def __init__(self) -> None:
        super().__init__("its state was deleted, perhaps with claims that the new home lacks.")


class OldHome(NamedTuple):
    """A home that this clone has left, and has yet to close."""

    home: Home
    remote: str
    last_seen: Version
    successor: Home  # as this clone declared it
    is_reported: bool = False  # the user has been told that it cannot be closed

    @classmethod
    def recorded_in(cls, database: CloneDatabase) -> "OldHome | None":
        if not (stored := database.get(Fact.OLD_HOME)):
            return None
        home, remote, last_seen, successor, is_reported = stored
        return cls(Home(*home), remote, Version.from_json(last_seen), Home(*successor), is_reported)

    def record_in(self, database: CloneDatabase) -> None:
        fields = self.home, self.remote, self.last_seen._asdict(), self.successor, self.is_reported
        database.set(Fact.OLD_HOME, fields)


def move(branch: BranchPeer, name: str | None, hidden: bool | None) -> int:
    """Move the state to a remote or a kind of ref, unless it is there. Return the number of events that were sent.

    With neither, a clone that has shared with itself alone moves to its remote, if it has one by now.
    """
    store, old, remotes = branch.store, branch.remote, branch.remote.remotes
    old.was_named = name is not None
    name = name or (remotes.default() if old.name == THIS_CLONE else None)
    if name is None and hidden is None:
        return 0
    may_be_behind = bool(store.head) and old.name != THIS_CLONE
    if _destination(old, name, hidden) != old.route or _left_behind(branch):
        local_catch_up.catch_up(store)
        with suppress(Refusal):  # the old home may be gone, and someone else may have made this very move
            Retries(store).despite_failures(branch.pull)
            may_be_behind = False
    if (route := _destination(old, name, hidden)) == old.route:
        _finish(branch)
        _close_other_homes(branch)
        return 0
    new = Remote(remotes, route, old.attended)
    new.was_named = old.was_named
    try:
        _finish(branch)  # an earlier move, whose old home would otherwise be forgotten
    except Overtaken:
        if not _holds_other_home(branch, new):  # the loser may only follow
            raise
    if hidden is None and (named := new.look()[1]):  # the team may be there already
        if _is_at(named, route):
            new.redirect(route._replace(home=route.home._replace(hidden=named.hidden)))
        elif not new.was_named:
            raise NoRoute(named)
    leaves_this_clone = old.name == THIS_CLONE != new.name
    must_close = bool(old.home.project or store.head) and not leaves_this_clone
    sent = _publish_at(branch, new, must_close, may_be_behind)
    branch.remote = new
    if leaves_this_clone:  # its branch would fall behind, and fail a `push --all`
        store.repo.run("update-ref", "-d", old.home.ref)
    new.remember_in(store.database)
    store.database.forget(Fact.REFUSED_PUSH)
    _finish(branch)
    return sent


def resume_claims(branch: BranchPeer) -> None:
    """Make the next push end a pause on claims, as a person has asked. This takes the sync lock itself."""
    with branch.store.syncing(PATIENCE_SECONDS):
        _end_own_move(branch)
    branch.resumes_claims = True


def _end_own_move(branch: BranchPeer) -> None:
    """Let a person end this clone's move, if they have been told that its old home cannot be closed, or else refuse."""
    store = branch.store
    if not OldHome.recorded_in(store.database):
        return
    Retries(store).despite_failures(branch.remote.fetch)  # which finds a new home that a killed move never recorded
    if (old := _left_behind(branch)) and not old.is_reported:
        raise Refusal(
            "this clone's move of the state is not finished, so its old home may still confirm claims. "
            f"Run `anvil-merge share --remote {branch.remote.name}`, which finishes it or says how to go on.",
            Code.REWOUND,
        )
    store.database.forget(Fact.OLD_HOME)


def _holds_other_home(branch: BranchPeer, remote: Remote) -> bool:
    """Tell whether a repository holds the state, and is not the home that this clone uses."""
    named = remote.look()[1]
    _reset_our_ref(branch)
    return bool(named and _is_at(named, remote.route) and named.location != branch.remote.home.location)


def _is_at(named: Home, route: Route) -> bool:
    """Tell whether the state that a repository names is in that very repository."""
    return not named.is_signpost and route.address.leads_to(named)


def _left_behind(branch: BranchPeer) -> OldHome | None:
    old = OldHome.recorded_in(branch.store.database)
    return old if old and old.home.moves < branch.remote.home.moves else None


def _destination(old: Remote, name: str | None, hidden: bool | None) -> Route:
    home = old.home if hidden is None else old.home._replace(hidden=hidden)
    return old.remotes.named(name, home) if name else old.remotes.to(home, old.name, old.route.address.digest)


def _publish_at(branch: BranchPeer, new: Remote, must_close: bool, may_be_behind: bool) -> int:
    """Send everything to a new home. If it refuses, the clone stays with the old one."""
    store, before, (tip, named) = branch.store, branch.store.published, new.look()
    try:
        if named and new.home.is_other_project(named):
            raise Refusal(f"{new.name} holds the state of another project. A repository can share one project.")
        team_is_there = bool(tip and named and _is_later_home(named, branch.remote.home, new))
        moves = max(new.home.moves, named.moves if named else 0) + 1
        new.redirect(new.route._replace(home=new.home._replace(moves=moves)))
        if must_close:
            OldHome(branch.remote.home, branch.remote.name, before, new.home).record_in(store.database)
        there = BranchPeer(store, new)
        there.gate = branch.gate
        pauses = must_close and not team_is_there
        if pauses or (named and named.paused):
            claim_pause.refuse_unconfirmed_claim(store, _GIVE_UP_THE_CLAIM)
        if pauses:
            claim_pause.begin_for_move(store.database, new.home, may_be_behind)
        with claim_pause.restoring(store.database, pauses):
            there.start_over(tip)
            if team_is_there:  # so their settings stand, but for what this clone has yet to publish
                settings_merge.take_in(store, store.published, before)
            (pushed := there.push()).require()
    except BaseException:
        branch.set_published(before)
        _reset_our_ref(branch)
        raise
    return len(pushed.events)


def _is_later_home(named: Home, ours: Home, new: Remote) -> bool:
    """Tell the state that someone has moved to a remote from a mirror there, which may be stale."""
    is_later = named.moves > ours.moves or (named.moves == ours.moves and named.location != ours.location)
    return is_later and _is_at(named, new.route)


def _finish(branch: BranchPeer) -> None:
    """Close the home that this clone has left, if that is still to do, and then end the pause that the move began."""
    store, database = branch.store, branch.store.database
    if not (old := _left_behind(branch)):
        return
    if not (route := branch.remote.remotes.to(old.home, old.remote)).url:
        store.reporter.say(f"no remote leads to the old home, so it is not marked as moved. {_WITHOUT_A_SIGNPOST}")
        return database.forget(Fact.OLD_HOME)
    old._replace(is_reported=False).record_in(database)  # this attempt may show that another move has won
    if obstacle := _try_to_close(branch, route, old):
        store.reporter.say(
            "the old home could not be marked as moved. Run this command again if it comes back. "
            f"{_WITHOUT_A_SIGNPOST} The reason: {obstacle}"
        )
        return old._replace(is_reported=True).record_in(database)
    _end_pause(branch)
    database.forget(Fact.OLD_HOME)


def _end_pause(branch: BranchPeer) -> None:
    """Resume claims, if the move is the only reason for their pause."""

    def resume() -> None:
        branch.pull()
        branch.resumes_claims = claim_pause.is_for_move(branch.store.database, branch.remote.home)
        if branch.resumes_claims:
            branch.push().require()

    try:
        Retries(branch.store).until_first(resume)
    except Refusal as problem:
        raise _unfinished("claims are still paused", problem) from None
    finally:
        branch.resumes_claims = False


def _close_other_homes(branch: BranchPeer) -> None:
    """Leave a signpost on each ref that still takes itself for the project's home, as after another clone's move."""
    remotes, here = branch.remote.remotes, branch.remote.route
    for name in remotes.names if here.home.moves else ():
        for hidden in (False, True):
            route = remotes.named(name, Home(hidden=hidden))
            if (route.address, hidden) == (here.address, here.home.hidden):
                continue
            named = None
            with suppress(Refusal):  # a remote that is out of reach may never have had the state
                named = homes.named_by(remotes.repo, Remote(remotes, route).look()[0])
            if not (named and named.project == here.home.project and route.address.leads_to(named)):
                continue
            if named.paused and named.moves >= here.home.moves:  # the copy of a move that lost, which confirms nothing
                continue
            if obstacle := _try_to_close(branch, route, None):
                branch.store.reporter.say(f"an old home on {name} could not be marked as moved: {obstacle}")
    _reset_our_ref(branch)


def _try_to_close(branch: BranchPeer, route: Route, left: OldHome | None) -> Refusal | None:
    """Leave a signpost at an old home. If that is gone or takes no push, return why. Raise any other failure."""
    try:
        _leave_signpost(branch, Remote(branch.remote.remotes, route, branch.remote.attended), left)
    except Refusal as problem:
        if not (problem.is_final or problem.code == Code.REJECTED):
            how = "its old home may still confirm claims (if that is gone for good, remove its remote)"
            raise _unfinished(how, problem) from None
        return problem
    finally:
        _reset_our_ref(branch)
    return None


def _unfinished(how: str, problem: Refusal) -> Refusal:
    if isinstance(problem, Overtaken | PurgedMeanwhile):
        return problem
    return Refusal(f"the state has moved, but {how}. Run this command again. The reason: {problem}", problem.code)


def _leave_signpost(branch: BranchPeer, old: Remote, left: OldHome | None) -> None:
    """Replace the state at an old home by a note of the new one. Keep whatever reached it meanwhile.

    `left` is this clone's record of it, if the move began here.
    """
    store, repo, home = branch.store, branch.store.repo, branch.remote.home
    missed_a_purge = False

    def attempt() -> None:
        nonlocal missed_a_purge
        tip, latest = old.look()
        named = homes.named_by(repo, tip)
        for other in filter(None, (latest, named)):
            _refuse_if_overtaken(branch, other, left)
        if not tip and left and left.last_seen.commit and claim_pause.is_on(store.database):
            claim_pause.leave_to_a_person(store.database)
            raise BranchGone
        if not tip or (named and (named.is_signpost or named.moves >= home.moves)):
            return  # it is gone or closed, or is the same repository under its old name
        version = state_branch.read_version(repo, tip)
        if missed_a_purge := bool(purge_record.ahead(store, version)):
            claim_pause.leave_to_a_person(store.database)
        else:
            _bring_late_changes(branch, version, left.last_seen if left else version)
        files = {HEADER: home._replace(path=store.folder.prefix, is_signpost=True, paused=False).text}
        signpost = state_branch.write_version(repo, Version(tip, foreign=version.foreign), Version(), b"", files)
        old.push(branch.commit(signpost, tip, "The state has moved").commit, tip).require()

    Retries(store).until_first(attempt)
    if missed_a_purge:
        raise PurgedMeanwhile


def _refuse_if_overtaken(branch: BranchPeer, other: Home, left: OldHome | None) -> None:
    """Refuse if a home that an old one names has won against ours.

    The counts of moves cannot decide that alone, as a move that is begun twice counts twice.
    """
    home = branch.remote.home
    if other.location == home.location:
        return
    if other.moves >= home.moves:
        raise Overtaken(other)
    if left and other.moves > left.home.moves and other.location != left.successor.location:
        if home.moves == left.successor.moves:
            raise Overtaken(other)
        claim_pause.leave_to_a_person(branch.store.database)  # someone has moved the state since, perhaps the winner


def _bring_late_changes(branch: BranchPeer, old: Version, last_seen: Version) -> None:
    """Publish at the new home what the old one has gained. A claim that was confirmed there must arrive first."""
    store = branch.store
    theirs = Log() if purge_record.is_undone(store, old) else branch.read_log(old, store.published)
    late = without(theirs.lines_not_in(store.recorded()), store.dropped)
    if not late and old.other_files == last_seen.other_files:
        return
    claim_pause.refuse_unconfirmed_claim(store, _GIVE_UP_THE_CLAIM, confirmed={event.id for event in theirs.events})
    incoming_events.absorb(store, late)
    settings_merge.take_in(store, old, last_seen)
    branch.pull()
    with claim_pause.restoring(store.database, claim_pause.is_on(store.database)):
        if problem := branch.push().problem:
            raise Unreachable(str(problem))


def _reset_our_ref(branch: BranchPeer) -> None:
    """Point our ref at what is published again, after a look at another repository."""
    head = branch.store.head
    branch.store.repo.run("update-ref", *([OUR_REF, head] if head else ["-d", OUR_REF]))
