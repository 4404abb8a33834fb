"""Copying a task from one text of a PRD to another, with the feature and the requirements that it needs."""

import re

from anvil_merge.state.model import Task

_NOT_PROSE = re.compile(r"<!--.*?-->|^(```|~~~).*?^\1", re.DOTALL | re.MULTILINE)  # a heading in these is none
_DEPENDENCIES = re.compile(r"^\*\*Dependencies:?\*\*.*", re.MULTILINE | re.IGNORECASE)


def bare(entity_id: str) -> str:
    """Take the PRD's prefix off an id. The task `next:T001` is `T001` in the text of the PRD `next`."""
    return entity_id.rpartition(":")[2]


def section(text: str, entity_id: str) -> str:
    """Return a task's or a feature's heading with all that is under it, or "" if the text has none."""
    span = _span(text, rf"###\s+(\S+:)?{re.escape(bare(entity_id))}:?\s", until="#{2,3} ")
    return text[span] if span else ""


def with_task(text: str, task: Task, source: str, id_in_source: str) -> str:
    """Add a task's section from `source`. A merge may have given new ids to it and to what it depends on."""
    if not section(text, task.feature_id) and (feature := section(source, task.feature_id)):
        for name in re.findall(r"\bR\d+\b", feature):
            bullet = re.compile(rf"^- +{name}\b.*", re.MULTILINE)
            if not bullet.search(text) and (requirement := bullet.search(source)):
                text = _appended(text, "Requirements", requirement[0], gap="\n")
        text = _appended(text, "Features", feature)
    body = section(source, id_in_source).partition("\n")[2]
    dependencies = ", ".join(task.dependencies)
    body = _DEPENDENCIES.sub(lambda _: f"**Dependencies:** {dependencies}" if dependencies else "", body)
    return _appended(text, "Tasks", f"### {bare(task.id)}: {task.title}\n{body}")


def _appended(text: str, part: str, addition: str, gap: str = "\n\n") -> str:
    span = _span(text, rf"## +{part}\s*$", until="## ")
    if span is None:
        return f"{text.rstrip()}\n\n## {part}\n\n{addition.strip()}\n"
    return f"{text[: span.stop].rstrip()}{gap}{addition.strip()}\n\n{text[span.stop :]}"


def _span(text: str, heading: str, until: str) -> slice | None:
    prose = _NOT_PROSE.sub(lambda hidden: " " * len(hidden[0]), text)
    start = re.search(f"^{heading}", prose, re.MULTILINE | re.IGNORECASE)
    if start is None:
        return None
    end = re.compile(f"^{until}", re.MULTILINE).search(prose, start.end())
    return slice(start.start(), end.start() if end else len(text))
