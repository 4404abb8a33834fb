"""Our hooks beside everyone else's, whoever came first, and on both kinds of git."""

import os
import shutil
import sys

import pytest

from anvil_merge.git.repo import Repo
from anvil_merge.install import installer
from anvil_merge.install.hook_repair import mend

from support.events import token
from support.gate import assert_gate_works, leak, path_with_git
from support.shell import Clone, require, run, tree

NAMES = ("pre-commit", "pre-push", "commit-msg")
RECORDERS = {  # each records its name, arguments and stdin, and fails when told to
    "sh": '#!/bin/sh -eu\necho "${0##*/}" "$@" "[$(cat)]" >>"$RECORD"\nexec test -z "${FAIL-}"',
    "python": (
        f"#!{sys.executable} -S\nimport os, sys\n"
        "words = [os.path.basename(sys.argv[0]), *sys.argv[1:], f'[{sys.stdin.read().strip()}]']\n"
        "print(*words, file=open(os.environ['RECORD'], 'a'))\n"
        "sys.exit(bool(os.environ.get('FAIL')))\n"
    ),
}
FRAMEWORK_CONFIG = """\
repos:
- repo: local
  hooks:
  - {id: x, name: x, entry: "sh -c 'echo pre-commit >>$RECORD'", language: system, always_run: true}
"""


@pytest.fixture(autouse=True)
def record(tmp_path, monkeypatch):
    monkeypatch.setenv("RECORD", str(tmp_path / "record"))
    return tmp_path / "record"


@pytest.fixture(scope="session")
def husky(tmp_path_factory):
    require("npm")
    folder = tmp_path_factory.mktemp("husky")
    run("npm install --silent --no-audit --no-fund --prefix . husky@9", folder)
    return folder / "node_modules/.bin/husky"


def scripts(folder, language="sh", then="true"):
    def set_up(clone, request):
        for name in NAMES:
            (clone.path / folder / name).unlink(missing_ok=True)
            clone.write(f"{folder}/{name}", RECORDERS[language], 0o750)
        clone(then)

    return set_up


def program(config, text, command):
    def set_up(clone, request):
        if command == "lefthook install":
            require("lefthook", git=(2, 31))
        clone.write(config, text)
        clone(str(request.getfixturevalue("husky")) if command == "husky" else command)

    return set_up


def lfs(clone, request):
    """git-lfs is set up once for the machine, and adds its hooks to a clone on first use."""
    require("git-lfs")
    clone.write("big.bin", "large")
    clone("git lfs install --skip-repo && git lfs track '*.bin'")


SCRIPTS = {
    "shell": scripts(".git/hooks"),
    "python": scripts(".git/hooks", "python"),
    "linked hooks": scripts("tools", then="cd .git/hooks && ln -sf ../../tools/* ."),
    "linked folder": scripts("tools", then="rm -r .git/hooks && ln -s ../tools .git/hooks"),
    "tracked hooksPath": scripts(".githooks", then="git config core.hooksPath .githooks"),
    "global hooksPath": scripts("../global hooks", then='git config --global core.hooksPath "$PWD/../global hooks"'),
}
MANAGERS = SCRIPTS | {
    "pre-commit": program(".pre-commit-config.yaml", FRAMEWORK_CONFIG, "pre-commit install"),
    "prek": program(".pre-commit-config.yaml", FRAMEWORK_CONFIG, "prek install"),
    "lefthook": program(
        "lefthook.yml", "pre-commit:\n  commands:\n    x:\n      run: echo pre-commit >>$RECORD\n", "lefthook install"
    ),
    "husky": program(".husky/pre-commit", 'echo pre-commit >>"$RECORD"\n', "husky"),
    "git-lfs": lfs,
}


def settings(clone):
    """Return all that decides which hooks run."""
    git = clone.path / ".git"
    kept = ("config", "hooks", "info/attributes", "info/exclude", "anvil-merge")
    links = {path.name: os.readlink(path) for path in [*git.glob("hooks*"), *git.glob("hooks*/*")] if path.is_symlink()}
    found = {name: file for name, file in tree(git).items() if name.startswith(kept)}
    return found, links, tree(clone.path, skip=[".git", ".anvil"])


