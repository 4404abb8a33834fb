"""Reading the JSON of Beads and of `gh issue list`. Either may be an array, or a record a line."""

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from anvil_merge.state.fields import instant
from anvil_merge.state.statuses import TaskStatus
from anvil_merge.writes.importing.issues import BadRecord, Comment, Issue, TaskList


def _word(value: Any) -> Any:
    """Return a keyword, such as a status, in one spelling."""
    return unicodedata.normalize("NFKC", value).strip(" .").lower() if isinstance(value, str) else value


Word = Annotated[str, BeforeValidator(_word)]
Name = Annotated[str, Field(pattern=r"\S")]
Records = list[tuple[int, Any]]  # each with the line on which it starts

_PRIORITIES = ("critical", "high", "medium", "low", "low")  # for 0 to 4
_PRIORITY_LABEL = re.compile(r"(?i)(?:priority\W*)?p([0-4])|priority\W*(critical|high|medium|low)")
_WORKABLE = ("open", "in_progress", "hooked")
_PARENT_LINKS = ("parent-child", "parent")
_GAP, _GAP_IN_ARRAY = re.compile(r"\s*"), re.compile(r"[\s,]*")
_GH_COMMAND = "gh issue list --state all --limit 10000 --json number,title,body,state,labels,url,comments,milestone"


