"""A command that the tests run in a fork does what the installed program does."""

import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

PROGRAM = Path(sys.executable).with_name("anvil-merge")


@pytest.mark.parametrize(
    "command",
    [
        "{} show T001 --json",
        "{} show T009",
        "{} no-such-command",
        "echo 'not a PRD' | {} append progress.noted T001 --payload -",
        "cd .. && {} status",
        "ANVIL_MERGE_DEVICE=D-0123456789ab {} actors --json",
    ],
)
def test_a_fork_and_the_program_answer_alike(alice, command):
    forked, started = (alice(command.format(program), code=None) for program in ("anvil-merge", PROGRAM))
    assert (forked.returncode, forked.stdout, forked.stderr) == (started.returncode, started.stdout, started.stderr)
    assert forked.output


@pytest.mark.skipif("config.getoption('--real-start')")
def test_a_hook_runs_in_a_fork(alice):
    if not Path(sysconfig.get_path("purelib"), "_fork_client.pth").exists():
        pytest.skip("scripts/dev-venv.sh did not make this environment")
    start = "from anvil_merge.__main__ import main; raise SystemExit('started anew')"
    assert "version" in alice(f'{sys.executable} -E -P -c "{start}" --version').stdout
    assert "anew" in alice(f'{sys.executable} -E -P -c "{start}" --version', code=1, FORK_CLIENT="").stderr


@pytest.mark.real_start
def test_a_test_can_ask_for_the_installed_program():
    assert shutil.which("anvil-merge") == str(PROGRAM)


def test_a_command_is_not_bound_by_the_one_before_it(alice, plain):
    """They have the same runner, which must forget the first one's variables and its project's rules."""
    alice.write(".anvil/config.yaml", "secrets:\n  rules:\n    word: 'two'\n")
    assert "two" not in alice("anvil-merge status").stdout
    assert "two" in plain("anvil-merge status").stdout
    plain("anvil-merge note T001 first", ANVIL_MERGE_DEVICE="D-0123456789ab")
    plain("anvil-merge note T001 second")
    assert [b"D-0123456789ab" in line for line in plain.log.read_bytes().splitlines()[-2:]] == [True, False]