@pytest.mark.parametrize("order", ["before us", "after us"])
@pytest.mark.parametrize("manager", MANAGERS)
@pytest.mark.parametrize("kind", ["files", "config"])
def test_a_token_is_stopped_theirs_run_once_and_uninstall_restores_every_byte(
    alice, record, request, monkeypatch, kind, manager, order
):
    monkeypatch.setenv("PATH", path_with_git(kind))
    control, clone = (alice.clone(name, installed=False) for name in ("control", "clone"))
    if order == "after us":
        clone.install()
    for each in (control, clone):
        MANAGERS[manager](each, request)
        each("git add -A && git -c core.hooksPath=/dev/null commit -q --allow-empty -m hooks")
    if order == "before us":
        clone.install()
    assert "off" not in mend(clone.path)
    if kind == "config":
        assert tree(clone.path / ".git/hooks") == tree(control.path / ".git/hooks")

    leak(clone)
    assert clone("git commit -am leak", code="fail").output.count("would put 1 secret") == 1
    record.write_text("")
    clone("git commit -am scrubbed && git push origin HEAD:refs/heads/x")
    ran = record.read_text().splitlines()
    if manager in SCRIPTS:
        pushed = f"pre-push origin {alice.path.as_uri()} [HEAD {clone.head} refs/heads/x {'0' * len(clone.head)}]"
        assert ran == ["pre-commit []", "commit-msg .git/COMMIT_EDITMSG []", pushed]
        clone("git commit --allow-empty -m x", code="fail", FAIL="1")
        clone("git push origin HEAD:refs/heads/y", code="fail", FAIL="1")
    elif manager == "git-lfs":
        assert [data for data, _ in tree(alice.path / ".git/lfs/objects").values()] == [b"large"]
    else:
        assert ran == ["pre-commit"]

    installer.uninstall(Repo(clone.path))
    if manager == "git-lfs":  # which notes in the config how it reached the remote
        control("git push origin HEAD:refs/heads/y")
    assert settings(clone) == settings(control)


@pytest.fixture
def old_git(monkeypatch):
    monkeypatch.setenv("PATH", path_with_git("files"))


@pytest.mark.parametrize("command", ["git commit -am leak", "git add -A && git commit -m leak"])
@pytest.mark.parametrize("manager", ["husky", "lefthook", "python", "global hooksPath"])
def test_a_token_is_stopped_though_no_command_of_ours_ran_after_the_hook_manager(
    old_git, plain, record, request, manager, command
):
    start = plain.install().head
    MANAGERS[manager](plain, request)
    leak(plain)
    assert "the project has 1 new secret" in plain(command, code="fail").stderr
    assert plain.head == start and plain(f"git cat-file --batch-all-objects --batch | grep -a {token()}", code=1)
    plain("anvil-merge scrub && git commit -am scrubbed")
    assert record.read_text().count("pre-commit") == 1
    assert_gate_works(plain)


def test_a_clean_log_passes_while_git_puts_the_hooks_back(old_git, plain, record, request):
    plain.install()("git worktree add -q ../linked")
    linked = Clone(plain.path.parent / "linked")
    SCRIPTS["global hooksPath"](linked, request)
    leak(linked, "no secret")
    assert "in place again" in linked("git commit -am note").stderr
    assert linked("git show HEAD:.anvil/events.jsonl").stdout == linked.log.read_text()
    assert_gate_works(linked)


def test_an_older_git_gets_no_token_past_hooks_that_are_in_config(plain):
    old, new = path_with_git("files"), path_with_git("config")
    plain("anvil-merge install", PATH=new)
    leak(plain)
    assert "the project has 1 new secret" in plain("git commit -am leak", code="fail", PATH=old).stderr


@pytest.mark.parametrize("harm", [": >.git/anvil-merge/hooks/clean", "rm -r .git/anvil-merge"])
def test_the_log_is_staged_whole_whatever_became_of_our_scripts(alice, harm):
    alice.api.add_task("four")
    assert alice(f"{harm} && git add -A && git show :.anvil/events.jsonl").stdout == alice.log.read_text()


def define_cipher(clone):
    clone("git config filter.crypt.clean 'tr a-z n-za-m' && git config filter.crypt.smudge 'tr a-z n-za-m'")


def is_staged_encrypted(clone):
    return '"npgvba"' in clone("git show :.anvil/events.jsonl").stdout and '"action"' in clone.log.read_text()


def test_our_filter_gives_way_to_one_that_is_added_or_pulled_later(alice, bob):
    define_cipher(alice), define_cipher(bob)
    alice.write(".gitattributes", "*.jsonl filter=crypt\n")
    alice("git add -A && git add --renormalize . && git commit -qm encrypt --no-verify")
    bob(f"git pull -q {alice.path} HEAD")
    assert is_staged_encrypted(alice) and is_staged_encrypted(bob)


@pytest.mark.parametrize("setting", ["true", "git config core.attributesFile ../own"])
def test_our_filter_gives_way_to_the_users_own_attributes_file(bob, tmp_path, monkeypatch, setting):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))
    define_cipher(bob)
    bob.write("../xdg/git/attributes" if setting == "true" else "../own", "*.jsonl filter=crypt\n")
    assert "Run your git command again" in bob(f"{setting} && git add --renormalize .", code="fail").stderr
    bob("git add --renormalize .")
    assert is_staged_encrypted(bob)
    mend(bob.path)
    assert bob("git check-attr filter .anvil/events.jsonl").stdout.endswith("crypt\n")


