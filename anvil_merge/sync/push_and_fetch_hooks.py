"""What git's hooks ask of shared state. Each returns words for the user, and prints nothing."""

from anvil_merge.errors import Refusal, describe
from anvil_merge.git import push_command
from anvil_merge.storage import store_lookup
from anvil_merge.storage.state_branch import place
from anvil_merge.sync import local_catch_up
from anvil_merge.sync.loop import Sync
from anvil_merge.sync.time_limit import TimeLimit
from anvil_merge.wording import count

_SECONDS_ON_PUSH = 10.0  # the user is waiting for their own push


def on_push(start: str) -> list[str]:
    """Publish the state along with the user's push. Whatever goes wrong here, that push goes on."""
    if not (store := store_lookup.shared_in_clone(start)):
        return []
    try:
        sync, options = Sync(store, limit=TimeLimit(_SECONDS_ON_PUSH)), push_command.options()
        remote = sync.branch.remote
        if options and options.dry_run:
            return []
        sync.pull_from_this_clone()
        store.refresh()
        if not store.unpublished():
            return store.reporter.take()
        if options is None:
            return ["the shared state was not published, as this may be a dry run. Run `anvil-merge sync`."]
        sync.run()
    except (Refusal, OSError) as problem:
        return [f"the shared state was not published: {describe(problem)}"]
    lines = store.reporter.take()
    if sync.sent:
        lines.append(f"published {count(sync.sent, 'event')} to {place(remote.name)}.")
    if sync.conflicts:
        lines.append("competing work was settled. `anvil-merge conflicts` says who lost.")
    if sync.problem:
        lines.append(f"the shared state is kept for `anvil-merge sync`, and your push goes on: {sync.problem}")
    return lines


def on_fetch(start: str) -> list[str]:
    """Take in what a fetch brought at once. anvil needs this, and so does a partial clone, which lacks the files."""
    if not (store := store_lookup.shared_in_clone(start)):
        return []
    local_catch_up.catch_up(store, may_fetch=True)
    return store.reporter.take()
