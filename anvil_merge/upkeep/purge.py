"""Taking secrets out of what is published, and putting back the text of a false alarm. Both rewrite the branch."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from anvil_merge.errors import Code, Refusal
from anvil_merge.gates import push_gate
from anvil_merge.git.repo import Repo
from anvil_merge.log import carriers
from anvil_merge.log.event import Event, bulk
from anvil_merge.log.lines import join, split, text_of
from anvil_merge.log.log import Log
from anvil_merge.merge.reconcile import reconcile
from anvil_merge.secrets import log_purge, scanner
from anvil_merge.secrets.log_purge import SHORTEST, Edit, Rewrite
from anvil_merge.secrets.policy import Policy
from anvil_merge.secrets.scanner import Finding
from anvil_merge.state.snapshots import no_archives
from anvil_merge.storage import purge_record, state_branch
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.purge_record import Kind
from anvil_merge.storage.secret_policy import policy_of
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import BRANCH, PURGES, Version
from anvil_merge.storage.store import LogStore
from anvil_merge.sync import incoming_events
from anvil_merge.sync.branch_peer import BranchPeer, PurgeUndone
from anvil_merge.sync.loop import Sync
from anvil_merge.sync.pacing import PATIENCE_SECONDS, Retries
from anvil_merge.sync.peer import PushOutcome
from anvil_merge.sync.purge import copies, local_cleanup
from anvil_merge.sync.purge.copies import Spellings
from anvil_merge.upkeep import scan


class Purged(NamedTuple):
    findings: list[Finding]  # what the rules found
    events: list[Event]  # those that lose text, as they were
    replaced: bool  # the branch was replaced, or in a dry run would be
    left: list[str]  # the copies that only a person can deal with


class _Base(NamedTuple):
    """What a rewrite starts from."""

    version: Version  # the branch's tip
    log: Log
    was_undone: bool  # someone had pushed the history from before a purge again


def texts_in(data: bytes) -> list[str]:
    """Read a file of secrets, one on each line."""
    lines = [line.strip() for line in text_of(data).splitlines()]
    if not any(lines):
        raise Refusal("the text to purge is empty. Give the secret, or several with one on each line.")
    return [line for line in lines if line]


def purge(store: LogStore, texts: Collection[str], dry_run: bool, attended: bool = False) -> Purged:
    """Take out what the rules find, and some texts. A log that travels with the code is only searched."""
    if any(len(text) < SHORTEST for text in texts):
        raise Refusal(f"a text to purge needs {SHORTEST} characters or more, or it would match ordinary words.")
    if not isinstance(store, SharedStore):
        return _search_branches(store, texts)
    sync = Sync(store, attended)
    sync.pull_from_this_clone()
    with store.syncing(PATIENCE_SECONDS), bulk():
        purged, secrets = Retries(store).until_first(lambda: _purge_branch(sync.branch, texts, dry_run))
        if dry_run:
            return purged
        is_under_way = bool(store.database.get(Fact.PURGING))  # also if an earlier run was killed after its push
        if secrets and not purged.replaced:  # they may still be in this clone's own work
            local_cleanup.schedule(store, secrets)
            sync.branch.follow_purge(store.head)
        if not (secrets or is_under_way):
            return purged
        try:
            left = local_cleanup.finish(store, sync.branch.remote.route.tracking_ref)
        except Refusal as problem:
            raise Refusal(f"{BRANCH} is clean, but this clone is not yet: {problem}", problem.code) from None
    return purged._replace(replaced=is_under_way, left=left)


def restore(store: SharedStore, edit: Edit) -> list[Event]:
    """Give published events their text back, in an ordinary commit. Return those that change, as they were."""
    branch = Sync(store).branch

    def attempt() -> list[Event]:
        branch.pull()
        base = _Base(store.published, store.recorded(), was_undone=False)
        if not (rewrite := Rewrite(base.log).apply(edit)).edited:
            return []
        log = _checked(rewrite)
        branch.follow_purge(_publish(branch, base, log, Kind.RESTORE))
        return rewrite.edited

    with store.syncing(PATIENCE_SECONDS), bulk():
        return Retries(store).until_first(attempt)


def _purge_branch(branch: BranchPeer, texts: Collection[str], dry_run: bool) -> tuple[Purged, set[str]]:
    """Return what was purged with its secrets."""
    store, base = branch.store, _base(branch)
    policy = policy_of(store.folder)
    found = scanner.in_lines([(line.line, "") for line in base.log.lines], policy)
    past = list(_past_texts(store.repo, base))
    found += [finding for text in past for finding in scanner.in_line(text, policy)]
    secrets = {*texts, *(finding.secret for finding in found if len(finding.secret) >= SHORTEST)}
    spellings = Spellings(secrets)
    _check_other_files(store, base.version, spellings, policy)
    if not (secrets or found or base.was_undone):
        return Purged([], [], False, []), secrets
    rewrite = Rewrite(base.log)
    if secrets or found:
        rewrite.apply(log_purge.redacting(secrets, policy))
    log = _checked(rewrite)
    if stuck := [line.id for line in log.lines if any(log_purge.stands_in(text, line.line) for text in secrets)]:
        raise Refusal(f"nothing was purged, as that text is part of an id or a name in {stuck[0]}.")
    is_needed = bool(rewrite.edited or found) or base.was_undone or any(map(spellings.are_in, past))
    if is_needed and not dry_run:
        commit = _publish(branch, base, log, Kind.PURGE)
        local_cleanup.schedule(store, secrets, base.version.commit)
        branch.follow_purge(commit)
    return Purged(found, rewrite.edited, is_needed, []), secrets


def _base(branch: BranchPeer) -> _Base:
    store, tip = branch.store, branch.remote.fetch()
    try:
        branch.take_in(tip)
    except PurgeUndone:  # keep what was written on top of the old history
        version, ours = branch.read_version(tip, Version()), store.recorded()
        theirs = branch.read_log(version, Version())
        theirs = log_purge.in_present_form(theirs, ours, policy_of(store.folder))
        merged = incoming_events.merge_whole(theirs, ours, tip, BRANCH)
        return _Base(version, merged.applied_to(theirs), was_undone=True)
    return _Base(store.published, store.recorded(), was_undone=False)


def _past_texts(repo: Repo, base: _Base) -> Iterator[bytes]:
    """Yield each line that an earlier commit of the branch has, and its tip has not."""
    version, seen = base.version, set(split(base.log.data))
    present = {*(segment.blob for segment in version.segments), *version.other_files.values()}
    for blob, path in copies.objects_of(repo, version.commit).items() if version.commit else ():
        if path and blob not in present and path.partition("/")[0] not in version.foreign:
            lines = set(split(repo.blob(blob) or b"")) - seen
            seen |= lines
            yield from sorted(lines)


def _check_other_files(store: SharedStore, version: Version, spellings: Spellings, policy: Policy) -> None:
    """Refuse if a secret is in a file that is no log, as a marker would change its meaning."""
    for blob, path in copies.objects_of(store.repo, "--no-walk", version.commit).items() if version.commit else ():
        text = b"" if path.startswith("events-") else store.repo.blob(blob) or b""
        if spellings.are_in(text) or (path in version.other_files and scanner.in_text(text, policy)):
            raise Refusal(
                f"nothing was purged, as {path} on {BRANCH} holds a secret too. Take it out of that file and publish "
                "that: for config.yaml, with `anvil-merge config edit`. Then purge again."
            )


def _checked(rewrite: Rewrite) -> Log:
    """Return the new log, or refuse if it would differ by more than its text."""
    way_out = "Rotate the secret. If a rule finds it, run `anvil-merge allow FINGERPRINT` so that the rest can go."
    for event_id, cause in rewrite.bound.items():
        raise Refusal(f"{BRANCH} is as it was, because {event_id} is bound by {cause}. {way_out}", Code.SECRET)
    if not rewrite.edited:
        return Log(join(rewrite.lines))
    if name := rewrite.changed_outcome():
        raise Refusal(f"{BRANCH} is as it was, because the rewrite would change where {name} stands. {way_out}")
    lines = rewrite.lines
    return Log(join(reconcile(lines, no_archives, published={carriers.real_id(line) for line in lines}).lines))


def _publish(branch: BranchPeer, base: _Base, log: Log, kind: Kind) -> str:
    """Push a rewritten log, and return its commit, or raise Beaten. A purge's commit has no parent."""
    store, tip = branch.store, base.version.commit
    lines = [*purge_record.on_branch(store, base.version), *purge_record.followed(store), purge_record.new_line(kind)]
    record = {PURGES: purge_record.text(list(dict.fromkeys(lines)))}
    version = state_branch.write_version(store.repo, base.version, Version(), log.data, record)
    if kind is Kind.PURGE:
        commit = branch.commit(version, "", "Purge secrets").commit
    else:
        commit = branch.commit(version, tip, "Restore allowed text").commit
    pushed = branch.remote.push(commit, tip)
    if not pushed.problem:
        return commit
    if pushed.outcome is PushOutcome.REFUSED and kind is Kind.PURGE:
        raise Refusal(
            f"nothing was purged: {str(pushed.problem).rstrip('.')}. A purge replaces the branch, so the host must "
            f"let you force-push to {branch.remote.home.ref}. Allow that for a moment, and purge again.",
            Code.REJECTED,
        )
    if pushed.outcome is not PushOutcome.BEATEN:
        raise Refusal(f"{pushed.problem} Run this command again: it finishes what it began.", pushed.problem.code)
    raise pushed.problem


def _search_branches(store: LogStore, texts: Collection[str]) -> Purged:
    """Name the commits and files that hold a secret. The code's history is the user's to rewrite."""
    repo, folder = Repo.require(store.folder.root), store.folder
    found = scan.scan_project(folder, policy_of(folder))
    if repo.commit("HEAD"):
        found += push_gate.check_commits(repo, ["--all"], ["HEAD"])
    spellings = Spellings({*texts, *(finding.secret for finding in found)})
    reachable = copies.reachable(repo)
    holders = copies.blobs_with(repo, spellings) & reachable.keys()
    left = copies.in_commits(repo, holders, reachable, spellings) + copies.in_worktrees(repo, spellings)
    return Purged(list({finding.fingerprint: finding for finding in found}.values()), [], False, left)
