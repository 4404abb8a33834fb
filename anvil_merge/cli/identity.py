"""actors, and the lines by which `show` names an event's commit."""

from collections.abc import Mapping
from typing import Any

import click

from anvil_merge.cli.output import examples, json_option, print_json, table
from anvil_merge.cli.text import say


@click.command(epilog=examples("actors", "actors --json"))
@json_option
def actors(as_json: bool) -> None:
    """List who has written: each name and device."""
    from anvil_merge.api.identity import Identity

    found = Identity().actors()
    if as_json:
        return print_json({"actors": found})
    rows = [
        [
            actor["name"],
            actor["device"] or "-",
            actor["device_label"] or "-",
            actor["events"],
            actor["last_active"][:19],
            "?" if actor["committers"] is None else ", ".join(actor["committers"]) or "-",
        ]
        for actor in found
    ]
    table("Actors", ["name", "device", "label", "events", "last active", "committed by"], rows)
    if any(actor["committers"] is None for actor in found):
        say("this clone cannot read the log's whole history, so it cannot name committers. Use a full clone.")


def commit_lines(commit: Mapping[str, Any]) -> list[str]:
    """Describe the commit that brought an event."""
    lines = [f"{commit['id'][:12]}  {commit['committed_at']}", f"author: {commit['author']}"]
    if commit["committer"] != commit["author"]:
        lines.append(f"committer: {commit['committer']}")
    if commit["signer"]:
        return [*lines, f"signature: {commit['signature']}, by {commit['signer']}"]
    return [*lines, f"signature: {commit['signature']}"]
