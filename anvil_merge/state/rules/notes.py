"""Actions that are only recorded. They are declared for the sake of their payloads."""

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
)
