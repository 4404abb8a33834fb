"""`WorkspaceSync`: anvil's workspace as a peer. A pull sends anvil's new lines, and a push updates its log and PRDs.

Both hold the shared log's lock. Only the write of a push takes anvil's lock, which anvil waits five seconds for.
"""

import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import BinaryIO, TypeVar

from anvil_merge import system
from anvil_merge.anvil.translation import are_twins
from anvil_merge.anvil.workspace import Workspace
from anvil_merge.errors import Refusal
from anvil_merge.install import hook_scripts
from anvil_merge.log.actors import Device, device_of
from anvil_merge.log.event import ANVIL_MARK, Event, bulk
from anvil_merge.log.ids import is_sequence_id
from anvil_merge.log.lines import read
from anvil_merge.log.log import Log
from anvil_merge.secrets import redaction
from anvil_merge.secrets.log_purge import with_texts
from anvil_merge.secrets.policy import Policy
from anvil_merge.storage import anvil_plan_repairs, device, evidence_buffer, log_mode, scrub_originals
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.secret_policy import policy_of
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.sync import incoming_events
from anvil_merge.sync.peer import Pulled, Pushed, PushOutcome
from anvil_merge.sync.workspace import (
    anvil_config,
    from_anvil,
    id_map,
    ownership,
    prd_files,
    root_sets,
    shared_log_view,
    tasks_missing_from_prd,
    to_anvil,
    unreplayable_events,
    withheld_events,
    workspace_lock,
)
from anvil_merge.sync.workspace.shared_log_view import SharedLogView

T = TypeVar("T")

_BACKUPS = 10
_CLAIMS = ("claim.created", "bundle.claimed")
_NO_WORK = {"project.created", ANVIL_MARK, "file_changed"}  # all that a workspace holds after `anvil init`


