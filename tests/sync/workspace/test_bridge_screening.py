"""Events on the shared branch that anvil would stop at."""

import contextlib
import enum
import functools
import json
import typing
from collections import Counter

from anvil.state import models as entities
from anvil.state.snapshot import serialize_state
from pydantic import BaseModel, TypeAdapter

from anvil_merge.anvil import json_shapes, schemas
from anvil_merge.log.event import encode, exact, parse
from anvil_merge.log.ids import envelope, issue
from anvil_merge.log.lines import join, read

from support import histories
from support.anvil import _backend
from support.bridged import fresh_pair, sync_all
from support.events import state_of

FEW = {"ready": (histories.steps(), {"rejected": histories.FAMILIES["ready"][1]["claim, submit, reject"]})}
ENUMS = [kind for kind in vars(entities).values() if isinstance(kind, enum.EnumType)]
PROBES = [
    *(None, True, False, -1, 0, 1, 5, 20, 500, 2**70, 1.0, 1.5, "1", " 2 ", "1.0", "Yes", "off", "", " ", "text"),
    *("a" * 40, "a" * 64, [], ["text"], [1], ["1"], {}, {"key": 1}, 1800000000, "1800000000.5"),
    *("2027-01-01t00:00z", "2027-01-01 00:00:00,123456789+0530", "2027-01-01_00:00:00-08:00", "0001-01-01T00:00:00Z"),
    *sorted({member.value for kind in ENUMS for member in kind}),
]
# The model that anvil makes of a payload, when it writes its row or reads it back.
STORED_AS = {
    "project.created": [entities.Project],
    "feature.created": [entities.Feature],
    "conflict_group.upserted": [entities.ConflictGroup],
    "sync_mapping.upserted": [entities.SyncMapping],
    **{action: [entities.Task] for action in ("task.created", "task.synced_from_remote")},
    **{action: [entities.Claim] for action in ("claim.created", "claim.renewed")},
    **{action: [entities.PRD] for action in ("prd.parsed", "prd.revised")},
}
# The same for the fields that a payload leaves untyped.
UNTYPED = {
    **{f"requirements_{how}": [entities.Requirement] for how in ("added", "superseded", "unchanged")},
    "subtasks": [entities.Task],
    "scores": [entities.Score],
}
# What anvil demands in its code, and not in a field's type.
CHECKED_IN_CODE = {
    "bundle.claimed.member_claims.id is refused",  # _validate_member_claims
    "bundle.claimed.member_claims.task_id is refused",
    "evidence.submitted.proofs.kind is required",  # the discriminator of ProofArtifact
    "planning.batch_applied.expected_prd_revision is refused",  # _validate_batch_size
    "prd.parsed.requirements is refused",  # _write_prd_parsed makes a Requirement of each
    "task.status_changed.to is refused",  # it is read back as a Task's status
}


def publish(hub, action, kind, target, payload, **more):
    """Write an event onto the branch by hand."""
    last, name = read(hub.log).events[-1], max(name for name in hub.entries if name.startswith("events-"))
    event = issue(envelope(last.instant, "hand", action, kind, target, payload) | more, last.id, last.lamport + 1)
    hub.edit({name: hub.file(name) + join([event])})
    return event


def note(**changes):
    return "progress.noted", "task", "T001", {"task_id": "T001", "actor": "hand", "noted_at": "now"} | changes


def test_a_malformed_event_stays_out_and_is_named_once(tmp_path):
    hub, ann, ben = fresh_pair(tmp_path)
    bad, good = publish(hub, *note(notes=7)), publish(hub, *note(notes="sound"))
    said = ben("anvil-merge sync").stderr
    assert f"{bad.id} (progress.noted by hand) is kept out" in said and "notes is not text" in said
    assert good.id not in said and ben.events[-1]["payload_json"]["notes"] == "sound"
    ben.finish()
    assert not ben.sync()["notices"]
    sync_all(ann, ben)
    assert bad.line in ben.live and bad.line in hub.log


def publish_malformed_claim(hub):
    times = dict.fromkeys(("created_at", "last_heartbeat_at", "lease_expires_at"), "2999-01-01T00:00:00Z")
    claim = {"id": "C1", "task_id": "T001", "claimed_by": "hand", "status": "active", "claim_type": "mine", **times}
    publish(hub, "claim.created", "claim", "C1", claim)


