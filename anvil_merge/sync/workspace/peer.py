"""One exchange between a workspace and the shared log, with every file that it reads or writes."""

import os
import re
from collections.abc import Callable
from functools import cached_property, partial
from typing import BinaryIO, TypeVar

from anvil_merge import system
from anvil_merge.anvil.translation import are_twins
from anvil_merge.anvil.workspace import Workspace
from anvil_merge.errors import Refusal
from anvil_merge.log.actors import Device
from anvil_merge.log.event import ANVIL_MARK, Event, bulk
from anvil_merge.log.ids import is_sequence_id
from anvil_merge.log.lines import Damage, read
from anvil_merge.log.log import Log
from anvil_merge.storage import config, device, evidence_buffer, projection, scrub_records
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.secret_policy import policy_of
from anvil_merge.sync.workspace import (
    from_anvil,
    orphaned_tasks,
    prd_files,
    shared_log_view,
    to_anvil,
    validation,
    withheld_events,
    workspace_lock,
)
from anvil_merge.sync.workspace import id_map as tables
from anvil_merge.sync.workspace.shared_log_view import SharedLog

T = TypeVar("T")

_BACKUPS = 10
_NO_WORK = {"project.created", ANVIL_MARK, "file_changed"}  # all that a workspace holds after `anvil init`


