"""The entry point, and the one place where errors become messages."""

import gc
import io
import os
import sys

from anvil_merge import parallel
from anvil_merge.cli.safe_printing import masked, say
from anvil_merge.errors import Refusal, describe

# Any other command first mends what a hook manager has undone.
_LEAVE_HOOKS_ALONE = (
    *("install", "uninstall", "doctor", "init", "migrate", "share"),
    *("hook", "textconv", "demo", "-h", "--help", "--version"),
)


def main() -> None:
    """Exit at once when the work is done: freeing a large log's records one by one takes a tenth of the run."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    code = _guarded()
    sys.stderr.flush()
    os._exit(code)


def _guarded() -> int:
    try:
        try:
            return _run(sys.argv[1:])
        except SystemExit as stop:  # how click returns
            return int(stop.code or 0)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        return 141
    except (Refusal, OSError) as problem:
        return say(describe(problem))
    except ImportError as error:
        return say(f"this installation lacks {error.name or error}. Run install.sh again.")
    except KeyboardInterrupt:
        return 130


def _run(arguments: list[str]) -> int:
    """Run a command. `driver` and `hook` skip click, as importing it would take longer than their work."""
    command, rest = arguments[:1], arguments[1:]
    if command != ["mcp"]:
        gc.disable()  # the process is short, and its many records hold no cycles
        parallel.allow()
    if command and command[0] not in _LEAVE_HOOKS_ALONE and not {"-h", "--help"} & set(rest):
        from anvil_merge.install.hook_repair import mend

        if line := mend("."):
            say(line)
    plain = rest[1:] if rest[:1] == ["--"] else [] if any(word.startswith("-") for word in rest) else rest
    if command == ["driver"] and len(plain) in (3, 4):
        from anvil_merge.cli import driver

        return driver.run(*plain)
    if command == ["hook"] and plain:
        from anvil_merge.cli import hook

        if plain[0] in hook.HOOKS:
            return hook.run(plain[0], plain[1:])
    from click import Abort, ClickException

    from anvil_merge.cli.group import cli

    try:
        return int(cli.main(arguments, prog_name="anvil-merge", standalone_mode=False) or 0)
    except ClickException as problem:  # its message may repeat an argument
        problem.show(message := io.StringIO())
        print(*masked(message.getvalue().splitlines()), sep="\n", file=sys.stderr)
        return problem.exit_code
    except Abort:
        return say("stopped.")


if __name__ == "__main__":
    main()