def test_a_malformed_claim_can_be_ended(tmp_path):
    hub, _, ben = fresh_pair(tmp_path)
    publish_malformed_claim(hub)
    ben.sync()
    ben("anvil-merge release T001 --force")
    ben.sync()
    ben.check()


def test_what_rests_on_a_malformed_claim_stays_out_too(tmp_path):
    hub, ann, ben = fresh_pair(tmp_path)
    publish_malformed_claim(hub)
    work = {"task_id": "T001", "claim_id": "C1", "submitted_by": "hand", "evidence_id": "EV1", "commands_run": ["x"]}
    publish(hub, "evidence.submitted", "task", "T001", work)
    assert "claim_type is not task or" in ben.sync()["notices"][0]
    assert ben.statuses["T001"] == "ready" and state_of(ben.live).tasks["T001"].status == "needs_review"
    ben.finish()
    sync_all(ben, ann)
    assert ann.statuses["T001"] == "done"


def test_an_event_that_our_own_fold_cannot_read_is_named_too(tmp_path):
    hub, _, ben = fresh_pair(tmp_path)
    bad = publish(hub, "task.scored", "task", "T001", {"scores": {}})
    (said,) = ben.sync()["notices"]
    assert bad.id in said and "no usable task_id" in said


def test_an_unknown_key_is_left_off_and_a_lost_table_doubles_nothing(tmp_path):
    hub, _, ben = fresh_pair(tmp_path)
    publish(hub, *note(notes="kept", mood="fine"), origin="editor")
    said = " ".join(ben.sync()["notices"])
    assert "without the key mood" in said and "without the key origin" in said
    assert ben.events[-1]["payload_json"]["notes"] == "kept"
    ben.check()
    ben("rm .git/anvil/project/clone.db")
    assert ben.sync()["sent"] == 0


def test_what_this_machines_newer_anvil_writes_is_no_fault(tmp_path, monkeypatch):
    hub, _, ben = fresh_pair(tmp_path)
    fields = envelope(parse(ben.live.splitlines()[-1]).instant, "ben", *note(notes=["mine"], mood="fine"))
    ben.append(json.dumps(fields | {"id": f"E{len(ben.events) + 1:06d}"}).encode() + b"\n")
    ben.sync()
    publish(hub, *note(notes=["theirs"], mood="low"))
    publish(hub, "weather.changed", "task", "T001", {"to": "rain"})
    ben.append(b'{"torn')  # so the log is written anew
    assert len(ben.sync()["notices"]) == 1
    mine, theirs, unknown = (event["payload_json"] for event in ben.events[-3:])
    assert (mine["mood"], theirs["mood"], unknown) == ("fine", "low", {"to": "rain"})


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for part in typing.get_args(annotation) for model in models_in(part)]


def fields_of(model):
    return {field.alias or name: field for name, field in model.model_fields.items()}


@functools.cache
def accepted_by(model, key):
    """Return the positions of the PROBES that a field takes."""
    field = fields_of(model)[key]
    adapter = TypeAdapter(typing.Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation)
    validators = model.__pydantic_decorators__.field_validators.values()
    checks = [one.func for one in validators if key in one.info.fields and one.info.mode == "after"]
    accepted = set()
    for at, probe in enumerate(PROBES):
        with contextlib.suppress(ValueError):
            functools.reduce(lambda value, check: check(value), checks, adapter.validate_python(probe))
            accepted.add(at)
    return accepted


def departures(shape, models, place):
    """Yield each way in which a shape is stricter than anvil's models, all of which a value must pass."""
    if shape.items:
        yield from departures(shape.items, models, place)
    elif shape.choose and len(models) > 1:  # the kinds of proof
        for model in models:
            yield from departures(shape.choose({"kind": model.model_fields["kind"].default}), [model], place)
    elif ours := (shape.choose({}) if shape.choose else shape).fields:
        if ours.keys() != fields_of(models[0]).keys():
            yield f"{place} has other keys"
        for key, field in ours.items():
            holders = [model for model in models if key in fields_of(model)]
            if not field.may_be_absent and not any(fields_of(model)[key].is_required() for model in holders):
                yield f"{place}.{key} is required"
            inner = [one for model in holders for one in models_in(fields_of(model)[key].annotation)]
            inner = inner or UNTYPED.get(key, [])
            for at in set.intersection(*(accepted_by(model, key) for model in holders)):
                is_for_inner = inner and isinstance(PROBES[at], list | dict)
                if not is_for_inner and json_shapes.faults(PROBES[at], field):
                    yield f"{place}.{key} is refused"
            yield from departures(field, inner, f"{place}.{key}") if inner else ()


