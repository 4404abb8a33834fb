"""Released anvil, driven in this process."""

import base64
import contextlib
import functools
import hashlib
import json
import os
import re
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from anvil import signing
from anvil.claims import progress_attestation
from anvil.clock import SystemClock
from anvil.git_ops import worktree
from anvil.state.hashing import canonical_json_bytes, domain_separated_sha256
from anvil.state.models import EventDraft
from anvil.state.payloads import AcceptedAttemptInvalidation
from anvil.state.sqlite import SqliteBackend
from typer import testing

from support.quick_anvil import app
from support.shell import Clone

# typer builds all of anvil's commands for each call. Build them once.
testing._get_command = functools.cache(testing._get_command)


@contextlib.contextmanager
def asking_git_once():
    """Have one command of anvil's reuse git's answers, until it has git change something.

    A claim asks some sixty questions, most of them several times. In this process nothing else changes the clone.
    """
    answers = {}

    def remembering(ask):
        def answer(*arguments, **options):
            if (question := repr((ask, arguments, options))) not in answers:
                answers[question] = ask(*arguments, **options)
            return answers[question]

        return answer

    def forgetting(change):
        def changed(*arguments, **options):
            try:
                return change(*arguments, **options)
            finally:
                answers.clear()

        return changed

    with pytest.MonkeyPatch.context() as patch:
        for module in (worktree, progress_attestation):
            patch.setattr(module, "_run_git", remembering(module._run_git))
        patch.setattr(worktree, "subprocess", SimpleNamespace(**vars(subprocess) | {"run": forgetting(subprocess.run)}))
        patch.setattr(worktree, "_finish_ref_transaction", forgetting(worktree._finish_ref_transaction))
        yield


TASKS = {  # title, feature, files
    "T001": ("Extract links", "F001", "src/extract.py"),
    "T002": ("Check targets", "F002", "src/check.py, src/cli.py"),
    "T004": ("Print a report", "F002", "src/cli.py"),
    "T005": ("Read the config", "F003", "src/config.py"),
}


def task_text(task_id, title, feature="F001", files=None):
    return (
        f"### {task_id}: {title}\n\n**Feature:** {feature}\n**Likely files:** {files or f'src/{title[:4]}.py'}\n\n"
        f"{title}.\n\n**Acceptance criteria:**\n\n- It works.\n\n**Verification:**\n\n- `pytest`\n\n"
    )


PRD = (
    "# Project: Links\n\n## Summary\n\nFind broken links.\n\n## Goals\n\n- Report them.\n\n"
    "## Requirements\n\n- R001: Read files.\n- R002: Check links.\n\n## Features\n\n"
    + "".join(f"### F00{n}: Part {n}\n\nA part.\n\n**Requirements:** R001, R002\n\n" for n in (1, 2, 3))
    + "## Tasks\n\n"
    + "".join(task_text(task_id, *fields) for task_id, fields in TASKS.items())
)


