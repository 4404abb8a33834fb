"""`verify --signed`: every event came in a commit that git trusts, and each device has one signer.

Anyone can write `agent-1` and Lena's device id into an event. Only Lena can sign the commit as the earlier ones were.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from anvil_merge.errors import Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.git.signatures import Signature, Verdict, signatures
from anvil_merge.log.actors import Device, device_of
from anvil_merge.log.event import Event
from anvil_merge.queries import event_origins
from anvil_merge.state.fields import loose
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore

_WHY_NOT = {
    Verdict.UNSIGNED: "is not signed",
    Verdict.UNTRUSTED: "is signed by a key that this clone does not trust",
    Verdict.EXPIRED: "has a signature or key that has expired",
    Verdict.REVOKED: "is signed by a revoked key",
    Verdict.BAD: "has a bad signature",
    Verdict.UNCHECKED: "has a signature that git cannot check. Set gpg.ssh.allowedSignersFile, or import the key",
}


class Unproven(NamedTuple):
    where: str
    message: str


class Brought(NamedTuple):
    event: Event
    device: Device
    commits: list[str]


def faults(store: LogStore, since: str | None = None) -> list[Unproven]:
    repo = Repo.require(store.folder.root)
    old_commits = _commits_up_to(repo, since) if since else set()
    events = event_origins.every_event(store)
    events += [event.carrier for event in events if event.carrier]
    commits_of = event_origins.of_lines(repo, store, [event.line for event in events])
    claims = {event.target_id: event for event in events if event.action == "claim.created"}
    old: list[Brought] = []
    new: list[Brought] = []
    for event in events:
        commits = commits_of.get(event.line, [])
        item = Brought(event, _speaks_for(event, claims), commits)
        if old_commits.isdisjoint(commits):
            new.append(item)
        else:
            old.append(item)
    # Checking a signature starts two processes. An old one matters only as it shows whose a device is.
    active = {item.device.id for item in new if item.device.id}
    old = [item for item in old if item.device.id in active]
    checked = signatures(repo, {commit for item in old + new for commit in item.commits})
    return [*_unproven(new, checked, isinstance(store, SharedStore)), *_second_signers(old, new, checked)]


def _commits_up_to(repo: Repo, since: str) -> set[str]:
    if not (start := repo.commit(since)):
        raise Refusal(f"{since} names no commit here. In a shallow clone, fetch more history first.")
    return set(repo.run("rev-list", start, "--").decode().split())


def _unproven(new: list[Brought], checked: dict[str, Signature], shared: bool) -> Iterator[Unproven]:
    """Report each commit once, as one may bring thousands of events."""
    by_commit: dict[str, list[Event]] = defaultdict(list)
    for item in new:
        if not _signers(item, checked):
            by_commit[item.commits[0] if item.commits else ""].append(item.event)
    for commit, (first, *others) in by_commit.items():
        what = f"{first.action} by {first.actor}"
        if others:
            what += f", and {len(others):,} more,"
        if commit:
            yield Unproven(first.id, f"{what} came in commit {commit[:12]}, which {_WHY_NOT[checked[commit].verdict]}.")
        else:
            remedy = "Run `anvil-merge sync`" if shared else "Commit the log"
            yield Unproven(first.id, f"{what} came in no commit yet, so nobody has signed for it. {remedy}.")


def _second_signers(old: list[Brought], new: list[Brought], checked: dict[str, Signature]) -> Iterator[Unproven]:
    """Report each signer who is new to a device that already has one. The old events are taken on trust."""
    known: dict[str, set[str]] = defaultdict(set)
    for item in old:
        known[item.device.id].update(_signers(item, checked))
    for item in new:
        others = known[item.device.id]
        for signer, commit in _signers(item, checked).items():
            if item.device.id and others and signer not in others:
                yield Unproven(
                    item.event.id,
                    f"device {item.device.id} ({item.device.label}) has events from two signers: {signer} signed for "
                    f"this one, in commit {commit[:12]}, and {min(others)} for others. One of them forged the device, "
                    "or squashed or picked the other's commits.",
                )
            others.add(signer)


def _signers(item: Brought, checked: dict[str, Signature]) -> dict[str, str]:
    """Return who signed for an event, each with their commit."""
    return {checked[commit].signer: commit for commit in item.commits if checked[commit].verdict == Verdict.GOOD}


def _speaks_for(event: Event, claims: dict[str, Event]) -> Device:
    """Return the device for which an event acts.

    With no device an event acts by name alone. So leaving it out must not be a way to use another's claim.
    """
    device = device_of(event.payload)
    claim = claims.get(loose(event.payload, "claim_id"))
    if not device.id and claim and claim.actor == event.actor:
        return device_of(claim.payload)
    return device
