"""Our two git filters, which change no byte. git runs them when no hook does: see hooks/clean and hooks/smudge."""

from anvil_merge.git.repo import Repo
from anvil_merge.git.worktree_folders import INSTALLATION
from anvil_merge.log.paths import FOLDER, LOG

GATE, KEEP = "anvil-gate", "anvil-keep"

_COPY = "PATH=$PATH:/usr/bin:/bin exec cat"  # a GUI client may give git no PATH


def _command(script: str) -> str:
    """Return the command that runs a script and then copies. A script that is damaged or gone cannot touch the data.

    git runs it at the top of a worktree.
    """
    return (
        "anvil_git=.git; [ -d .git ] || anvil_git=$(git rev-parse --git-common-dir); "
        f'anvil_hook="$anvil_git/{INSTALLATION}/hooks/{script}"; '
        f'[ ! -f "$anvil_hook" ] || /bin/sh "$anvil_hook" %f </dev/null >&2; [ $? != 1 ] || exit 1; {_COPY}'
    )


SETTINGS = {
    f"filter.{GATE}.clean": _command("clean"),
    f"filter.{GATE}.smudge": _COPY,
    f"filter.{GATE}.required": "true",  # so that it can refuse. This comes last, as it is fatal without the other two.
    f"filter.{KEEP}.smudge": _command("smudge"),
}


def attributes(repo: Repo) -> str:
    """Return the lines for info/attributes. A file has one filter, so ours gives way to another, such as git-crypt."""
    ours = {f"{FOLDER}/{LOG}": GATE, f"{FOLDER}/.gitattributes": KEEP}
    paths = [*ours, *repo.names("ls-files", "-z", "--", *(f":(top,glob)**/{name}" for name in ours))]
    found = list(zip(paths, repo.names("check-attr", "-z", "filter", "--", *paths)[2::3], strict=True))
    return "".join(
        f"**/{name} filter={wanted}\n"
        for name, wanted in ours.items()
        if all(given in (wanted, "unspecified", "unset") for path, given in found if path.endswith(name))
    )
