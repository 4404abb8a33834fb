"""Making a project's committed files committable, and its local files not."""

import os
from contextlib import suppress

from anvil_merge import system
from anvil_merge.git import marked_block
from anvil_merge.git.repo import GitRefuses, Repo
from anvil_merge.log import paths
from anvil_merge.storage import layout
from anvil_merge.storage.layout import Folder

# For clones and hosts without the driver. `install` overrides the merge attribute, and leaves this file alone.
_ATTRIBUTES = "".join(f"{name} merge=union text eol=lf\n" for name in paths.LOGS) + "allowed-findings merge=union\n"
_EXCLUDED = "".join(f"**/{paths.FOLDER}/{name}\n" for name in layout.IGNORED)


def write(folder: Folder, repo: Repo | None) -> list[str]:
    """Write the project's .gitattributes and ignore rules. Return the files outside its folder that changed.

    A rule that hides the log may be broad, like `*.jsonl`, or live in a global file. So it is overridden from nearer
    by, and deleted only if it names this log and nothing else.
    """
    marked_block.put(folder.file(".gitattributes"), _ATTRIBUTES)
    hidden = bool(repo and repo.ignoring(repo.relative(folder.path)))
    changed = _delete_exact_rule(folder, repo) if repo else []
    if marked_block.body(folder.file(".gitignore")) is None:
        rules = [*layout.IGNORED, *(f"!/{name}" for name in layout.COMMITTED)]
        if hidden:  # all of the folder was ignored, and only what must be committed is let through
            rules.insert(0, "*")
        marked_block.put(folder.file(".gitignore"), "".join(f"{rule}\n" for rule in rules))
    if hidden:
        changed.append(os.path.join(folder.root, ".gitignore"))
        marked_block.remove(changed[-1])  # the last matching rule wins
        marked_block.put(changed[-1], f"!/{paths.FOLDER}/\n")
    return changed


def _delete_exact_rule(folder: Folder, repo: Repo) -> list[str]:
    if not (rule := repo.ignoring(repo.relative(folder.log))):
        return []
    source, number, pattern = rule
    if repo.relative(os.path.join(os.path.dirname(source), pattern.lstrip("/"))) != repo.relative(folder.log):
        return []
    lines = system.contents(source).splitlines(keepends=True)
    system.replace(source, *lines[: number - 1], *lines[number:])
    return [source]


def exclude(repo: Repo) -> None:
    """Keep local files out of git on every branch, also where no .gitignore does."""
    marked_block.put(_exclude_file(repo.common_dir), _EXCLUDED)


def exclude_if_loose(folder: Folder, made: list[str]) -> None:
    """Call `exclude` if git would add files that we made. anvil writes no .gitignore, and we may not be installed."""
    if os.path.basename(folder.path) == paths.FOLDER and folder.worktree:
        with suppress(OSError, GitRefuses):  # a second user can read, though git will not open the clone for them
            if marked_block.body(_exclude_file(folder.worktree.common_dir)) == _EXCLUDED:  # so no git need start
                return
            repo = Repo.find(folder.root)
            if repo and not all(repo.ignoring(repo.relative(path)) for path in made):
                exclude(repo)


def _exclude_file(common_dir: str) -> str:
    return os.path.join(common_dir, "info", "exclude")
