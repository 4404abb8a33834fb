"""install, uninstall and doctor, in every kind of clone and beside every kind of hook."""

import os
import shlex
import shutil
import sys

import pytest

from anvil_merge.git.repo import Repo
from anvil_merge.install import doctor, installer

from support.gate import assert_gate_works
from support.shell import LOG, Clone, git_version, run, tree


def assert_works(clone, other):
    """The driver settles a claim, and the gate stops a secret."""
    for side in (other, clone):
        side.api.claim("T001")
        side.commit()
    clone(f"git pull {shlex.quote(other.path.as_uri())} main")
    assert "claim.superseded" in clone(f"git show HEAD:./{LOG}").stdout and clone.is_clean
    assert_gate_works(clone)
    clone("anvil-merge doctor")


def test_installing_twice_changes_nothing_and_uninstall_restores_every_byte(plain):
    plain.write(".git/info/attributes", "*.bin binary")
    before = tree(plain.path.parent)
    plain("anvil-merge install --diff")
    installed = tree(plain.path.parent)
    plain("anvil-merge install")
    assert tree(plain.path.parent) == installed != before
    plain("anvil-merge uninstall && anvil-merge uninstall")
    (plain.path / ".git/anvil/uninstalled").unlink()  # the one thing that it leaves
    assert tree(plain.path.parent) == before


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


def test_a_clone_that_lacks_its_list_of_prd_headings_gets_it_with_new_hooks(alice):
    alice.api.parse_prd("# Billing\n")
    alice("rm .git/anvil-merge/prd-headings .git/anvil-merge/hooks/common.sh && anvil-merge status")
    assert (alice.path / ".git/anvil-merge/prd-headings").read_text() == "# Billing\n"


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
    bob("git clean -qfxd && git sparse-checkout init --cone && git pull")
    assert "claim.superseded" in bob(f"git show HEAD:{LOG}").stdout
    assert not bob.log.exists() or git_version() < (2, 34)  # whose merge checks out each file that it merges


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ("git config merge.anvil-events.driver true", "merge driver"),
        ("git config merge.anvil-events.driver 'git merge-file --union %A %O %B'", "merge driver"),
        ("rm .git/info/attributes", "merge attribute"),
        ("rm .git/hooks/pre-push", "pre-push hook"),
        ("chmod -x .git/hooks/pre-commit", "pre-commit hook"),
        ("echo 'if then' >.git/anvil-merge/hooks/pre-push", "pre-push hook: it failed"),
        ("echo exit 0 >.git/anvil-merge/hooks/common.sh", "pre-commit hook: it let a trial token through"),
        ("git config core.hooksPath elsewhere", "post-merge hook"),
        ("rm .git/info/exclude .anvil/.gitignore", "local files in .anvil are ignored"),
    ],
)
def test_doctor_finds_and_fixes(alice, damage, fault):
    installer.install(Repo(alice.path), files_too=True)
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


def test_a_clone_that_never_installed_gets_faults_and_no_advice(plain):
    report = plain.json("doctor", code=1)
    assert {check["fix"] for check in report["checks"]} == {"", "anvil-merge install"} and report["advice"] == []


def test_outside_a_repository():
    assert "not in a git worktree" in run("anvil-merge install", code=1).stderr


def test_a_git_that_is_too_old_is_refused(plain, tmp_path):
    old = plain.write("../old/git", f'#!/bin/sh\n[ "$1" = version ] || exec {shutil.which("git")} "$@"\n', 0o755)
    old.write_text(old.read_text() + "echo git version 2.29.3\n")
    before = tree(plain.path)
    refusal = plain("anvil-merge install", code=1, PATH=f"{old.parent}:{os.environ['PATH']}").stderr
    assert "git 2.30 or later" in refusal and tree(plain.path) == before


def test_a_worktree_with_a_hooks_path_of_its_own(alice):
    alice("git config extensions.worktreeConfig true && git worktree add -q ../linked")
    linked = Clone(alice.path.parent / "linked")
    theirs = alice.write("../theirs/pre-commit", "#!/bin/sh\necho theirs ran\n", 0o755)
    linked(f"git config --worktree core.hooksPath {theirs.parent}")
    config = alice.path / ".git/worktrees/linked/config.worktree"
    before = config.read_bytes()
    alice("anvil-merge install --hook-files")
    assert_gate_works(linked)
    assert linked("git commit --allow-empty -m x").output.count("theirs ran") == 1
    alice("git config core.hooksPath", code=1)
    alice("anvil-merge uninstall")
    assert config.read_bytes() == before


def test_doctor_tries_each_worktree(alice):
    installer.install(Repo(alice.path), files_too=True)
    alice("git config extensions.worktreeConfig true && git worktree add -q ../linked")
    alice("git -C ../linked config --worktree core.hooksPath nowhere")
    assert "FAULT pre-commit hook in ../linked" in alice("anvil-merge doctor", code=1).stdout


def test_install_does_not_report_success_where_the_gate_cannot_see_the_log(alice):
    alice("git mv .anvil state && ln -s state .anvil")
    done = alice("anvil-merge install", code=1)
    assert "Installed" not in done.output and "the gate does not see" in done.stderr
    alice(done.stderr.split("`")[1] + " && anvil-merge install")


def test_doctor_suggests_what_to_do_with_a_large_log(alice):
    installer.install(Repo(alice.path), files_too=True)
    assert doctor.advice(Repo(alice.path)) == []
    alice.append(b"\n" * doctor.LARGE_LOG)
    [advice] = doctor.advice(Repo(alice.path))
    assert "8 MB" in advice and "anvil-merge compact" in advice and "anvil-merge share" in advice


def test_a_project_that_is_not_checked_out_is_never_started_again(alice):
    alice("git clone -q --sparse . ../sparse")
    for command in ("status", "init", "doctor"):
        said = run(f"anvil-merge {command}", alice.path.parent / "sparse", code=1).output
        assert "git sparse-checkout add .anvil" in said and "anvil-merge init" not in said