class Anvil(Clone):
    """A clone whose project anvil drives, in the log that git tracks."""

    @property
    def environment(self):
        """The variables that this clone's user has set."""
        return {"ANVIL_STATE_LAYOUT": "local"}

    def __call__(self, command, code=0, stdin=None, **env):
        return super().__call__(command, code, stdin, **self.environment | env)

    @classmethod
    def create(cls, path, migrate=True):
        clone = cls.init(path)
        clone.anvil("init")
        clone.write(".anvil/prd.md", PRD)
        if migrate:
            clone.anvil("migrate-events --to git --yes")
        clone.replan()
        clone.write(".gitignore", "/*.txt\n" + ".anvil/\n" * (not migrate))
        if migrate:
            clone.install()
        clone.commit("start")
        return clone

    def clone(self, name, **options):
        return Anvil(super().clone(name, **options).path)

    def anvil(self, command, code=0, **env):
        with contextlib.chdir(self.root), asking_git_once():
            result = testing.CliRunner().invoke(app, command, env=self.environment | env)
        assert result.exit_code == code, f"anvil {command}: {result.output} {result.exception!r}"
        return result.stdout

    @property
    def statuses(self):
        return {task["id"]: task["status"] for task in json.loads(self.anvil("list --json"))["data"]["tasks"]}

    @property
    def prd_status(self):
        with self.backend() as backend:
            return backend.get_prd().status.value

    @contextlib.contextmanager
    def backend(self):
        local = b"lamport" not in self.log.read_bytes()
        backend = _backend(self.root / ".anvil", "local" if local else "git")
        backend.initialize()
        with contextlib.closing(backend):
            yield backend

    def emit(self, action, kind, target, actor=None, **payload):
        """Write through anvil's own engine what its CLI writes only with a network or a model."""
        draft = {"action": action, "target_kind": kind, "target_id": target, "payload_json": payload}
        with self.backend() as backend:
            backend.append(EventDraft(timestamp=datetime.now(UTC), actor=actor or self.name, **draft))

    def edit_prd(self, old, new):
        path = self.root / ".anvil/prd.md"
        text = re.sub(old, new, path.read_text(), count=1, flags=re.S)
        assert text != path.read_text()
        path.write_text(text)

    def approve_prd(self):
        self.anvil("prd review")
        self.anvil("prd review --approve")

    def plan(self):
        for command in ("plan --no-llm --prune-force", "score", "review tasks"):
            self.anvil(command)

    def replan(self):
        self.anvil("prd parse")
        self.approve_prd()
        self.plan()

    def claim(self, task="T001", options="", actor=None):
        """anvil checks out a branch of its own. Bring the work back to the one that we were on."""
        before = self("git branch --show-current").stdout.strip()
        if not self.is_clean:
            self.commit()
        self.anvil(f"claim {task} --actor {actor or self.name} {options}")
        self(f"b=$(git branch --show-current); [ $b = {before} ] || (git checkout -qB {before} && git branch -qD $b)")
        return self.events[-1]["payload_json"]["id"]

    def submit(self, task="T001", options="", command="pytest"):
        self.anvil(f"submit {task} --commands '{command}' --files-changed x.py --actor {self.name} {options}")

    def capture(self, command="pytest"):
        self.write("out.txt", "1 passed\n")
        claims = [e["payload_json"] for e in self.events if e["action"] in ("claim.created", "bundle.claimed")]
        claim_id = claims[-1].get("member_claims", claims[-1:])[0]["id"]
        options = f"--command '{command}' --exit-code 0 --stdout-file out.txt --actor {self.name}"
        self.anvil(f"hook capture-evidence {options}", ANVIL_CLAIM_ID=claim_id)

    def approve(self, task="T001"):
        self.anvil(f"apply {task} --approve --reviewer carol")

    def reject(self, task="T001", options=""):
        self.anvil(f"apply {task} --reject --reason no --reviewer carol {options}")

    def finish(self, task="T001"):
        self.claim(task)
        self.submit(task)
        self.approve(task)

    def void_acceptance(self, task="T001"):
        with self.backend() as backend:
            binding = backend.acceptance_invalidation_binding(task)
            reference = AcceptedAttemptInvalidation(
                **{key: binding[key] for key in ("accepted_event_id", "binding_digest")},
                decision_id=f"D-{self.name}",
                reason="a gap",
                evidence_gap_reference="gap.md",
                evidence_gap_sha256="0" * 64,
                evidence_gap_reviewed_by="dave",
                confirmed=True,
            )
            backend.invalidate_task_acceptance(
                task_id=task, reviewer="dave", reference=reference, timestamp=datetime.now(UTC)
            )

    def _binding(self):
        claim = [event for event in self.events if event["action"] == "claim.created"][-1]["payload_json"]
        context = {key: value for key, value in claim["attestation_context"].items() if key != "expected_paths"}
        names = {"project_id": self.events[0]["target_id"], "claim_id": claim["id"], "task_id": claim["task_id"]}
        return claim, {
            "schema_version": 1,
            "generation": claim["generation"],
            "claimed_by": claim["claimed_by"],
        } | names | context

    def submit_imported_proof(self, output="1 passed\n", signed=False):
        claim, core = self._binding()
        now, digest = _now(), hashlib.sha256(output.encode()).hexdigest()
        core |= {"cwd_relative": ".", "cwd_identity": "0" * 64, "command_base64": _base64("pytest"), "exit_code": 0}
        core |= {"started_at": now, "ended_at": now, "output_base64": _base64(output), "output_sha256": digest}
        projection = {key: value for key, value in core.items() if key != "cwd_relative"}
        proof = {
            "kind": "claim_command",
            "command": "pytest",
            "exit_code": 0,
            "output_sha256": digest,
            "captured_at": now,
        }
        proof |= {"semantic_digest": domain_separated_sha256(b"anvil.command-proof.v1\0", projection)}
        proof |= {"trust_mode": "claim_owner_self_attested", "issuer_id": None, "evidence_core": core, "issuer": None}
        if signed:
            key, public, signer = signing.load_or_create_signer()
            (Path.home() / ".anvil/trust.txt").write_text(f"{public}\n")
            issuer = {"algorithm": "ed25519", "signer_id": signer, "public_key": public}
            issuer["signature"] = signing.sign(key, canonical_json_bytes(core))
            proof |= {"trust_mode": "configured_issuer_verified", "issuer_id": signer, "issuer": issuer}
        names = {"task_id": claim["task_id"], "claim_id": claim["id"], "submitted_by": claim["claimed_by"]}
        evidence = {"evidence_id": f"EV{os.urandom(4).hex().upper()}", "commands_run": ["pytest"], "proofs": [proof]}
        self.emit("evidence.submitted", "task", claim["task_id"], claim["claimed_by"], **names, **evidence)

    def attest(self):
        claim, core = self._binding()
        path, now = claim["expected_files"][0], datetime.now(UTC)
        core |= {"kind": "file", "commit_sha": core["claim_start_sha"], "path": path, "prior_sha256": None}
        core["file_sha256"], stamp = os.urandom(32).hex(), now.isoformat().replace("+00:00", "Z")
        payload = {
            k: v for k, v in core.items() if k not in ("schema_version", "project_id", "commit_sha", "prior_sha256")
        }
        payload |= {"semantic_digest": domain_separated_sha256(b"anvil.progress-attestation.v1\0", core)}
        payload |= {"attested_at": stamp, "recorded_at": stamp, "trust_mode": "claim_owner_self_attested"}
        payload |= {"evidence_core": core, "signed_payload": core | {"issued_at": stamp}}
        draft = {
            "action": "progress.attested",
            "target_kind": "claim",
            "target_id": claim["id"],
            "payload_json": payload,
        }
        with self.backend() as backend:
            backend.append(EventDraft(timestamp=now, actor=claim["claimed_by"], **draft))
        self.anvil(f"renew {claim['id']} --actor {claim['claimed_by']}")