class WorkspaceSync:
    def __init__(self, store: SharedStore, workspace: Workspace, wait: float = system.LOCK_WAIT_SECONDS) -> None:
        self.store, self.workspace, self.wait = store, workspace, wait
        self._folder, self._reporter, self._key = store.folder, store.reporter, id_map.key_of(workspace)
        self._ids = id_map.IdMap()
        self._data = b""  # the workspace's log, as last read
        self._must_start_anew = False  # that log cannot be continued
        self._is_outdated = False  # it holds a secret that was purged
        self._orphans: dict[str, tasks_missing_from_prd.Lack] = {}  # as of the last plan
        self._kept_from_anvil: dict[str, str] = {}  # the same: a notice on each thing that is
        self._lost_reservations: set[str] = set()  # the same

    def pull(self) -> Pulled:
        with self.store.locked(self.wait):
            system.make_folder(self._folder.file(hook_scripts.BESIDE_ANVIL))
            earlier = self._pull_from_former()
            self._ids = id_map.load(self.store.database, self._key)
            pulled = self._pull()
            ownership.mark(self.store, self.workspace)
            return Pulled([*earlier.events, *pulled.events], [*earlier.conflicts, *pulled.conflicts])

    def push(self, anew: bool = False) -> Pushed:
        """Pull what anvil wrote meanwhile, and then bring its workspace up to date. A missing workspace is made.

        `anew` writes its log again, although it has the right events.
        """
        self._is_outdated = anew
        with self.store.locked(self.wait):
            conflicts = list(self.pull().conflicts)
            incoming = self._plan()
            if incoming.data or incoming.rewrite:
                with workspace_lock.idle(self.workspace, self.wait) as log:
                    if system.contents(self.workspace.log) != self._data:
                        conflicts += self._pull().conflicts
                        incoming = self._plan()
                    self._write(incoming, log)
            else:
                self._follow_prds(incoming, [self._data])
            self._save(incoming.ids)
            self._reporter.say_once(self._key, self._kept_from_anvil)
            self._keep_local_mode()
            ownership.mark(self.store, self.workspace)
            with self._reporter.reporting_errors():
                self._reporter.say(*root_sets.unbind(self._lost_reservations, self.wait))
        return Pushed(PushOutcome.ACCEPTED if incoming.data else PushOutcome.UP_TO_DATE, incoming.new, conflicts)

    # From anvil

    def _pull_from_former(self) -> Pulled:
        """Bring along what anvil wrote in the workspace that the clone had before it was moved."""
        pulled = Pulled()
        if former := ownership.left_behind(self.store, self.workspace):
            with self._reporter.reporting_errors():
                peer = WorkspaceSync(self.store, former, self.wait)
                peer._ids = id_map.load(self.store.database, peer._key)
                if (pulled := peer._pull()).events:
                    self._reporter.say(
                        f"this clone has brought along its work from anvil's old workspace, {former.path}."
                    )
        ownership.settle_in(self.store, self.workspace)
        return pulled

    def _pull(self) -> Pulled:
        """Send the lines that the id map does not cover. anvil only appends whole lines, so reading needs no lock."""
        self._data = system.contents(self.workspace.log)
        if not self._ids.covers_start_of(self._data):
            self._ids = self._ids.emptied()
        self._must_start_anew = not self._data.strip()
        if self.workspace.in_git_mode:
            return self._send_git_mode_log()
        rest = self._data[self._ids.size :]
        lines, damage, torn = read(rest)
        for found in damage:
            number = self._data.count(b"\n", 0, self._ids.size) + found.number
            raise Refusal(f"{self.workspace.log}: line {number} {found.reason}. Mend or remove it, and sync again.")
        if torn:
            rest = rest[: rest.rindex(torn)]
        if self._data and not self._data.endswith(b"\n"):  # if it stays so, anvil will glue its next line on
            self._must_start_anew = True
        with bulk():
            return self._send(lines, rest) if lines or self._ids.withheld else Pulled()

    def _send(self, lines: list[Event], rest: bytes) -> Pulled:
        def translate(shared: SharedLogView) -> from_anvil.Outgoing | None:
            if not self._ids.ids and not self._is_same_project(lines, shared):
                return None
            if from_anvil.lacks_some(ids, shared):
                from_anvil.match_again(read(self._data[: ids.size]).events, ids, shared)
            twins = from_anvil.find_twins(lines, ids, shared)
            sparing, spared = tasks_missing_from_prd.spare(lines, twins, shared)
            if spared:
                ids.diverged, twins = True, from_anvil.find_twins(sparing, ids, shared)
                self._reporter.say(*(f"{task.id} ({task.title}) stays: the plan never knew it." for task in spared))
            return from_anvil.send(sparing, twins, ids, shared, self._device._asdict(), self._policy())

        for line in lines:
            if not is_sequence_id(line.id):
                raise Refusal(f"{self.workspace.log} is in local mode, but {line.id} has a git-mode id. Remove it.")
        self._offer_config()
        ids = self._ids.copy()
        if (outgoing := self._with_shared(translate)) is None:
            self._must_start_anew = True
            return Pulled()
        if outgoing.redaction.replaced:
            scrub_originals.keep(self._folder, outgoing.originals, outgoing.redaction)
        self._note_claims(outgoing.originals, made_in=self.workspace.path)
        pulled = incoming_events.absorb(self.store, outgoing.events)
        unreplayable_events.learn(ids, lines)
        ids.extend_over(rest)
        self._save(ids)
        anvil_plan_repairs.write_after(self.store, pulled.events)
        self._reporter.say(*withheld_events.notices(outgoing, ids))
        return pulled

    def _send_git_mode_log(self) -> Pulled:
        """Send a log that `anvil migrate-events` gave hash ids. The next push puts anvil back in local mode."""
        lines = Log.load(self._data, self.workspace.log).lines
        self._must_start_anew = True
        if not self._with_shared(lambda shared: self._is_same_project(lines, shared)):
            return Pulled()
        unreplayable_events.learn(self._ids, lines)
        result = redaction.redact_events(lines, policy_of(self._folder))
        if result.bound:
            raise Refusal(f"{self.workspace.log} holds a secret, and {'; '.join(result.bound.values())}.")
        self._offer_config()
        return incoming_events.absorb(self.store, [result.replaced.get(line.line, line) for line in lines])

    def _policy(self) -> Policy:
        """Return the project's policy. While a purge is under way, it also finds that purge's secrets."""
        secrets, _ = self.store.database.get(Fact.PURGING) or ((), ())
        return with_texts(policy_of(self._folder), secrets)

    def _offer_config(self) -> None:
        if not system.size_of(self._folder.log):
            anvil_config.offer(self.workspace, self._folder)

    def _is_same_project(self, lines: list[Event], shared: SharedLogView) -> bool:
        """Tell whether the workspace holds the shared project. Refuse another, unless it is as `anvil init` left it."""
        openings = shared.events(name for name, action in shared.actions.items() if action == ANVIL_MARK)
        if not lines or not openings or any(are_twins(line, event) for event in openings for line in lines):
            return True
        if all(line.action in _NO_WORK for line in lines):
            return False
        raise Refusal(
            f"anvil's workspace {self.workspace.path} holds another project than the shared state, and is untouched. "
            "To join the shared one, move that folder away and run `anvil-merge sync`."
        )

    # To anvil

    def _plan(self) -> to_anvil.Incoming:
        def plan(shared: SharedLogView) -> to_anvil.Incoming:
            shared, self._kept_from_anvil = unreplayable_events.validate(shared, self._ids, fold)
            incoming = to_anvil.plan(self._ids, shared, self._folder, self._must_start_anew or self._is_outdated)
            self._warn_of_shared_names(incoming.new, shared)
            self._orphans = tasks_missing_from_prd.survey(shared, incoming.final_texts)
            self._lost_reservations = root_sets.lost_reservations(shared)
            return incoming

        fold = partial(shared_log_view.of_file, self._folder, self._ids.withheld)  # so that a rewrite keeps those
        with bulk():
            return plan(fold()) if self._ids.withheld else self._with_shared(plan)

    def _warn_of_shared_names(self, new: list[Event], shared: SharedLogView) -> None:
        """Say so if another machine uses one of our names. anvil would let one submit under the other's claim."""
        arriving = [shared.state.claims[event.target_id] for event in new if event.action == "claim.created"]
        holders = {(claim.claimed_by, claim.device) for claim in shared.state.claims.all()} if arriving else set()
        for claim in filter(None, arriving):
            others = {device_id for name, device_id in holders if name == claim.claimed_by} - {claim.device}
            if others and self._device.id in others:
                self._reporter.say(
                    f"anvil cannot tell two machines that are both {claim.claimed_by} apart. "
                    "Set ANVIL_ACTOR to another name on one of them."
                )

    def _write(self, incoming: to_anvil.Incoming, log: BinaryIO) -> None:
        if incoming.project:
            anvil_config.seed(self.workspace, self._folder, incoming.project)
        self._note_claims(incoming.new, made_in="")
        # The files go first: afterwards nothing would show which revision an unedited file was of.
        self._follow_prds(incoming, [incoming.data] if incoming.rewrite else [self._data, incoming.data])
        if incoming.rewrite:
            if self._data:
                backup = self._back_up()
                self._reporter.say(f"anvil's log was written anew, and anvil will replay it. The old one is {backup}.")
            else:
                self._reporter.say(f"anvil has the project in a new workspace, {self.workspace.path}.")
            workspace_lock.replace(self.workspace, log, incoming.data)
        elif incoming.data:
            system.append(log, incoming.data)

    def _back_up(self) -> str:
        """Copy anvil's log, and drop the oldest copies. Each is a whole log, whose events the shared one has too."""
        older = sorted(evidence_buffer.paths(self._folder, "workspace-", ".bak"), key=os.path.getmtime, reverse=True)
        for path in older[_BACKUPS - 1 :]:
            os.unlink(path)
        return evidence_buffer.keep(self._folder, self._data, "workspace-{}.bak")

    def _follow_prds(self, incoming: to_anvil.Incoming, log: list[bytes]) -> None:
        self._reporter.say(*prd_files.follow(self.workspace, incoming.ids, incoming.final_texts, log))
        self._reporter.say(*tasks_missing_from_prd.follow(self.workspace, incoming.ids, self._orphans))

    def _keep_local_mode(self) -> None:
        if re.search(rb"""(?m)^events_storage\s*:\s*["']?git""", system.contents(self.workspace.config)):
            log_mode.set_storage(Folder(self.workspace.path), "local")

    # Both ways

    @cached_property
    def _device(self) -> Device:
        return device.current(self._folder.root)

    def _note_claims(self, events: Iterable[Event], made_in: str) -> None:
        """Record where this device's claims were made, for `sync TASK`. Several clones can have one device."""
        database, claims = self.store.database, (event for event in events if event.action in _CLAIMS)
        if ours := [event.target_id for event in claims if device_of(event.payload).id == self._device.id]:
            with database.transaction():
                for claim_id in ours:
                    if not database.get(Fact.MADE_IN, claim_id):
                        database.set(Fact.MADE_IN, made_in, claim_id)

    def _save(self, ids: id_map.IdMap) -> None:
        if ids != self._ids:
            id_map.save(self.store.database, self._key, ids)
            self._ids = ids

    def _with_shared(self, use: Callable[[SharedLogView], T]) -> T:
        if not system.size_of(self._folder.log):
            return use(shared_log_view.of_lines([]))
        return self.store.query(lambda view: use(shared_log_view.of_projection(view)), self.wait)
