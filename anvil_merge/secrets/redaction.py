"""Taking secrets out of uncommitted events, and re-issuing all that descends from them or cites them."""

import re
from collections.abc import Container, Mapping
from typing import NamedTuple

from anvil_merge.anvil import carriers, digests
from anvil_merge.log.event import Event, Payload, encode, exact, parse
from anvil_merge.log.ids import is_sequence_id
from anvil_merge.log.rewrite import Rewriter
from anvil_merge.secrets import findings
from anvil_merge.secrets.findings import Finding
from anvil_merge.secrets.payload import redact
from anvil_merge.secrets.policy import Policy
from anvil_merge.secrets.rules.occurrences import Occurrences, is_distinctive


class Redaction(NamedTuple):
    replaced: dict[bytes, Event]  # by the old line
    findings: list[Finding]
    bound: dict[bytes, str]  # lines that cannot change, with their id and what binds them
    renames: dict[str, str]


def redact_events(lines: list[Event], allowed: Policy | Container[str]) -> Redaction:
    """Scrub lines, given in order. Nothing may be written if any is bound."""
    found = {line.line: findings.in_line(line.line) for line in lines}
    real = [finding for in_line in found.values() for finding in in_line if not findings.passes(finding, allowed)]
    if not real:
        return Redaction({}, [], {}, {})
    # A secret that its context gave away in one event may stand bare in the next.
    kinds = {finding.secret: finding.kind for finding in real}
    anywhere = Occurrences({secret: kind for secret, kind in kinds.items() if is_distinctive(secret)})
    secrets = {}
    for line, in_line in found.items():
        here = {secret: kind for _, _, kind, secret in anywhere.find(line.decode())}
        here = {secret: kind for secret, kind in here.items() if all(secret != finding.secret for finding in in_line)}
        if here := here | {
            finding.secret: finding.kind for finding in in_line if not findings.passes(finding, allowed)
        }:
            secrets[line] = here
    return rewrite(lines, secrets, {})._replace(findings=real)


def rewrite(lines: list[Event], secrets: Mapping[bytes, Mapping[str, str]], renames: Mapping[str, str]) -> Redaction:
    rewriter = Rewriter()
    rewriter.renames.update(renames)
    result = Redaction({}, [], {}, rewriter.renames)
    for line in lines:
        if line.line in secrets or rewriter.renames:
            try:
                if (new := _rewritten(line, secrets.get(line.line, {}), rewriter)).line != line.line:
                    result.replaced[line.line] = new
            except digests.Bound as cause:
                result.bound[line.line] = f"{line.id} is bound by {cause}"
    return result


def _rewritten(event: Event, secrets: Mapping[str, str], rewriter: Rewriter) -> Event:
    if held := carriers.cargo(event):
        return _carried_again(event, held, secrets, rewriter)
    old = exact(event.line)
    edited = redact(old, secrets) if secrets else old
    digests.rebind(old, edited, rewriter.renames)
    fields = rewriter.fields(event, edited)
    if fields == old:
        return event
    _check_citations(old.get("payload_json", {}), fields.get("payload_json", {}))
    if is_sequence_id(event.id):
        return parse(encode(fields))
    return rewriter.issue(event, fields, fields.get("parent_event_id"), fields.get("lamport"))


def _carried_again(carrier: Event, held: Event, secrets: Mapping[str, str], rewriter: Rewriter) -> Event:
    """A reason may quote a title or an old id, and an old id is a hash of the secret."""
    new = _rewritten(held, secrets, rewriter)
    reason = redact(carriers.reason(carrier), secrets)
    reason = re.sub(r"E-[0-9a-f]{12}", lambda found: rewriter.renames.get(found[0], found[0]), reason)
    if new is held and reason == carriers.reason(carrier):
        return carrier
    again = carriers.carry(new, str(carrier.payload.get("task_id", "")), reason)
    rewriter.renames[carrier.id] = again.id
    return again


def _check_citations(before: Payload, after: Payload) -> None:
    if before.get("invalidation") != after.get("invalidation"):
        raise digests.Bound("the digest of a voided acceptance")