class Record(BaseModel):
    """An object in which null stands for a missing field. The fields that we do not read are in `model_extra`."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given


class BeadsLink(Record):
    depends_on_id: Name
    type: Word = "blocks"


class BeadsComment(Record):
    author: str = ""
    text: str
    created_at: str = ""


class Bead(Record):
    id: Name
    title: Name
    status: Word = "open"
    priority: int = Field(2, ge=0, le=4)
    issue_type: Word = "task"
    created_at: str = ""
    description: str = ""
    design: str = ""
    acceptance_criteria: str = ""
    notes: str = ""
    close_reason: str = ""
    labels: list[Name] = []
    comments: list[BeadsComment] = []
    dependencies: list[BeadsLink] = []


class GitHubLabel(Record):
    name: Name


class GitHubAuthor(Record):
    login: str = ""


class GitHubComment(Record):
    author: GitHubAuthor = GitHubAuthor()
    body: str
    created_at: str = Field("", alias="createdAt")


class GitHubMilestone(Record):
    number: int
    title: Name
    description: str = ""


class GitHubIssue(Record):
    number: int
    title: Name
    state: Annotated[Literal["open", "closed"], BeforeValidator(_word)]
    state_reason: Word = Field("", alias="stateReason")
    url: Name
    body: str = ""
    labels: list[GitHubLabel] = []
    comments: list[GitHubComment] = []
    milestone: GitHubMilestone | None = None


R = TypeVar("R", bound=Record)


def read(source: str) -> TaskList:
    records = list(_records(source))
    is_github = any(isinstance(record, dict) and "number" in record for _, record in records)
    return _from_github(records) if is_github or not records else _from_beads(records)


def _records(source: str) -> Iterator[tuple[int, Any]]:
    """Yield each record with its line. They are decoded one by one, as a decoded array does not keep positions."""
    source, decode, gap = source.rstrip(), json.JSONDecoder().raw_decode, _GAP
    start, end, line, counted = 0, len(source), 1, 0
    if source.lstrip().startswith("["):
        if not source.endswith("]"):
            raise BadRecord(source.count("\n") + 1, "the list does not end with ], so some of it may be missing")
        start, end, gap = source.index("[") + 1, end - 1, _GAP_IN_ARRAY
    while (skipped := gap.match(source, start)) and (start := skipped.end()) < end:
        line, counted = line + source.count("\n", counted, start), start
        try:
            record, start = decode(source, start)
        except (ValueError, RecursionError) as error:
            raise BadRecord(line, f"the record that starts here is not JSON ({error})") from None
        if start > end:
            raise BadRecord(line, "the list is not closed")
        yield line, record


def _checked(model: type[R], line: int, record: Any, found: TaskList, place: str = "") -> R:
    """Validate a record, and count the fields that are left out. An error quotes no value, which may be a secret."""
    try:
        checked = model.model_validate(record)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        message = "it is blank" if error.get("ctx") == {"pattern": r"\S"} else error["msg"]
        if error["type"] == "missing" and model is GitHubIssue:
            message += f". Export with `{_GH_COMMAND}`"
        raise BadRecord(line, f"{place}{'.'.join(map(str, error['loc'])) or 'the record'}: {message}") from None
    found.left_out.update(f"the field {key}" for key, value in (checked.model_extra or {}).items() if value)
    return checked


def _from_github(records: Records) -> TaskList:
    found, milestones = TaskList("github"), {}
    checked = [
        (line, _checked(GitHubIssue, line, record, found, f"entry {number} of the list: "))
        for number, (line, record) in enumerate(records, 1)
    ]
    for line, issue in sorted(checked, key=lambda pair: pair[1].number):
        feature = ""
        if milestone := issue.milestone:
            feature = f"{issue.url.rpartition('/issues/')[0]}/milestone/{milestone.number}"
            milestones[feature] = Issue(feature, "", line, milestone.title, milestone.description, is_feature=True)
        status = TaskStatus.READY
        if issue.state == "closed":
            is_dropped = issue.state_reason in ("not_planned", "duplicate")
            status = TaskStatus.CLOSED if is_dropped else TaskStatus.DONE
        labels = [label.name for label in issue.labels]
        task = Issue(
            key=issue.url,
            old_id=f"#{issue.number}",
            line=line,
            title=issue.title,
            description=f"{issue.body}\n\n{issue.url}".lstrip("\n"),
            status=status,
            priority=_priority_in(labels),
            labels=labels,
            comments=[Comment(author=c.author.login, text=c.body, created_at=c.created_at) for c in issue.comments],
            feature=feature,
        )
        found.issues.append(task)
    found.issues += milestones.values()
    return found


def _priority_in(labels: list[str]) -> str:
    """GitHub has no priorities, so teams use labels such as P1 or `priority: high`."""
    for match in filter(None, map(_PRIORITY_LABEL.fullmatch, labels)):
        return _PRIORITIES[int(match[1])] if match[1] else match[2].lower()
    return "medium"


def _from_beads(records: Records) -> TaskList:
    found, beads = TaskList("beads"), []
    for line, record in records:
        if isinstance(record, dict) and (what := _not_work(record)):
            found.left_out[what] += 1
        else:
            beads.append((line, _checked(Bead, line, record, found)))
    beads.sort(key=lambda pair: made.timestamp() if (made := instant(pair[1].created_at)) else 0.0)
    by_id = {bead.id: bead for _, bead in beads}
    found.issues = [_from_bead(line, bead, by_id, found) for line, bead in beads]
    return found


def _not_work(record: dict[str, Any]) -> str:
    if _word(record.get("status")) == "tombstone":
        return "deleted issues"
    is_other = record.get("_type", "issue") != "issue" or record.get("ephemeral") or record.get("is_template")
    return "templates, ephemeral issues and other records" if is_other else ""


def _from_bead(line: int, bead: Bead, by_id: dict[str, Bead], found: TaskList) -> Issue:
    blockers = [f"beads {link.depends_on_id}" for link in bead.dependencies if link.type == "blocks"]
    epic = _epic_above(bead, by_id)
    for link in bead.dependencies:
        if link.type != "blocks" and (link.type not in _PARENT_LINKS or link.depends_on_id != epic or _is_epic(bead)):
            found.left_out[f"links of type {link.type}"] += 1
    labels = [*bead.labels, bead.issue_type] if bead.issue_type not in ("task", "epic", "") else [*bead.labels]
    word = bead.status or "open"
    if word in ("closed", "done"):
        status = TaskStatus.DONE
    elif word in _WORKABLE or (word == "blocked" and blockers):
        status = TaskStatus.READY
        found.left_out["who is at work on an issue, so it is ready"] += word in _WORKABLE[1:]
    else:  # deferred, pinned or a team's own: Beads offers none of them to an agent
        status = TaskStatus.CLOSED
        labels.append(word)
        found.left_out[f"the status {word}, so the task is closed, with that label, until it is reopened"] += 1
    parts = {"Design": bead.design, "Acceptance criteria": bead.acceptance_criteria, "Notes": bead.notes}
    parts["Why it was closed"] = bead.close_reason
    sections = [bead.description, *(f"## {heading}\n\n{text}" for heading, text in parts.items() if text)]
    return Issue(
        key=f"beads {bead.id}",
        old_id=bead.id,
        line=line,
        title=bead.title,
        description="\n\n".join(filter(None, sections)),
        status=status,
        priority=_PRIORITIES[bead.priority],
        labels=labels,
        comments=[Comment(author=c.author, text=c.text, created_at=c.created_at) for c in bead.comments],
        blockers=blockers,
        feature=f"beads {epic}" if epic else "",
        is_feature=_is_epic(bead),
    )


def _is_epic(bead: Bead) -> bool:
    return bead.issue_type == "epic"


def _epic_above(bead: Bead, by_id: dict[str, Bead]) -> str:
    """Return the id of the nearest epic among an issue's parents, or ""."""
    seen = {bead.id}
    while parents := [
        by_id[link.depends_on_id]
        for link in bead.dependencies
        if link.type in _PARENT_LINKS and link.depends_on_id in by_id and link.depends_on_id not in seen
    ]:
        if _is_epic(bead := max(parents, key=_is_epic)):
            return bead.id
        seen.add(bead.id)
    return ""