class Crossing:
    def __init__(
        self, folder: Folder, workspace: Workspace, start: str, absorb: Callable[[list[Event]], None], wait: float
    ) -> None:
        self.folder, self.workspace, self.start, self.absorb, self.wait = folder, workspace, start, absorb, wait
        self.table_path = tables.path_of(folder, workspace)
        self.table = tables.load(self.table_path)
        self.data = b""  # the workspace's log, as last read
        self.anew = False  # that log cannot be continued
        self.sent, self.received, self.rewritten = 0, 0, False
        self.survey = orphaned_tasks.Survey({}, {})  # as of the last plan
        self.screened: dict[str, str] = {}  # the same: a note on each thing that is kept from anvil
        self.notes: list[str] = []

    @cached_property
    def device(self) -> Device:
        return device.current(self.start)

    def send(self) -> None:
        """anvil only appends whole lines, so reading needs no lock."""
        self.data = system.contents(self.workspace.log)
        if not self.table.covers_start_of(self.data):
            self.table = self.table.emptied()
        self.anew = not self.data.strip()
        if self.workspace.in_git_mode:
            self._send_git_mode_log()
            return
        rest = self.data[self.table.size :]
        lines, damage, torn = read(rest)
        if damage:
            raise self._broken(damage[0])
        if torn:
            rest = rest[: rest.rindex(torn)]
        if self.data and not self.data.endswith(b"\n"):  # if it stays so, anvil will glue its next line on
            self.anew = True
        if lines or self.table.held:
            with bulk():
                self._send(lines, rest)

    def receive(self) -> None:
        with bulk():
            incoming = self._plan()
        heard = self.table.screened
        if incoming.data or incoming.rewrite:
            with workspace_lock.idle(self.workspace, self.wait) as log:
                if system.contents(self.workspace.log) != self.data:
                    self.send()
                    incoming = self._plan()
                self._write(incoming, log)
        else:
            self._follow_prds(incoming, [self.data])
            if incoming.table != self.table:
                tables.save(self.table_path, incoming.table)
        self.notes += [note for about, note in self.screened.items() if about not in heard]
        self._keep_local_mode()

    def _send(self, lines: list[Event], rest: bytes) -> None:
        def translate(shared: SharedLog) -> from_anvil.Outgoing | None:
            if not self.table.ids and not self._is_same_project(lines, shared):
                return None
            if from_anvil.lacks_some(table, shared):
                from_anvil.match_again(read(self.data[: table.size]).events, table, shared)
            twins = from_anvil.find_twins(lines, table, shared)
            return from_anvil.send(lines, twins, table, shared, stamp, policy)

        for line in lines:
            if not is_sequence_id(line.id):
                raise Refusal(f"{self.workspace.log} is in local mode, but {line.id} has a git-mode id. Remove it.")
        if not os.path.getsize(self.folder.log):
            from anvil_merge.sync.workspace import anvil_config

            anvil_config.offer(self.workspace, self.folder)
        table, stamp, policy = self.table.copy(), self.device._asdict(), policy_of(self.folder)
        outgoing = self._with_shared(translate)
        if outgoing is None:
            self.anew = True
            return
        if outgoing.redaction.replaced:
            scrub_records.keep(self.folder, outgoing.originals, outgoing.redaction)
        if outgoing.events:
            self.absorb(outgoing.events)
        validation.learn(table, lines)
        table.extend_over(rest)
        tables.save(self.table_path, table)
        self.table = table
        self.sent += len(outgoing.events)
        self.notes += withheld_events.notes(outgoing, table)

    def _send_git_mode_log(self) -> None:
        """After `anvil migrate-events` the lines have hash ids already. `receive` puts anvil back in local mode."""
        from anvil_merge.secrets import redaction
        from anvil_merge.sync.workspace import anvil_config

        lines = Log.load(self.data, self.workspace.log).lines
        self.anew = True
        if not self._with_shared(lambda shared: self._is_same_project(lines, shared)):
            return
        validation.learn(self.table, lines)
        result = redaction.redact_events(lines, policy_of(self.folder))
        if result.bound:
            raise Refusal(f"{self.workspace.log} holds a secret, and {'; '.join(result.bound.values())}.")
        if not os.path.getsize(self.folder.log):
            anvil_config.offer(self.workspace, self.folder)
        self.absorb([result.replaced.get(line.line, line) for line in lines])

    def _is_same_project(self, lines: list[Event], shared: SharedLog) -> bool:
        """Another project is refused, unless it is as empty as `anvil init` left it."""
        openings = shared.events(name for name, action in shared.actions.items() if action == ANVIL_MARK)
        if not lines or not openings or any(are_twins(line, event) for event in openings for line in lines):
            return True
        if all(line.action in _NO_WORK for line in lines):
            return False
        raise Refusal(
            f"anvil's workspace {self.workspace.path} holds another project than the shared state, and is untouched. "
            "To join the shared one, move that folder away and run `anvil-merge sync`."
        )

    def _plan(self) -> to_anvil.Incoming:
        def plan(shared: SharedLog) -> to_anvil.Incoming:
            shared, self.screened = validation.screen(shared, self.table, fold)
            incoming = to_anvil.plan(self.table, shared, self.anew)
            incoming.table.screened = sorted({*self.table.screened, *self.screened})
            self._note_namesakes(incoming.new, shared)
            self.survey = orphaned_tasks.survey(shared, incoming.final_texts)
            return incoming

        fold = partial(shared_log_view.of_file, self.folder, self.table.held)  # so that a rewrite keeps the held events
        return plan(fold()) if self.table.held else self._with_shared(plan)

    def _note_namesakes(self, new: list[Event], shared: SharedLog) -> None:
        """anvil has no devices, so it would let `agent-1` here submit under the claim of `agent-1` elsewhere."""
        arriving = [shared.state.claims[event.target_id] for event in new if event.action == "claim.created"]
        holders = {(claim.claimed_by, claim.device) for claim in shared.state.claims.all()} if arriving else set()
        for claim in filter(None, arriving):
            others = {device_id for name, device_id in holders if name == claim.claimed_by} - {claim.device}
            if others and self.device.id in others:
                self.notes.append(
                    f"anvil cannot tell two machines that are both {claim.claimed_by} apart. "
                    "Set ANVIL_ACTOR to another name on one of them."
                )

    def _write(self, incoming: to_anvil.Incoming, log: BinaryIO) -> None:
        if not os.path.exists(self.workspace.config) and incoming.project:
            from anvil_merge.sync.workspace import anvil_config

            anvil_config.seed(self.workspace, self.folder, incoming.project)
        # The files go first: afterwards nothing would show which revision an unedited file was of.
        self._follow_prds(incoming, [incoming.data] if incoming.rewrite else [self.data, incoming.data])
        if incoming.rewrite:
            if self.data:
                self.rewritten = True
                backup = self._back_up()
                self.notes.append(f"anvil's log was written anew, and anvil will replay it. The old one is {backup}.")
            else:
                self.notes.append(f"anvil has the project in a new workspace, {self.workspace.path}.")
            workspace_lock.replace(self.workspace, log, incoming.data)
        elif incoming.data:
            system.append(log, incoming.data)
        tables.save(self.table_path, incoming.table)
        self.table = incoming.table
        self.received += len(incoming.new)

    def _back_up(self) -> str:
        """A busy fleet loses many claims, and each backup is a whole log. All its events are in the shared one too."""
        older = sorted(evidence_buffer.paths(self.folder, "workspace-", ".bak"), key=os.path.getmtime, reverse=True)
        for path in older[_BACKUPS - 1 :]:
            os.unlink(path)
        return evidence_buffer.keep(self.folder, self.data, "workspace-{}.bak")

    def _follow_prds(self, incoming: to_anvil.Incoming, log: list[bytes]) -> None:
        self.notes += prd_files.follow(self.workspace, incoming.table, incoming.final_texts, log)
        self.notes += orphaned_tasks.follow(self.workspace, incoming.table, self.survey, is_new=not self.data)

    def _keep_local_mode(self) -> None:
        if re.search(rb"""(?m)^events_storage\s*:\s*["']?git""", system.contents(self.workspace.config)):
            config.set_storage(Folder(self.workspace.path), "local")

    def _with_shared(self, use: Callable[[SharedLog], T]) -> T:
        if not os.path.getsize(self.folder.log):
            return use(shared_log_view.of_lines([]))
        return projection.read(self.folder, lambda view: use(shared_log_view.of_projection(view)), wait=self.wait)

    def _broken(self, damage: Damage) -> Refusal:
        number = self.data.count(b"\n", 0, self.table.size) + damage.number
        return Refusal(f"{self.workspace.log}: line {number} {damage.reason}. Mend or remove it, and sync again.")
