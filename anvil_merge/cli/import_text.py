"""What `import` did, in words."""

from collections.abc import Iterator

from anvil_merge.cli.safe_printing import count
from anvil_merge.results import Imported


def lines(result: Imported, dry_run: bool) -> Iterator[str]:
    tasks = count(result["tasks"], "task") + (f" ({result['done']:,} done)" if result["done"] else "")
    yield f"{'Would import' if dry_run else 'Imported'} {tasks} and {count(result['features'], 'feature')}."
    if result["known"]:
        yield f"Imported before, and left as they are now: {result['known']:,}."
    if result["left_out"]:
        yield "Left out:"
        yield from (f"  {number:>6,}  {what}" for what, number in result["left_out"].items())
    if result["tasks"] and not dry_run:
        yield "Next, tell your agents how to work: anvil-merge guide >> AGENTS.md"