def _now():
    return datetime.now(UTC).isoformat().replace("+00:00", "Z")


def _base64(text):
    return base64.b64encode(text.encode()).decode()


def _backend(folder, storage="git"):
    paths = {"db_path": str(folder / "state.db"), "events_path": str(folder / "events.jsonl")}
    return SqliteBackend(**paths, clock=SystemClock(), events_storage=storage)


@functools.lru_cache(1024)
def anvil_state(data):
    """Return what anvil makes of a log, or raise whatever kills it."""
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as folder:
        (Path(folder) / "events.jsonl").write_bytes(data)
        with contextlib.closing(_backend(Path(folder))) as backend:
            backend.replay_from_empty(f"{folder}/events.jsonl")
            return {
                "tasks": {t.id: (t.title, t.status.value, tuple(t.dependencies)) for t in backend.list_tasks()},
                "claims": {claim.id for claim in backend.list_active_claims()},
                "prds": {prd.id: (prd.revision, prd.status.value, prd.title) for prd in backend.list_prds()},
                "bundles": {bundle.id: bundle.status.value for bundle in backend.list_bundles()},
            }


def our_state(state):
    return {
        "tasks": {task.id: (task.title, task.status, task.dependencies) for task in state.tasks.all()},
        "claims": {claim.id for claim in state.claims.all() if claim.status == "active"},
        "prds": {prd.id: (prd.revision, prd.status, prd.title) for prd in state.prds.all()},
        "bundles": {bundle.id: bundle.status for bundle in state.bundles.all()},
    }
