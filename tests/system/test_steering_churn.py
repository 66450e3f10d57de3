"""No steering command or call makes a rank hold more and more."""

import math
import os

import pytest

# What each of two ranks may gain: heap, page tables and shared file in KiB, descriptors, threads.
# A sanitizer keeps freed memory aside, which takes page tables.
SLACK = [48, math.inf if os.environ.get("WEFT_TEST_SANITIZE") else 128, 512, 0, 0] * 2

COMMANDS = """
for i in $(seq $2 $3); do
    seq -f "protocol = eager when bytes == ${i}00%g" 200 >$4
    weft set $1 --policy $4 && weft status $1 && weft set $1 class=latency flow=none || exit 1
    weft set $1 --policy $4 --timeout 0.0$((i % 9 + 1))
    timeout -s INT 0.0$((i % 9 + 1)) weft set $1 "filter = checksum when bytes > $i" class=none
    timeout -s KILL 0.0$((i % 9 + 1)) weft set $1 "flow = credit when phase != p$i"
done >/dev/null
weft set $1 protocol=default filter=default flow=default class=default
"""


@pytest.fixture
def churn(start, program):
    name = f"churn{os.getpid()}"
    words = ["mpiexec", "-n", 2, program("steering_churn")]
    # What glibc caches for a thread counts as in use.
    env = {"WEFT_JOB": name, "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    job = start(*words, env=env, timeout=300)

    def rounds(count):
        print(count, file=job.stdin, flush=True)
        held = [int(word) for word in job.stdout.readline().split()]
        assert held, job.stderr.read()
        return held

    rounds(0)
    yield name, rounds
    errors = job.communicate("")[1]
    assert job.returncode == 0, errors


def is_flat(before, after):
    return all(b <= a + slack for a, b, slack in zip(before, after, SLACK, strict=True))


def test_calls_hints_and_tool_variables(churn):
    _, rounds = churn
    before, after = rounds(32), rounds(160)
    assert is_flat(before, after), (before, after)


def test_commands(churn, run, eventually, tmp_path):
    name, rounds = churn
    run("sh", "-c", COMMANDS, "sh", name, 1, 4, tmp_path / "rules", timeout=200)
    before = rounds(0)
    run("sh", "-c", COMMANDS, "sh", name, 5, 13, tmp_path / "rules", timeout=200)
    eventually(lambda: is_flat(before, rounds(0)))
