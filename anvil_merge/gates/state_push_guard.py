"""What the user's own push may not do to shared state: send it to another repository, rewind it, or delete it."""

from anvil_merge.git import push_command
from anvil_merge.git.repo import Repo
from anvil_merge.storage import home_route, state_branch
from anvil_merge.storage import project_home as homes
from anvil_merge.storage.clone_database import CloneDatabase
from anvil_merge.storage.home_route import Address, Remotes
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.project_home import Home
from anvil_merge.storage.state_branch import BRANCH


def objection(repo: Repo, name: str, url: str, updates: str) -> str:
    """Say what is wrong with a push, or return "". The arguments are those of pre-push, and its input."""
    rows = [words[-3:] for line in updates.splitlines() if len(words := line.split()) >= 4]
    address, remotes = Address.of(url or name, repo.top), Remotes(repo)
    shared = next((folder for folder in Folder.with_data_in_clone(repo.top) if folder.is_frozen), None)
    own = home_route.route_of(CloneDatabase(shared), remotes) if shared else None
    for sent, ref, _ in rows:
        if (named := homes.named_by(repo, sent)) and (named.is_signpost or state_branch.is_state(repo, sent)):
            route = own or (remotes.to(named) if named.repository else None)
            if route and route.address != address:
                return (
                    f"this push would send the shared state, as {ref}, to a repository that is not its home, "
                    f"{route.home.repository}. Push only the branches that you name, or move the state with "
                    "`anvil-merge share --remote NAME`."
                )
    if own and own.home.repository and not address.leads_to(own.home):
        return ""
    guarded = {own.home.ref} if own else {Home().ref, Home(hidden=True).ref}
    for sent, ref, replaced in rows:
        if ref in guarded and not sent.strip("0"):
            return f"this push would delete {BRANCH}, which holds the team's state."
        if ref in guarded and replaced.strip("0") and not repo.is_ancestor(replaced, sent):
            return (
                f"this push would rewind {BRANCH}, and take claims from the team. Push only the branches that you name."
            )
    if own and not repo.commit(own.home.ref) and _is_mirror(remotes, name):
        return f"a mirror push would delete {BRANCH}, which holds the team's state. Push with --all and --tags instead."
    return ""


def _is_mirror(remotes: Remotes, name: str) -> bool:
    options = push_command.options()
    return bool(options and options.mirror) or remotes.config.is_true(f"remote.{name}.mirror")
