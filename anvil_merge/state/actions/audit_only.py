"""Actions that are only recorded. Unlike an action that we do not know, each is known to change nothing in anvil."""

from anvil_merge.state.action import Action, BesideAnvil, Field, Schema

ACTIONS = (
    Action(
        "progress.noted",
        payload=Schema(
            required={"task_id": Field.NAME, "actor": Field.NAME, "notes": Field.TEXT, "noted_at": Field.TIME},
            optional={"phase": Field.NAME, "detail": Field.TEXT},
        ),
        beside_anvil=BesideAnvil.APPEND,
    ),
    Action(
        "file_changed",
        payload=Schema(
            optional={"file": Field.NAME, "tool": Field.NAME, "actor": Field.NAME, "changed_at": Field.TIME}
        ),
        beside_anvil=BesideAnvil.APPEND,
    ),
    Action("prd.decision_resolved"),
    Action("bundle.progress_noted"),
    Action("bundle.plan_acknowledged"),
)
