"""The product as users get it: outside the checkout, in an environment of its own."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from anvil_merge import __version__
from anvil_merge.log.lines import join

from support.events import Branch, token
from support.shell import CHECKOUT, ORIGINAL_ENVIRONMENT, Clone, run

pytestmark = pytest.mark.real_start


@pytest.fixture(scope="module", autouse=True)
def compile_on_import():
    """pip would compile every module of every dependency, and most are never imported."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIP_COMPILE", "0")
        yield


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository that holds the checkout as it is now."""
    folder = tmp_path_factory.mktemp("source") / "anvil merge"
    shutil.copytree(
        CHECKOUT, folder, symlinks=True, ignore=shutil.ignore_patterns(".git", ".venv*", "__pycache__", ".*_cache")
    )
    run("git init -q && git add -A && git commit -qm source", folder)
    return folder


@pytest.fixture(scope="module")
def user(source, tmp_path_factory):
    """The environment of a user who has run `install.sh --demo`, and what it printed."""
    home = tmp_path_factory.mktemp("user")
    env = {"HOME": str(home), "PATH": ORIGINAL_ENVIRONMENT["PATH"], "PYTHON": os.path.realpath(sys.executable)}
    output = run("./install.sh --demo", source, **env).stdout
    return env | {"PATH": f"{home}/.local/bin:{env['PATH']}"}, output


def assert_demo(output):
    for line in (
        "T001 is held by bob",
        "tree is clean",
        "hold the same bytes",
        "token is not in the commit",
        "took different tasks",
        "Exactly one of them got it",
    ):
        assert line in output
    board = Path(re.search(r"file://(\S+)", output)[1])
    assert "agent-1 on" in board.read_text()
    shutil.rmtree(board.parent)


def test_install_sh_runs_the_demo_and_says_how_to_find_the_command(user):
    env, output = user
    assert_demo(output)
    assert "export PATH=" in output
    assert run("anvil-merge --version", **env).stdout == f"anvil-merge, version {__version__}\n"
    assert "`mcp` extra" in run("anvil-merge mcp", code=1, **env).stderr


def test_install_sh_registers_the_clone_that_it_is_run_from(user, source, alice):
    clone = alice.clone("clone", installed=False)
    assert "export PATH=" not in clone(f"'{source}/install.sh'", **user[0]).stdout
    clone("anvil-merge doctor", **user[0])


@pytest.mark.parametrize("kind", ["wheel", "git URL"])
def test_the_demo_runs_from(user, source, tmp_path, kind):
    run(f"python -m hatchling build -t wheel -d {tmp_path}", source)
    what = f"{tmp_path}/*.whl" if kind == "wheel" else f"git+{source.as_uri()}"
    pip = "$HOME/.local/share/anvil-merge/venv/bin/python -m pip"
    run(f"{pip} uninstall -qy anvil-merge && {pip} install -q {what}", **user[0])
    assert_demo(run("anvil-merge demo", **user[0]).stdout)


def test_the_pre_commit_framework_runs_our_hooks(source, tmp_path):
    clone = Clone.init(tmp_path / "project")
    hooks = "[{id: anvil-merge}, {id: anvil-merge-push}]"
    head = run("git rev-parse HEAD", source).stdout.strip()
    clone.write(".pre-commit-config.yaml", f"repos:\n- {{repo: '{source}', rev: '{head}', hooks: {hooks}}}\n")
    clone("anvil-merge init && git init -q --bare ../remote && git remote add origin ../remote")
    clone.commit()
    clone("pre-commit install -t pre-commit -t pre-push && git push -q origin main")
    clone.append(join([Branch.after(clone.log.read_bytes()).note(token())]))
    assert "1 secret" in clone("git commit -am x", code="fail").output
    clone("anvil-merge scrub && git commit -am x")
    clone.append(join([Branch.after(clone.log.read_bytes()).note(token())]))
    clone.commit()
    assert "1 secret" in clone("git push origin main", code="fail").output
