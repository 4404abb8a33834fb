"""The command group. A command's module is imported only when it runs."""

from importlib import import_module

import click

from anvil_merge import __version__

# Each section of --help is one module, which defines its commands.
SECTIONS = {
    "Set up": ("setup", ["install", "guide", "uninstall", "doctor", "init", "migrate", "config", "demo"]),
    "Share": ("sharing", ["share", "sync"]),
    "Read": ("read", ["status", "next", "show", "log", "diff", "conflicts", "actors"]),
    "Watch": ("board", ["board"]),
    "Write": (
        "write",
        ["feature", "task", "import", "note", "claim", "renew", "release", "submit", "review", "keep", "prd", "append"],
    ),
    "Upkeep": ("upkeep", ["rebuild", "reconcile", "verify", "repair", "compact", "discard", "recover"]),
    "Secrets": ("secrets", ["scan", "scrub", "allow", "purge"]),
    "Called by git and by agents": ("plumbing", ["driver", "hook", "textconv", "mcp"]),
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for _, names in SECTIONS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module, names in SECTIONS.values():
            if cmd_name in names:
                defined = vars(import_module(f"anvil_merge.cli.{module}")).values()
                return next((one for one in defined if isinstance(one, click.Command) and one.name == cmd_name), None)
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, (_, names) in SECTIONS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            with formatter.section(title):
                formatter.write_dl([(f"{name:9}", cmd.get_short_help_str(66)) for name, cmd in commands.items() if cmd])


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="anvil-merge")
def cli() -> None:
    """Merge anvil's event log through git, keep its projection fresh, and keep secrets out of it."""
