"""Worktrees and branches of one clone, which see each other."""

from datetime import UTC, datetime, timedelta

from anvil_merge.api import Project

from support.shell import Clone

GIT = "git -c core.hooksPath=/dev/null"


def worktree(clone, name, start="HEAD"):
    """Add a worktree on a new branch. Its agent has the same name."""
    clone(f"{GIT} worktree add -q -b {name} ../{name} {start}")
    return Clone(clone.path.parent / name, clone.root.relative_to(clone.path))


def on_branch(clone, name, work):
    """Leave a branch, checked out nowhere, on which an agent of that name did some work."""
    other = worktree(clone, name)
    work(other.api)
    other.commit()
    clone(f"git worktree remove --force ../{name}")


def later(clone, minutes):
    return Project(clone.root, clone.name, clock=lambda: datetime.now(UTC) + timedelta(minutes=minutes))


def finish(project, task):
    project.claim(task)
    project.submit(task)
    project.review(task, approve=True)


def free(project):
    return [task["alias"] for task in project.next()["tasks"]]
