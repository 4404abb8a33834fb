"""Setting a project and a clone up: `init`, `install` and `doctor`."""

import os

from anvil_merge import system
from anvil_merge.anvil.workspace import advice_if_unshared
from anvil_merge.errors import Code, Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.install import doctor as examination
from anvil_merge.install import installer
from anvil_merge.log.paths import FOLDER, shown
from anvil_merge.results import Examined, Installed
from anvil_merge.storage import gitignore, log_mode, removed_worktrees, store_lookup, unjoined_clone
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.state_branch import place
from anvil_merge.sync import doctor_checks, joining


def create_project(path: str, local: bool) -> Folder:
    """Make an empty log in a folder, with the files that go beside it. Refuse where a project exists."""
    folder = Folder(os.path.join(path, FOLDER))
    if folder.is_frozen:
        raise Refusal("this project already exists, in shared state. `anvil-merge status` shows what it holds.")
    if system.contents(folder.log).strip():
        raise Refusal(f"{shown(folder.log)} already exists. `anvil-merge status` shows what it holds.")
    if unjoined_clone.awaits_joining(folder):
        raise Refusal(unjoined_clone.HOW_TO_JOIN, Code.NOT_JOINED)
    system.make_folder(folder.root)
    if advice := advice_if_unshared(folder.root):  # anvil would ignore a second project, or crash on it
        raise Refusal(advice)
    if (repo := Repo.find(folder.root)) and (why := repo.why_absent(folder.root, above=False)):
        raise Refusal(why)
    if repo and repo.blob(f"HEAD:{repo.relative(folder.log)}"):
        raise Refusal(f"{shown(folder.log)} is empty, but git holds its events. Restore it with `git restore`.")
    system.make_folder(folder.path)
    local = local or log_mode.storage(folder) == "local"
    log_mode.set_storage(folder, "local" if local else "git")
    if local:
        system.replace(folder.file(".gitignore"), b"*\n")
    else:
        gitignore.write(folder, repo)
    store_lookup.in_worktree(folder, local=False).create()  # which also sets an earlier log's pending events aside
    return folder


def install(start: str, diff: bool | None, hook_files: bool) -> Installed:
    """Register the driver and hooks, join the team's shared state if there is any, and try the secret gate."""
    repo, notices = Repo.require(start), []
    installer.install(repo, diff, hook_files)
    if store := joining.join_if_shared(repo, start):
        notices = [f"This clone uses the shared state of {place(store.remote)}.", *store.reporter.take()]
    elif not Folder.find(start) and (unshared := advice_if_unshared(repo.top)):
        notices = [unshared]
    faults = [check for check in examination.gate(repo) if not check["ok"]]
    next_step = "Next: `anvil-merge share` gives the team a task list, in the folder where you run it."
    if store or Folder.find(start):
        next_step = "Next: `anvil-merge next` lists the free tasks, and `anvil-merge guide` prints an agent's loop."
    return Installed(top=repo.top, faults=faults, next_step=next_step, notices=notices)


def uninstall(start: str) -> str:
    """Undo `install`, and return the top of the worktree."""
    installer.uninstall(repo := Repo.require(start))
    return repo.top


def doctor(start: str, fix: bool) -> tuple[Examined, bool]:
    """Check a clone. With `fix`, install again if that mends a fault. Also return whether it did."""
    repo = Repo.require(start)
    found = examination.examine(repo)
    if installed_again := fix and any(check["fix"] == examination.INSTALL for check in found):
        installer.install(repo)
        found = examination.examine(repo)
    unchecked: list[str] = []
    found += doctor_checks.examine(repo, os.path.abspath(start), unchecked)
    store = store_lookup.find(start)
    for left in removed_worktrees.stranded(store) if store else []:
        found.append(examination.check("pending writes", False, str(left), "anvil-merge recover"))
    remarks = [*unchecked, *examination.advice(repo), *doctor_checks.advice(os.path.abspath(start))]
    return Examined(ok=all(check["ok"] for check in found), checks=found, advice=remarks), installed_again
