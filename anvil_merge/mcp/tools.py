"""What the MCP server offers, in words for an agent.

Each tool is the method of `Project` with its name. Its types and defaults come from that method's signature.
"""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

WORKER_TOOLS = (
    "claim_next",
    "next",
    "show",
    "note",
    "renew",
    "release",
    "submit",
    "sync",
)  # those that the guide names


class Effect(Enum):
    READS = auto()
    ADDS = auto()  # it takes nothing from anyone
    REPLACES = auto()  # it can end or overwrite something that stands. The log still keeps what was there.


class Tool(NamedTuple):
    name: str
    description: str
    effect: Effect
    parameters: Mapping[str, str] = {}
    repeatable: bool = True  # a second call with the same arguments changes nothing more
    uses_network: bool = False
    result_key: str = ""  # if the method returns a list: an MCP result must be an object
    needs: str = ""  # an id that the method lets a person leave out, and that an agent must give


_TASK = "The task's id or alias."
_HERE = "Look at this worktree only, and not at the clone's other worktrees and branches."
_LEASE = "Minutes from now until others may take the task."
_OFFLINE = "Do not publish it. Someone else may then get the task too."
_OWN_CLAIM = "The claim or its task. Leave it out if you hold only one."
_PRD = "The PRD's id, if the project has several."
_PRIORITY = "critical, high, medium or low."
_FILTER = {"labels": "Only tasks with all of these labels.", "feature": "Only this feature's tasks."}
_PRD_TEXT = {"source": "The whole PRD in Markdown. Its first `# heading` is its title.", "prd": _PRD}

COMMON_PARAMETERS = {
    "actor": "Who acts. The default is the server's --actor.",
    "worktree": "The path of the git worktree that this call is for. The default is the server's.",
    "cursor": "The `next_cursor` of the page before. Give the other arguments as you did then.",
}

