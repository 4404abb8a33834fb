"""Work shared with a forked child. Each case has its own process, as one with threads does not fork."""

import subprocess
import sys
import textwrap

OPENING = """
import os, signal, threading, time
from functools import partial
from anvil_merge import parallel
parallel.allow()
parent = os.getpid()
def job(number):
    time.sleep(0.01)
    return number, os.getpid() == parent
"""


def printed(script):
    done = subprocess.run([sys.executable, "-c", OPENING + textwrap.dedent(script)], capture_output=True, text=True)
    assert done.stderr == ""
    return done.stdout.strip()


def test_both_processes_work_and_the_results_are_in_order():
    script = """
        numbers, here = zip(*parallel.start([partial(job, number) for number in range(40)])())
        print(numbers == tuple(range(40)), sorted(set(here)))
    """
    assert printed(script) == "True [False, True]"


def test_the_jobs_of_a_child_that_dies_are_done_again():
    script = """
        def fatal():
            return "done" if os.getpid() == parent else os.kill(os.getpid(), signal.SIGKILL)
        results = parallel.start([partial(job, 0), fatal])
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
        print(results())
    """
    assert printed(script) == "[(0, True), 'done']"


def test_an_error_is_raised_in_the_parent_and_no_child_is_left():
    script = """
        try:
            parallel.start([partial(int, "x"), *(partial(job, number) for number in range(9))])()
        except ValueError:
            try:
                os.wait()
            except ChildProcessError:
                print("raised, and reaped")
    """
    assert printed(script) == "raised, and reaped"


def test_a_process_with_threads_does_all_the_work_itself():
    script = """
        threading.Thread(target=time.sleep, args=[9], daemon=True).start()
        print(all(here for _, here in parallel.start([partial(job, number) for number in range(9)])()))
    """
    assert printed(script) == "True"


def test_a_scan_on_two_cores_finds_what_one_core_finds():
    script = """
        import json
        from anvil_merge.secrets import scanner
        from anvil_merge.secrets.policy import BUILT_IN
        def line(number):
            leak = "ghp_" + "aB3dE5fG7" * 4 if number in (0, 1, 777, 1999) else ""
            return json.dumps({"id": f"E{number}", "payload_json": {"notes": f"{leak} " + "plain " * 100}}).encode()
        lines = [line(number) for number in range(2000)]
        assert sum(map(len, lines)) > scanner._TWO_CORES
        print([number for number, _ in scanner.start_scanning(lines, BUILT_IN)()])
    """
    assert printed(script) == "[0, 1, 777, 1999]"