def test_a_token_in_a_prd_is_stopped_while_git_puts_the_hooks_back(old_git, plain):
    plain.write(".anvil/prd.md", "# Plan\n")
    plain("git add -A && git commit -qm plan")
    start = plain.install().head
    leak(plain, "no secret")
    plain.write(".anvil/prd.md", f"# Plan\n{token()}\n")
    said = plain("git config core.hooksPath elsewhere && git commit -am leak", code="fail").stderr
    assert ".anvil/prd.md:2" in said and plain.head == start


def test_pre_commit_installs_after_us_beside_a_hook_in_another_language(old_git, plain, record, request):
    SCRIPTS["python"](plain, request)
    plain.install()
    MANAGERS["pre-commit"](plain, request)
    plain("git add -A && git commit -m config && anvil-merge doctor")
    assert record.read_text().splitlines()[:2] == ["pre-commit []", "pre-commit"]
    assert_gate_works(plain)
    plain("anvil-merge uninstall")
    assert (plain.path / ".git/hooks/pre-commit.legacy").read_text() == RECORDERS["python"]


def test_a_moved_hook_finds_its_neighbours_and_keeps_the_name_that_git_called(old_git, plain, record):
    text = f"#!{sys.executable} -S\nimport os, sys\nos.execv(os.path.dirname(sys.argv[0]) + '/helper', sys.argv)\n"
    plain.write(".git/hooks/pre-commit", text, 0o755)
    plain.write(".git/hooks/helper", '#!/bin/sh\necho helper "$#" >>"$RECORD"\n', 0o755)
    plain("ln -s pre-commit .git/hooks/commit-msg")
    assert_gate_works(plain.install())
    assert record.read_text() == "helper 0\nhelper 1\n"


def test_a_hook_that_was_switched_off_stays_off(old_git, plain, record):
    plain.write(".git/hooks/pre-commit", RECORDERS["sh"], 0o644)
    before = settings(plain)
    assert_gate_works(plain.install())
    plain("anvil-merge uninstall")
    assert not record.exists() and settings(plain) == before


def test_a_trial_of_our_hooks_runs_none_of_theirs(plain, record, request):
    SCRIPTS["shell"](plain, request)
    plain("anvil-merge install --hook-files && echo 'exit 0' >.git/anvil-merge/hooks/pre-commit")
    plain("anvil-merge doctor", code=1)
    assert not record.exists()


@pytest.mark.parametrize("set_up", ["python", "tracked hooksPath"])
def test_theirs_and_ours_run_in_a_moved_clone_and_in_its_worktrees(old_git, plain, record, request, set_up):
    SCRIPTS[set_up](plain, request)
    plain("git add -A && git commit -q --no-verify --allow-empty -m hooks")
    plain.install()("git worktree add -q ../linked")
    assert_gate_works(Clone(plain.path.parent / "linked"))
    assert_gate_works(Clone(shutil.move(plain.path, plain.path.parent / "moved")))
    assert record.read_text().count("pre-commit") == 2


def test_an_older_git_in_a_clone_that_a_newer_one_installed(plain):
    old, new = path_with_git("files"), path_with_git("config")
    before = settings(plain)
    plain("anvil-merge install", PATH=new)
    assert tree(plain.path / ".git/hooks") == {name[6:]: file for name, file in before[0].items() if "hooks/" in name}
    assert "now in hook files too" in plain("anvil-merge status", PATH=old).stderr
    for path in (old, new):
        assert_gate_works(plain, PATH=path)
        assert plain("anvil-merge status && anvil-merge doctor", PATH=path).stderr == ""
    plain("anvil-merge uninstall", PATH=old)
    assert settings(plain) == before


def test_a_merge_by_an_older_git_adds_the_hook_files(alice, plain):
    old, new = path_with_git("files"), path_with_git("config")
    plain("anvil-merge install", PATH=new)
    alice.add("theirs")
    plain("anvil-merge task add ours && git commit -qam ours", PATH=new)
    assert plain("git pull", PATH=old).stderr.count("now in hook files too") == 1
    assert_gate_works(plain, PATH=old)


def test_a_gate_that_the_config_disables_is_reported(plain, monkeypatch):
    monkeypatch.setenv("PATH", path_with_git("config"))
    plain.install()("git config --global hook.pre-commit.enabled false")
    assert "the secret gate is off" in mend(plain.path)
    assert "Installed" not in plain("anvil-merge install", code=1).output
