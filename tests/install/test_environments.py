"""The hooks and the driver where their set-up has been undone, or the machine is not the one that installed them."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from anvil_merge.git.repo import Repo
from anvil_merge.install import hook_files, hook_scripts, installer
from anvil_merge.install.hook_repair import mend

from support.gate import assert_gate_works, leak, path_with_git
from support.shell import CHECKOUT, LOG, path_of_git_alone, require, run

HOOKS = "anvil_merge/hooks"


def record_interpreter(clone, python):
    for record in (clone.path / ".git/config", clone.path / ".git/anvil-merge/hooks/python"):
        record.write_text(record.read_text().replace(sys.executable, str(python)))


def assert_merges(bob, **env):
    assert bob("git pull -q", **env).output.count("did not finish") == 0
    assert bob.titles == ["one", "ours", "theirs", "three", "two"]


def diverge(alice, bob):
    alice.add("theirs")
    bob.add("ours")


def test_checking_a_sound_clone_starts_no_process(alice, monkeypatch):
    assert mend(alice.path) == ""
    monkeypatch.delattr(subprocess, "Popen")
    assert mend(alice.path / ".anvil") == ""


@pytest.mark.parametrize(
    "undoing",
    [
        "git config core.hooksPath .husky/_",
        "git config --global core.hooksPath /nowhere",
        "echo '#!/bin/sh' >.git/hooks/pre-commit",
        "chmod -x .git/hooks/pre-commit",
        "rm -r .git/hooks",
        "echo exit 0 >.git/anvil-merge/hooks/common.sh",
    ],
)
def test_the_next_command_mends_what_was_undone_and_says_so_once(plain, monkeypatch, undoing):
    monkeypatch.setenv("PATH", path_with_git("files"))
    assert mend(plain.install().path) == ""
    plain(undoing)
    assert "in place again" in plain("anvil-merge status").stderr
    assert mend(plain.path) == ""
    assert_gate_works(plain)


def test_the_driver_mends_too_but_not_for_a_setting_of_one_command(alice, bob):
    diverge(alice, bob)
    assert "in place again" not in bob("git -c core.hooksPath=/dev/null pull && git reset --hard ORIG_HEAD").output
    bob("rm .git/anvil-merge/hooks/pre-commit")
    assert "in place again" in bob("git pull").output
    assert_gate_works(bob)


def test_what_cannot_be_mended_is_reported(plain, monkeypatch):
    monkeypatch.setenv("PATH", path_with_git("files"))
    plain.install()("git config core.hooksPath elsewhere && touch .git/config.lock")
    for _ in range(2):
        assert re.search("the secret gate is off.*could not lock config", mend(plain.path))


def test_only_a_write_that_is_made_installs_and_one_from_python_does_too(plain):
    plain.write("../list.md", "- [ ] four\n")
    plain("anvil-merge import ../list.md --dry-run && ! anvil-merge claim NOPE")
    assert not (plain.path / ".git/anvil-merge").exists()
    assert "so they are installed" in plain.api.add_task("four")["notices"][0]


def test_uninstall_counts_in_a_clone_that_was_never_used(plain):
    assert "gate is off" in plain("anvil-merge uninstall && anvil-merge claim T001").stderr
    assert not (plain.path / ".git/anvil-merge").exists()


def test_a_clones_first_write_installs_but_not_after_uninstall(plain):
    assert plain("anvil-merge status").stderr == "" and not (plain.path / ".git/anvil-merge").exists()
    assert "so they are installed" in plain("anvil-merge claim T001").stderr
    assert_gate_works(plain)
    assert "gate is off. Run `anvil-merge install`" in plain("anvil-merge uninstall && anvil-merge claim T002").stderr
    assert not (plain.path / ".git/anvil-merge").exists()


@pytest.mark.real_start
@pytest.mark.parametrize("python", ["/gone/python", "/bin/false", "another Python"])
def test_the_tool_on_path_serves_when_the_recorded_interpreter_does_not(alice, bob, tmp_path, python):
    if python == "another Python":
        run(f"{sys.executable} -m venv --without-pip empty")
        python = tmp_path / "empty/bin/python"
    diverge(alice, bob)
    record_interpreter(bob, python)
    assert_merges(bob)
    assert_gate_works(bob)


@pytest.mark.real_start
def test_a_host_and_a_container_each_find_their_own_interpreter(alice, bob, tmp_path):
    diverge(alice, bob)
    (tmp_path / "container").symlink_to(sys.prefix)
    bob(f"{tmp_path}/container/bin/python -m anvil_merge install")
    (tmp_path / "container").unlink()
    assert_merges(bob, PATH=path_of_git_alone(tmp_path))
    assert_gate_works(bob, PATH=path_of_git_alone(tmp_path))


@pytest.mark.real_start
def test_another_pythons_variables_do_not_reach_us(alice, bob, tmp_path):
    diverge(alice, bob)
    bob.write("../foreign/anvil_merge.py", "raise SystemExit('the wrong one')")
    env = {"PYTHONHOME": "/nowhere", "PYTHONPATH": str(tmp_path / "foreign"), "PYTHONWARNINGS": "nonsense"}
    assert_merges(bob, **env)
    assert_gate_works(bob, **env)


@pytest.mark.real_start
def test_when_the_tool_is_gone_the_gate_stays_shut_and_says_how_to_remove_it(bob, tmp_path):
    bob.api.add_task("x")
    record_interpreter(bob, "/gone/python")
    env = {"PATH": path_of_git_alone(tmp_path)}
    bob.write("code.py", "x")
    bob("git add code.py && git commit -m code", **env)
    assert "install.sh" in bob("git commit -am x", code="fail", **env).stderr
    bob.commit()
    refusal = bob("git push origin HEAD:x", code="fail", **env).stderr
    shutil.rmtree(bob.path / re.search(r"remove the hooks instead, delete the folder (.*)\.", refusal)[1])
    bob("git push origin HEAD:x", **env)


def test_a_file_that_only_git_config_reads_hides_no_hook_manager(alice, bob, tmp_path):
    (empty := tmp_path / "empty").touch()
    alice("git config core.hooksPath .husky"), bob("git config core.hooksPath .husky")
    leak(alice)
    assert "secret" in alice("git commit -am leak", code="fail", GIT_CONFIG=str(empty)).output
    assert "in place again" in bob("anvil-merge status", GIT_CONFIG=str(empty)).stderr


def test_a_users_include_under_our_condition_stays(plain):
    plain("git config 'includeIf.gitdir:/**.path' mine && anvil-merge install && anvil-merge uninstall")
    assert plain("git config --get-all 'includeIf.gitdir:/**.path'").stdout == "mine\n"


def test_gits_variables_come_before_a_repository_further_up(plain, tmp_path, monkeypatch):
    run("git init -q")
    monkeypatch.setenv("GIT_DIR", str((plain.path / ".git").rename(tmp_path / "apart.git")))
    monkeypatch.setenv("GIT_WORK_TREE", str(plain.path))
    plain("anvil-merge install", code=None)
    assert_gate_works(plain)
    assert not (tmp_path / ".git/hooks/pre-commit").exists()


def test_a_worktree_that_only_gits_variables_name(plain, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str((plain.path / ".git").rename(tmp_path / "apart.git")))
    monkeypatch.setenv("GIT_WORK_TREE", str(plain.path))
    plain("anvil-merge install && anvil-merge doctor")
    assert_gate_works(plain)


@pytest.mark.parametrize("shell", ["dash", "busybox sh", "bash --posix"])
@pytest.mark.parametrize("hooks_path", ["", "theirs"])
def test_the_hooks_run_under(alice, bob, monkeypatch, shell, hooks_path):
    program, _, option = shell.partition(" ")
    require(program)
    if hooks_path:
        bob.write("theirs/pre-push", "#!/bin/sh\necho theirs read $(cat)\n", 0o755)
        bob(f"git config core.hooksPath {hooks_path}")
    installer.install(Repo(bob.path), files_too=True)
    diverge(alice, bob)
    for path in [*bob.path.glob(".git/hooks/p*"), *bob.path.glob(".git/anvil-merge/forward/*")]:
        path.write_text(path.read_text().replace("/bin/sh", f"{shutil.which(program)} {option}"))
    leak(bob)
    assert "1 secret" in bob("git commit -am x", code="fail").output
    bob.commit()
    pushed = bob("git checkout -q HEAD~ && git checkout -q main && git push origin HEAD:refs/heads/x").output
    assert ("theirs read HEAD" in pushed) == bool(hooks_path) and "sh:" not in pushed
    leak(bob)
    bob.commit()
    assert "1 secret" in bob("git push origin HEAD:x", code="fail").output


def test_no_script_has_a_case_inside_a_command_substitution():
    """macOS's sh is bash 3.2, which takes the first `)` of a pattern for the end of the substitution."""
    texts = [path.read_text() for path in (CHECKOUT / HOOKS).iterdir()] + list(map(hook_files.call, hook_scripts.HOOKS))
    for text in [*texts, installer.driver_command(), (CHECKOUT / "install.sh").read_text()]:
        while (simpler := re.sub(r"\$\(((?!\bcase\b)[^()])*\)", "", text)) != text:
            text = simpler
        assert "$(" not in text


def test_our_source_has_unix_line_ends_under_autocrlf(tmp_path):
    shutil.copytree(CHECKOUT / HOOKS, tmp_path / "source" / HOOKS)
    for name in (".gitattributes", "install.sh"):
        shutil.copy(CHECKOUT / name, tmp_path / "source")
    run("cd source && git init -q && git add -A && git commit -qm x && git clone -qc core.autocrlf=true . ../copy")
    run("./install.sh --help && for hook in anvil_merge/hooks/*; do sh -n $hook || exit; done", tmp_path / "copy")
    assert b"\r" not in (tmp_path / "copy" / HOOKS / "common.sh").read_bytes()


@pytest.mark.real_start
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_a_repository_that_git_refuses(alice):
    run(f"chown -R nobody {alice.path}")
    assert "T001" in alice("anvil-merge status").stdout
    for command in ("install", "doctor", "verify --since HEAD"):
        assert "dubious ownership" in alice(f"anvil-merge {command}", code=1).stderr
    (alice.path / LOG).unlink()
    for command in ("status", "init"):
        refusal = alice(f"anvil-merge {command}", code=1).stderr
        assert "dubious ownership" in refusal and "anvil-merge init" not in refusal
