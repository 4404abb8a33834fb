"""Taking secrets out of uncommitted events, and re-issuing all that descends from them or cites them."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from anvil_merge.anvil import digest_rebinding
from anvil_merge.log import carriers
from anvil_merge.log.event import Event, Payload, encode, exact, parse
from anvil_merge.log.id_rewrite import Rewriter
from anvil_merge.log.ids import is_sequence_id
from anvil_merge.secrets import scanner
from anvil_merge.secrets.encodings import from_base64
from anvil_merge.secrets.known_secrets import Occurrences, is_distinctive
from anvil_merge.secrets.payload import redact
from anvil_merge.secrets.policy import Policy
from anvil_merge.secrets.scanner import Finding
from anvil_merge.secrets.spans import TeamRules


class RewriteCause(StrEnum):
    """Why a line is rewritten."""

    SECRET = "secret"
    REPEAT = "repeat"  # it has the text of another line's secret, with nothing to give it away
    FOLLOWS = "follows"  # only its ids and digests change


class Redaction(NamedTuple):
    replaced: dict[bytes, Event]  # by the old line
    findings: list[Finding]
    bound: dict[bytes, str]  # lines that cannot change, with their id and what binds them
    renames: dict[str, str]
    causes: Mapping[bytes, RewriteCause] = {}  # of the old lines whose text changes


def redact_events(lines: list[Event], policy: Policy) -> Redaction:
    """Scrub lines, given in order. Nothing may be written if any is bound."""
    judged = {line.line: scanner.judge(line.line, policy) for line in lines}
    real = [finding for in_line in judged.values() for finding in in_line.real]
    if not real:
        return Redaction({}, [], {}, {})
    # A secret that its context gave away in one event may stand bare in the next.
    kinds = {finding.secret: finding.kind for finding in real}
    anywhere = Occurrences({secret: kind for secret, kind in kinds.items() if is_distinctive(secret)})
    secrets = {}
    for line, in_line in judged.items():
        allowed = {finding.secret for finding in in_line.allowed}
        here = {span.secret: span.kind for span in anywhere.find(_readable(line)) if span.secret not in allowed}
        if here := here | {finding.secret: finding.kind for finding in in_line.real}:
            secrets[line] = here
    causes = {line: RewriteCause.SECRET if judged[line].real else RewriteCause.REPEAT for line in secrets}
    return rewrite(lines, secrets, {}, policy.rules)._replace(findings=real, causes=causes)


def _readable(line: bytes) -> str:
    """Return a line's text, followed by what its base64 fields hold."""
    text = line.decode()
    encoded = re.findall(r'_base64\\?": ?\\?"([\w+/=]+)', text)
    return "\n".join([text, *(from_base64(field) or "" for field in encoded)])


def rewrite(
    lines: list[Event], secrets: Mapping[bytes, Mapping[str, str]], renames: Mapping[str, str], team: TeamRules = ()
) -> Redaction:
    rewriter = Rewriter()
    rewriter.renames.update(renames)
    result = Redaction({}, [], {}, rewriter.renames)
    for line in lines:
        if line.line in secrets or rewriter.renames:
            try:
                if (new := _rewritten(line, secrets.get(line.line, {}), team, rewriter)).line != line.line:
                    result.replaced[line.line] = new
            except digest_rebinding.Bound as cause:
                result.bound[line.line] = f"{line.id} is bound by {cause}"
    return result


def _rewritten(event: Event, secrets: Mapping[str, str], team: TeamRules, rewriter: Rewriter) -> Event:
    if cargo := carriers.cargo(event):
        return _carried_again(event, cargo, secrets, team, rewriter)
    old = exact(event.line)
    edited = redact(old, secrets, team) if secrets else old
    digest_rebinding.rebind(old, edited, rewriter.renames)
    fields = rewriter.fields(event, edited)
    if fields == old:
        return event
    _check_citations(old.get("payload_json", {}), fields.get("payload_json", {}))
    if is_sequence_id(event.id):
        return parse(encode(fields))
    return rewriter.issue(event, fields, fields.get("parent_event_id"), fields.get("lamport"))


def _carried_again(
    carrier: Event, cargo: Event, secrets: Mapping[str, str], team: TeamRules, rewriter: Rewriter
) -> Event:
    """Return a carrier with its cargo and its reason rewritten.

    A reason may quote a title or an old id, and an old id is a hash of the secret.
    """
    new = _rewritten(cargo, secrets, team, rewriter)
    reason = redact(carriers.reason(carrier), secrets, team)
    reason = re.sub(r"E-[0-9a-f]{12}", lambda found: rewriter.renames.get(found[0], found[0]), reason)
    if new is cargo and reason == carriers.reason(carrier):
        return carrier
    again = carriers.carry(new, str(carrier.payload.get("task_id", "")), reason)
    rewriter.renames[carrier.id] = again.id
    return again


def _check_citations(before: Payload, after: Payload) -> None:
    if before.get("invalidation") != after.get("invalidation"):
        raise digest_rebinding.Bound("the digest of a voided acceptance")