def test_no_field_of_our_schemas_is_stricter_than_anvils_models(tmp_path):
    payloads = {action: spec.payload_model for action, spec in _backend(tmp_path)._get_action_dispatch().items()}
    assert schemas.PAYLOADS.keys() == payloads.keys()
    found = set()
    for action, shape in schemas.PAYLOADS.items():
        found.update(departures(shape, [payloads[action], *STORED_AS.get(action, [])], action))
    assert found == CHECKED_IN_CODE


def damaged(value, path=()):
    """Yield the kind, the place and the result of each damage to a JSON value. A list's first item stands for all."""
    if isinstance(value, dict):
        yield "extra key", path, value | {"surprise": 1}
        for key, item in value.items():
            yield "missing key", (*path, key), {name: other for name, other in value.items() if name != key}
            yield from ((*about, value | {key: new}) for *about, new in damaged(item, (*path, key)))
    elif isinstance(value, list) and value:
        yield from ((*about, [new, *value[1:]]) for *about, new in damaged(value[0], path))
    elif isinstance(value, str):
        yield "unknown value", path, "bogus"
    if path:
        yield "wrong type", path, 7 if isinstance(value, str) else "text"
        if value is not None:
            yield "null", path, None


def anvils_error(machine):
    try:
        with contextlib.closing(_backend(machine.workspace, "local")) as backend:
            backend.initialize()
            serialize_state(backend)
    except Exception as error:
        return " ".join(str(error).split())[-120:]
    return ""


def last_events(machine, recorded):
    """For each kind of event, yield a copy of a machine that has all before it, its line, and its shared form."""
    seen = set()
    for log in (logs[0] for _, by_name in recorded.values() for logs in by_name.values()):
        lines = read(log).events
        for at, line in reversed(list(enumerate(lines))[2:]):
            if (kind := (line.action, *sorted(key for key, value in line.payload.items() if value))) not in seen:
                seen.add(kind)
                machine.clear().write(join(lines[:at]), "first")
                machine.receive()
                saved = machine.save(f"before-{len(seen)}")
                machine.write(join(lines[: at + 1]), "first")
                yield saved, line, read(machine.shared_log.read_bytes()).events[-1]


def test_damage_is_kept_out_if_it_would_stop_anvil_and_only_then(tmp_path, machine, request):
    """Damage one field of an event in one way. anvil gets it once as it is, and once through the bridge."""
    full = request.config.getoption("--all-merges")
    recorded = histories.record(tmp_path, ("ann",), migrate=False, families=histories.FAMILIES if full else FEW)
    stopping, passed, needless, tried = Counter(), [], [], set()
    for saved, line, event in last_events(machine, recorded):
        for kind, path, payload in damaged(line.payload):
            is_sampled = full or line.action == "evidence.submitted" or path == ("decision",)
            if not is_sampled or (line.action, kind, path) in tried:
                continue
            tried.add((line.action, kind, path))
            machine.restore(saved)
            direct = parse(encode(exact(line.line) | {"payload_json": payload}))
            with (machine.workspace / "events.jsonl").open("ab") as log:
                log.write(join([direct]))
            if not anvils_error(machine):
                needless += [(kind, line.action, str(fault)) for fault in schemas.faults(direct)]
                continue
            stopping[kind] += 1
            machine.restore(saved)
            with machine.shared_log.open("ab") as log:
                log.write(encode(exact(event.line) | {"payload_json": payload}) + b"\n")
            machine.receive()
            if error := anvils_error(machine):
                passed.append((kind, line.action, ".".join(path), error))
    print(f"{len(tried)} tried. These stop anvil: {dict(stopping)}. These reach it:", *sorted(passed), sep="\n")
    assert not needless
    assert len(stopping) == 5 and not passed
