"""The product as users get it: outside the checkout, in an environment of its own."""

import asyncio
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from anvil_merge import __version__
from anvil_merge.log.lines import join

from support.events import Branch, token
from support.shell import CHECKOUT, ORIGINAL_ENVIRONMENT, Clone, run
from support.sizes import LONG_FORM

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


@pytest.mark.parametrize("kind", ["wheel", pytest.param("git URL", marks=LONG_FORM)])
def test_the_demo_runs_from(user, source, tmp_path, kind):
    run(f"python -m hatchling build -t wheel -d {tmp_path}", source)
    what = f"{tmp_path}/*.whl" if kind == "wheel" else f"git+{source.as_uri()}"
    pip = "$HOME/.local/share/anvil-merge/venv/bin/python -m pip"
    run(f"{pip} uninstall -qy anvil-merge && {pip} install -q {what}", **user[0])
    assert_demo(run("anvil-merge demo", **user[0]).stdout)


def test_install_sh_removes_what_it_installed_and_nothing_else(user, source, plain, tmp_path):
    home = shutil.copytree(user[0]["HOME"], tmp_path / "home", symlinks=True)
    command, environment = home / ".local/bin/anvil-merge", home / ".local/share/anvil-merge/venv"
    command.unlink(), command.symlink_to(environment / "bin/anvil-merge")
    plain(f"{command} install", HOME=str(home))
    plain(f"'{source}/install.sh' --uninstall", HOME=str(home))
    assert not command.is_symlink() and not environment.exists()
    assert "anvil" not in plain("git config --local --list").stdout.replace(str(tmp_path), "") and plain.is_clean
    command.write_text("another installer's")
    plain(f"'{source}/install.sh' --uninstall", HOME=str(home))
    assert command.exists()


@pytest.mark.parametrize("tool", ["uv tool", pytest.param("pipx", marks=LONG_FORM)])
def test_an_installer_gives_the_current_mcp_sdk_which_serves_old_and_new_clients(source, alice, tmp_path, tool):
    home, installer = tmp_path / "home", tool.split()[0]
    if not shutil.which(installer):
        run(f"python -m pip install -q --target {tmp_path}/installer {installer}")
    env = {"HOME": str(home), "PATH": f"{home}/.local/bin:{tmp_path}/installer/bin:{os.environ['PATH']}"}
    installing = env | {"PYTHONPATH": f"{tmp_path}/installer", "UV_PYTHON": sys.executable}
    run(f"git clone -q '{source}' checkout")  # pipx takes no space in a URL
    run(f"{tool} install 'anvil-merge[mcp] @ git+{(tmp_path / 'checkout').as_uri()}'", **installing)
    python = (home / ".local/bin/anvil-merge").resolve().with_name("python")

    client = f"{python} {CHECKOUT}/tests/support/current_mcp_client.py"
    seen = json.loads(alice(f"{client} 2026-07-28 worker", **env).stdout)
    assert (seen["version"], seen["task"], seen["error"]) == ("2026-07-28", "one", "unknown")
    assert seen["characters"] < 8000

    async def with_version_1():
        server = StdioServerParameters(command="anvil-merge", args=["mcp"], env=env, cwd=alice.root)
        async with stdio_client(server, sys.__stderr__) as streams, ClientSession(*streams) as session:
            assert "`claim_next`" in (await session.initialize()).instructions
            return await session.call_tool("claim_next", {})

    assert asyncio.run(with_version_1()).structuredContent["task"]["title"] == "two"
    run(f"{tool} uninstall anvil-merge", **installing)
    assert not (home / ".local/bin/anvil-merge").is_symlink()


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