TOOLS = (
    Tool(
        "next",
        "List the tasks that you could claim now, best first, and what each other open task waits for.",
        Effect.READS,
        {"limit": "At most so many tasks.", "here": _HERE, **_FILTER},
    ),
    Tool(
        "status",
        "List the tasks, claims, features and PRDs.",
        Effect.READS,
        {
            "ended_claims": "List claims that have ended too.",
            "everywhere": "Include the clone's other worktrees and branches, as `status --all` does.",
            **_FILTER,
            "statuses": "Only tasks in any of these, such as ready, blocked, claimed, needs_review, done or closed.",
            "search": "Only tasks with this text in their ids, title, labels or description.",
        },
    ),
    Tool(
        "show",
        "Describe one task, claim, feature, PRD, bundle, submission or event. For an event, name its commit too.",
        Effect.READS,
        {"id": "Its id or alias.", "everywhere": "Show it as the whole clone has it, and not this worktree alone."},
    ),
    Tool(
        "log",
        "List the latest events, oldest first. Each further page goes further back.",
        Effect.READS,
        {
            "id": "Only the events about this id or alias, archived ones too.",
            "actor": "Only the events of this actor: `agent-1`, or `agent-1 (Lena)` for one device.",
            "action": "Only this action, or all that start with this word, such as `claim`.",
            "limit": "At most so many on a page.",
        },
        result_key="events",
    ),
    Tool(
        "conflicts",
        "List the events that were set aside, with who won, why, and what to do.",
        Effect.READS,
        {
            "branch": "List what a merge of this branch would set aside. Nothing is merged.",
            "since": "Only what was set aside after this git revision.",
        },
        result_key="conflicts",
    ),
    Tool(
        "diff",
        "Say how the state differs between two git revisions.",
        Effect.READS,
        {"revisions": "`A..B`, `A...B`, or one revision to compare with the worktree. The default is HEAD."},
    ),
    Tool(
        "actors",
        "List each name and device that has written, with its last activity and its committers.",
        Effect.READS,
        result_key="actors",
    ),
    Tool(
        "claim_next",
        "Claim the best task that is free, in one step. With shared state this asks the remote.",
        Effect.ADDS,
        {
            "lease_minutes": _LEASE,
            "here": _HERE,
            **_FILTER,
            "offline": _OFFLINE,
            "wait": "Seconds to wait for one, up to 40.",
        },
        repeatable=False,
        uses_network=True,
    ),
    Tool(
        "claim",
        "Claim a task. With shared state this asks the remote.",
        Effect.REPLACES,
        {
            "task": _TASK,
            "lease_minutes": _LEASE,
            "force": "Override unfinished dependencies and shared files, and take over your claim from another device.",
            "here": _HERE,
            "offline": _OFFLINE,
        },
        uses_network=True,
    ),
    Tool(
        "renew",
        "Extend your lease. With shared state this tells the remote.",
        Effect.ADDS,
        {"id": _OWN_CLAIM, "lease_minutes": _LEASE},
        repeatable=False,
        uses_network=True,
    ),
    Tool(
        "release",
        "Give up a claim, so that others can take the task.",
        Effect.REPLACES,
        {"id": _OWN_CLAIM, "reason": "Why, for whoever comes next.", "force": "Release someone else's claim."},
        uses_network=True,
    ),
    Tool(
        "submit",
        "Hand in a task that you hold, for review. This ends your claim. With shared state it tells the remote.",
        Effect.ADDS,
        {
            "task": _TASK,
            "commands": "The commands that you ran to check the work.",
            "files": "The files that you changed.",
            "next": "Also claim the next free task. The result's `next` is that claim, or null.",
            "lease_minutes": _LEASE,
            **_FILTER,
            "output": "What the commands printed. It stays in this clone.",
            "share_output": "Put the output's end in the log, for the reviewer.",
            "branch": "The work's branch, if not the worktree's.",
            "commit": "The work's commit, if not the branch's latest.",
            "pr": "The URL of its pull request.",
        },
        uses_network=True,
    ),
    Tool(
        "review",
        "Judge a submitted task. An approved one is done, and a rejected one can be claimed again.",
        Effect.REPLACES,
        {"task": _TASK, "approve": "True to approve, false to reject.", "notes": "Your reasons."},
        uses_network=True,
    ),
    Tool(
        "review_all",
        "Give several submitted tasks one decision, or none of them.",
        Effect.REPLACES,
        {"tasks": "Their ids or aliases.", "approve": "True to approve, false to reject.", "notes": "Your reasons."},
        uses_network=True,
        result_key="reviews",
    ),
    Tool(
        "mark_landed",
        "Say that a task's code is merged into the target branch, where git cannot tell. Tasks that wait for it start.",
        Effect.REPLACES,
        {"task": _TASK},
        uses_network=True,
    ),
    Tool(
        "sync",
        "Exchange shared state with the remote: fetch, merge and push. It never forces a push.",
        Effect.ADDS,
        {"task": "A task that you claimed. The result's `task.held` then says whether it is still yours."},
        uses_network=True,
    ),
    Tool(
        "keep",
        "Make a claim, submission or task that was set aside count, and set its rival aside. This overrules the merge, "
        "so do it only when the team has chosen that work.",
        Effect.REPLACES,
        {"id": "What was set aside, as `conflicts` names it."},
        uses_network=True,
    ),
    Tool(
        "discard",
        "Take back a write that is not committed yet, and every later one in this worktree, whoever made it. They go "
        "to a backup.",
        Effect.REPLACES,
        {"first": "The `event_id` of the first write to drop.", "dry_run": "List them, and drop none."},
        needs="first",
    ),
    Tool(
        "add_feature",
        "Add a feature, under which tasks can be grouped.",
        Effect.ADDS,
        {"title": "One line.", "description": "What it is for."},
        repeatable=False,
    ),
    Tool(
        "add_task",
        "Add a task. It can be claimed once its dependencies are done.",
        Effect.ADDS,
        {
            "title": "One line.",
            "feature": "The id or alias of its feature.",
            "dependencies": "The tasks that must be done first.",
            "files": "The files that it is likely to change. Two actors cannot hold tasks that share one.",
            "description": "What to do, and how to know that it is done.",
            "labels": "Words by which agents can choose it.",
            "priority": _PRIORITY,
        },
        repeatable=False,
    ),
    Tool(
        "edit_task",
        "Change the given fields of a task, and leave the others.",
        Effect.REPLACES,
        {
            "task": _TASK,
            "title": "The new title.",
            "description": "The new description.",
            "priority": _PRIORITY,
            "files": "The whole new list of likely files.",
            "dependencies": "The whole new list of tasks that must be done first.",
            "labels": "The whole new list of labels.",
            "feature": 'Its new feature, or "" for none.',
        },
        repeatable=False,
    ),
    Tool(
        "import_tasks",
        "Add the issues of another tool's task list. Those that were imported before are passed over.",
        Effect.ADDS,
        {
            "source": "The text of a Beads issues.jsonl, of `gh issue list --json`, or of a Markdown checklist.",
            "dry_run": "Say what would be added, and add nothing.",
        },
        uses_network=True,
    ),
    Tool(
        "note",
        "Add a note to a task, for whoever reads it next.",
        Effect.ADDS,
        {"task": _TASK, "text": "The note."},
        repeatable=False,
    ),
    Tool(
        "close_task",
        "End a task without a review, such as a duplicate.",
        Effect.REPLACES,
        {"task": _TASK, "reason": "Why.", "done": "Its work is done, so the tasks that depend on it can start."},
        uses_network=True,
    ),
    Tool(
        "reopen_task",
        "Make a closed or done task ready again.",
        Effect.REPLACES,
        {"task": _TASK, "reason": "Why."},
        uses_network=True,
    ),
    Tool("delete_task", "Remove a task that was never claimed.", Effect.REPLACES, {"task": _TASK}, uses_network=True),
    Tool("parse_prd", "Record a new PRD. This makes no tasks.", Effect.ADDS, _PRD_TEXT),
    Tool(
        "revise_prd",
        "Replace a PRD's text. A change to anything but the title returns it to draft.",
        Effect.REPLACES,
        _PRD_TEXT,
    ),
    Tool("review_prd", "Mark a draft PRD as reviewed.", Effect.ADDS, {"prd": _PRD}),
    Tool("approve_prd", "Approve a reviewed PRD.", Effect.ADDS, {"prd": _PRD}),
    Tool(
        "append",
        "Write an event that has no tool of its own.",
        Effect.REPLACES,
        {
            "action": "The event's action, such as `progress.noted`.",
            "target": "The id or alias that it is about.",
            "payload": "Its fields. Aliases in id fields become ids.",
            "kind": "The kind of the target, if it is not a task, claim or feature.",
        },
        repeatable=False,
    ),
)
