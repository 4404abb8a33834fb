"""config get, config set and config edit."""

import click

from anvil_merge import system
from anvil_merge.cli.output import examples, json_option, open_project, print_json
from anvil_merge.cli.safe_printing import out, say
from anvil_merge.errors import Refusal


@click.group(epilog=examples("config get secrets", "config set secrets.rules.acme-key 'acme_[0-9a-f]{24}'"))
def config() -> None:
    """Read or change the project's settings.

    In shared state, a change reaches every clone. Settings for servers, models and keys stay in this one.
    """


@config.command("get", epilog="Example: anvil-merge config get secrets.rules")
@click.argument("key", required=False)
@json_option
def get_setting(key: str | None, as_json: bool) -> None:
    """Print a setting, or all of them. Exit 1 if it is not set."""
    import yaml

    value = open_project().config().get(key)
    if as_json:
        return print_json({"value": value})
    text = value if isinstance(value, str) else yaml.safe_dump(value, sort_keys=False, allow_unicode=True)
    out(text.removesuffix("...\n").splitlines())


@config.command("set", epilog="Example: anvil-merge config set secrets.allow \"['trial-[0-9]+']\"")
@click.argument("key")
@click.argument("value")
def set_setting(key: str, value: str) -> None:
    """Change a setting. Unless it is text, VALUE is read as YAML."""
    for notice in open_project(attended=True).config().set(key, value):
        say(notice)


@config.command("edit", epilog="Example: EDITOR=nano anvil-merge config edit")
def edit_settings() -> None:
    """Open the team's settings in your editor, and check them afterwards."""
    import tempfile

    settings = open_project(attended=True).config()
    old = system.contents(path := settings.file())
    if (new := click.edit(old, extension=".yaml", require_save=False)) is None or new == old:
        return
    try:
        notices = settings.replace(path, old, new)
    except Refusal as refusal:
        with tempfile.NamedTemporaryFile(suffix=".yaml", delete=False) as kept:
            kept.write(new)
        raise Refusal(f"{refusal} Nothing was changed, and your text is in {kept.name}.", refusal.code) from None
    for notice in notices:
        say(notice)
