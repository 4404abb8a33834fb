"""`Project`, the one public class. Each of its bases holds the methods for one kind of work."""

import os

from anvil_merge import system
from anvil_merge.api.appending import Appending
from anvil_merge.api.claiming import Claiming
from anvil_merge.api.discarding import Discarding
from anvil_merge.api.identity import Identity
from anvil_merge.api.keeping import Keeping
from anvil_merge.api.planning import Planning
from anvil_merge.api.prds import Prds
from anvil_merge.api.reviewing import Reviewing
from anvil_merge.api.sharing import Sharing
from anvil_merge.errors import Refusal
from anvil_merge.log.event import timestamp_of
from anvil_merge.log.paths import FOLDER, shown
from anvil_merge.storage import config, logfile
from anvil_merge.storage.layout import Folder


class Project(Planning, Appending, Claiming, Reviewing, Prds, Sharing, Identity, Discarding, Keeping):
    """The project at or above a path. Every method takes ids or aliases, and raises `Refusal` if it does nothing.

    One instance serves one thread. Any number of threads and processes may each have their own.
    """

    @classmethod
    def init(
        cls, path: str | os.PathLike[str] = ".", name: str | None = None, local: bool = False, actor: str | None = None
    ) -> "Project":
        """Start a project in a folder. Its storage is git, unless `local` or an existing config says otherwise."""
        from anvil_merge.anvil import advice
        from anvil_merge.git.repo import Repo
        from anvil_merge.install import ignores

        folder = Folder(os.path.join(path, FOLDER))
        if folder.worktree and os.path.exists(folder.as_shared().log):
            raise Refusal("this project already exists, in shared state. `anvil-merge status` shows what it holds.")
        if system.contents(folder.log).strip():
            raise Refusal(f"{shown(folder.log)} already exists. `anvil-merge status` shows what it holds.")
        os.makedirs(folder.root, exist_ok=True)
        advice.refuse_if_unshared(folder.root)
        if (repo := Repo.find(folder.root)) and (why := repo.why_absent(folder.root, above=False)):
            raise Refusal(why)
        if repo and repo.blob(f"HEAD:{repo.relative(folder.log)}"):
            raise Refusal(f"{shown(folder.log)} is empty, but git holds its events. Restore it with `git restore`.")
        os.makedirs(folder.path, exist_ok=True)
        local = local or config.storage(folder) == "local"
        config.set_storage(folder, "local" if local else "git")
        if local:
            system.replace(folder.file(".gitignore"), b"*\n")
        else:
            ignores.write(folder, repo)
        logfile.create(folder)
        project, name = cls(folder.root, actor), name or os.path.basename(folder.root) or "project"
        with project._writing() as work:
            now = timestamp_of(work.clock())
            payload = {"id": name, "name": name, "description": "", "created_at": now, "updated_at": now}
            work.add(project.actor, "project.created", "project", name, payload)
        return project
