"""install, uninstall and doctor, in every kind of clone and beside every kind of hook."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from support.events import Branch, token
from support.shell import LOG, Clone, require, run, tree


@pytest.fixture
def plain(alice):
    return alice.clone("plain", installed=False)


def assert_works(clone, other):
    """The driver settles a claim, and the gate stops a secret."""
    for side in (other, clone):
        side.api.claim("T001")
        side.commit()
    clone(f"git pull {shlex.quote(other.path.as_uri())} main")
    assert "claim.superseded" in clone(f"git show HEAD:./{LOG}").stdout and clone.is_clean
    assert_gate_works(clone)
    clone("anvil-merge doctor")


def assert_gate_works(clone):
    clone.append(Branch.after(clone.log.read_bytes()).note(token()).line + b"\n")
    assert clone("git commit -am leak", code="fail").output.count("would put 1 secret") == 1
    clone("git commit -am scrubbed")


def recorder(name, language="sh"):
    """Return a hook that records its arguments and stdin, and fails when told to."""
    if language == "sh":
        return f'#!/bin/sh\necho {name} "$@" "[$(cat)]" >>"$RECORD"\nexec test -z "$FAIL"'
    return (
        f"#!{sys.executable}\nimport os, sys\n"
        f"print('{name}', *sys.argv[1:], f'[{{sys.stdin.read().strip()}}]', file=open(os.environ['RECORD'], 'a'))\n"
        "sys.exit(bool(os.environ.get('FAIL')))\n"
    )


@pytest.fixture(autouse=True)
def record(tmp_path, monkeypatch):
    monkeypatch.setenv("RECORD", str(tmp_path / "record"))
    return tmp_path / "record"


def in_own_folder(language):
    def set_up(clone):
        for name in ("pre-commit", "pre-push", "commit-msg"):
            clone.write(f".git/hooks/{name}", recorder(name, language), 0o750)

    return set_up


def in_folder(folder, then):
    def set_up(clone):
        for name in ("pre-commit", "pre-push", "commit-msg"):
            clone.write(f"{folder}/{name}", recorder(name), 0o755)
        clone.commit() if not clone.is_clean else None
        clone(then)

    return set_up


SET_UPS = {
    "shell": in_own_folder("sh"),
    "python": in_own_folder("python"),
    "tracked hooksPath": in_folder(".githooks", "git config core.hooksPath .githooks"),
    "global hooksPath": in_folder("../global hooks", 'git config --global core.hooksPath "$PWD/../global hooks"'),
    "linked hooks": in_folder("tools", "cd .git/hooks && ln -s ../../tools/* ."),
    "linked folder": in_folder("tools", "rm -r .git/hooks && ln -s ../tools .git/hooks"),
}


@pytest.mark.parametrize("set_up", SET_UPS.values(), ids=SET_UPS)
def test_their_hooks_and_ours_both_run_once(plain, record, set_up):
    set_up(plain)
    plain("anvil-merge install && anvil-merge install && anvil-merge doctor")
    assert plain.is_clean
    assert_gate_works(plain)
    url = plain("git remote get-url origin").stdout.strip()
    plain("git push origin HEAD:refs/heads/x")
    assert record.read_text().splitlines() == [
        "pre-commit []",
        "commit-msg .git/COMMIT_EDITMSG []",
        f"pre-push origin {url} [HEAD {plain.head} refs/heads/x {'0' * 40}]",
    ]
    plain("git commit --allow-empty -m x", code="fail", FAIL="1")
    plain("git push origin HEAD:refs/heads/y", code="fail", FAIL="1")


@pytest.mark.parametrize("set_up", [lambda clone: None, *SET_UPS.values()], ids=["none", *SET_UPS])
def test_install_twice_then_uninstall_restores_every_byte(plain, set_up):
    set_up(plain)
    plain.write(".git/info/attributes", "*.bin binary")
    global_config = Path(os.environ["GIT_CONFIG_GLOBAL"]).read_bytes()
    before = tree(plain.path.parent)
    plain("anvil-merge install --diff")
    installed = tree(plain.path.parent)
    plain("anvil-merge install")
    assert tree(plain.path.parent) == installed != before
    assert Path(os.environ["GIT_CONFIG_GLOBAL"]).read_bytes() == global_config
    plain("anvil-merge uninstall && anvil-merge uninstall")
    assert tree(plain.path.parent) == before


@pytest.mark.parametrize("manager", ["pre-commit", "prek"])
@pytest.mark.parametrize("ours_first", [False, True])
def test_beside_pre_commit_and_prek(plain, record, manager, ours_first):
    hook = {
        "id": "x",
        "name": "x",
        "entry": "sh -c 'echo theirs >>$RECORD'",
        "language": "system",
        "always_run": "true",
    }
    fields = "\n    ".join(f"{key}: {value}" for key, value in hook.items())
    plain.write(".pre-commit-config.yaml", f"repos:\n- repo: local\n  hooks:\n  - {fields}\n")
    plain.commit()
    commands = [f"{manager} install", "anvil-merge install"]
    plain(" && ".join([*(reversed(commands) if ours_first else commands), *commands[:1], "anvil-merge doctor"]))
    plain.append(Branch.after(plain.log.read_bytes()).note(token()).line + b"\n")
    assert plain("git commit -am leak", code="fail").output.count("would put 1 secret") == 1
    record.write_text("")
    plain("git commit -am scrubbed")
    assert record.read_text() == "theirs\n"


def test_beside_lefthook_and_after_it_wipes_ours(plain, record):
    plain.write("lefthook.yml", "pre-commit:\n  commands:\n    x:\n      run: echo theirs >>$RECORD\n")
    plain.commit()
    plain("lefthook install && anvil-merge install")
    assert_gate_works(plain)
    assert record.read_text() == "theirs\n"
    plain("lefthook install --force")
    assert "FAULT pre-commit hook" in plain("anvil-merge doctor", code=1).stdout
    plain("anvil-merge doctor --fix")


def test_beside_husky(plain, record, tmp_path):
    require("npm")
    run("npm install --silent --no-audit --no-fund --prefix tools husky@9", tmp_path)
    husky = tmp_path / "tools/node_modules/.bin/husky"
    plain.write(".husky/pre-commit", 'echo theirs >>"$RECORD"\n')
    plain.commit()
    plain(f"anvil-merge install && {husky}")
    plain("anvil-merge doctor", code=1)
    plain(f"anvil-merge doctor --fix && {husky} && anvil-merge doctor")
    assert_gate_works(plain)
    assert record.read_text() == "theirs\n" and plain.is_clean


def test_beside_git_lfs(plain, tmp_path):
    require("git-lfs")
    run("git init -q --bare remote.git")
    plain("git lfs install --local && git lfs track '*.bin' && anvil-merge install")
    plain.write("big.bin", "large")
    plain.add("with a file")
    plain(f"git remote add lfs {(tmp_path / 'remote.git').as_uri()} && git push lfs main")
    assert [data for data, _ in tree(tmp_path / "remote.git/lfs/objects").values()] == [b"large"]


@pytest.mark.parametrize("set_up", ["python", "tracked hooksPath"])
def test_theirs_and_ours_run_in_a_moved_clone_and_in_its_worktrees(plain, record, set_up):
    SET_UPS[set_up](plain)
    plain.install()("git worktree add -q ../linked")
    assert_gate_works(Clone(plain.path.parent / "linked"))
    assert_gate_works(Clone(shutil.move(plain.path, plain.path.parent / "moved")))
    assert record.read_text().count("pre-commit") == 2


def test_a_hooks_path_that_is_set_later_is_forwarded_to(plain, record):
    SET_UPS["tracked hooksPath"](plain)
    plain.install().write("later/pre-commit", '#!/bin/sh\necho later >>"$RECORD"\n', 0o755)
    plain("git config core.hooksPath later")
    assert_gate_works(plain)
    assert record.read_text() == "later\n"


@pytest.mark.parametrize(
    ("name", "options", "project"),
    [
        ("sha256", "--object-format=sha256", "."),
        ("""a "b" 'c' 100%A $x""", "", "."),
        ("nested", "", "sub dir/it's %B"),
    ],
)
def test_unusual_repositories(tmp_path, name, options, project):
    first = Clone.init(tmp_path / name / "first", options, project).start_project()
    assert_works(first, first.clone("second"))


def test_an_interpreter_in_an_awkward_path(alice, plain, tmp_path):
    environment = tmp_path / """v "e" 'n' %A $v"""
    environment.symlink_to(sys.prefix)
    python = shlex.quote(str(environment / "bin/python"))
    plain(f"{python} -m anvil_merge install")
    assert "%%A" in plain("git config merge.anvil-events.driver").stdout
    for side in (alice, plain):
        side.api.claim("T001")
        side.commit(verify=True)
    assert "superseded" in plain("git pull").stderr
    plain(f"{python} -m anvil_merge doctor")


def test_a_linked_worktree_has_its_own_projection(alice, plain):
    plain("git worktree add -q ../linked")
    linked = Clone(plain.path.parent / "linked")
    linked("anvil-merge install")
    assert_works(linked, alice)
    assert plain.claims == [] != linked.claims


def test_a_submodule(alice, tmp_path):
    outer = Clone.init(tmp_path / "outer")
    outer("git -c protocol.file.allow=always submodule add -q ../alice inner")
    assert_works(Clone(outer.path / "inner").install(), alice)


@pytest.mark.parametrize(
    ("options", "then"),
    [
        ("", "git update-index --split-index"),
        ("--sparse", "git sparse-checkout set --sparse-index .anvil"),
        ("--filter=blob:none", "true"),
        ("--depth=1", "true"),
    ],
    ids=["split index", "sparse", "partial", "shallow"],
)
def test_unusual_clones(alice, options, then):
    alice("git config uploadpack.allowFilter true")
    alice.write("elsewhere/file", "x")
    alice.add("history")
    clone = alice.clone("clone", options, installed=False)
    clone(f"{then} && anvil-merge install")
    assert_works(clone, alice)
    clone("git push origin HEAD:refs/heads/x")


def test_a_sparse_checkout_without_the_log(alice, bob):
    for side in (alice, bob):
        side.api.claim("T001")
        side.commit()
    bob("rm -r .anvil/.local .anvil/state.db && git sparse-checkout set elsewhere && git pull")
    assert not bob.log.exists() and "claim.superseded" in bob(f"git show HEAD:{LOG}").stdout


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ("git config merge.anvil-events.driver true", "merge driver"),
        ("git config merge.anvil-events.driver 'git merge-file --union %A %O %B'", "merge driver"),
        ("rm .git/info/attributes", "merge attribute"),
        ("rm .git/hooks/pre-push", "pre-push hook"),
        ("chmod -x .git/hooks/pre-commit", "pre-commit hook"),
        ("echo exit 0 >.git/anvil-merge/hooks/common.sh", "pre-commit hook: it let a trial token through"),
        ("git config core.hooksPath elsewhere", "post-merge hook"),
        ("rm .git/info/exclude .anvil/.gitignore", "local files in .anvil are ignored"),
    ],
)
def test_doctor_finds_and_fixes(alice, damage, fault):
    alice(damage)
    assert f"FAULT {fault}" in alice("anvil-merge doctor", code=1).stdout
    assert alice.json("doctor --fix")["ok"]


@pytest.mark.parametrize("damage", ["git add -f .anvil/state.db", f"git rm -q --cached {LOG}"])
def test_doctor_names_a_fix_that_works(alice, damage):
    alice(damage)
    [fault] = [check for check in alice.json("doctor", code=1)["checks"] if not check["ok"]]
    alice(f"{fault['fix']} && anvil-merge doctor")


def test_readable_diffs(alice):
    alice("anvil-merge install --diff")
    alice.add("Ship it")
    assert "  alice  task.created  " in alice("git log -p -1").stdout
    alice("anvil-merge install --no-diff")
    assert '+{"timestamp"' in alice("git log -p -1").stdout


def test_outside_a_repository():
    assert "not in a git worktree" in run("anvil-merge install", code=1).stderr
