"""A rank that is stopped, as by a debugger, does not end its job. Its death still does."""

import os
import signal
import time
from pathlib import Path

import pytest

TRANSPORTS = ("tcp", "udp", "ofi")
TIMEOUT = 3

# Rank 1 stops itself at `stop`, and rank 0 pauses where it must come second.
PLOTS = {
    "before it is dialled": "1:stop 0:sleep=0.3 ring",
    "between messages": "ring 1:stop ring sizes",
    "with full buffers": "ring 1:stop 0:flood 1:flood drain",
    "with both ways full": "ring flood 1:stop drain",
    "while the other finalizes": "ring 1:stop",
    "unknown to the one that finalizes": "1:stop",
}


@pytest.fixture
def launch(start, program, eventually, tmp_path):
    """Returns the job, and the process of rank 1 once that has stopped."""
    # libfabric itself now and then leaks when an endpoint is closed while it is still connecting.
    (tmp_path / "leaks").write_text("leak:libfabric.so\n")
    leaks = {"LSAN_OPTIONS": f"suppressions={tmp_path}/leaks:print_suppressions=0"}

    def launch_all(cases, after=""):
        jobs = []
        for transport, plot, hosts in cases:
            script = f"WEFT_HOST={hosts} {program('talk')} 1:say {plot}{after}"
            settings = {"WEFT_TRANSPORT": transport, "WEFT_TIMEOUT": TIMEOUT, "WEFT_FLOW": "none"}
            jobs.append(start("mpiexec", "-n", 2, "sh", "-c", script, env=settings | leaks))
        ranks = [int(job.stdout.readline().split()[1]) for job in jobs]
        for rank in ranks:
            eventually(lambda rank=rank: ") T " in Path(f"/proc/{rank}/stat").read_text(), 30)
        return list(zip(jobs, ranks, strict=True))

    return launch_all


def test_a_stopped_rank_goes_on_and_a_dead_one_is_named(launch):
    # On hosts of their own, ranks also watch each other unasked.
    cases = [(name, plot, "h$PMI_RANK") for name in TRANSPORTS for plot in PLOTS.values()]
    cases += [(name, PLOTS["before it is dialled"], "h") for name in TRANSPORTS]
    released = launch(cases)
    plots = PLOTS["before it is dialled"], PLOTS["between messages"]
    doomed = [(name, plot, "h") for name in TRANSPORTS for plot in plots]
    killed = launch(doomed, after="; sleep 30")  # which hides the death from the launcher

    time.sleep(TIMEOUT + 2)
    for job, _ in released + killed:
        assert job.poll() is None, (job.args, job.stderr.read())
    for _, rank in released:
        os.kill(rank, signal.SIGCONT)
    for _, rank in killed:
        os.kill(rank, signal.SIGKILL)
    for job, _ in released:
        assert (job.communicate()[1], job.returncode) == ("", 0), job.args
    for job, _ in killed:
        assert "rank 1 on host" in job.communicate(timeout=TIMEOUT + 20)[1], job.args


def test_a_host_that_is_cut_off_while_its_rank_is_stopped(run, start, program, cluster):
    # Neither the agents nor rank 1 must give up before rank 0 does.
    hasty = ["sh", "-c", f'[ "$PMI_RANK" = 0 ] && WEFT_TIMEOUT={TIMEOUT}; exec "$@"', "sh"]
    steps = [*hasty, program("talk"), "1:say", "1:stop", "0:sleep=0.3", "ring"]
    jobs = [
        start(
            *(*cluster, "mpiexec", "-n", 2, "-hosts", "h0,h7", *steps),
            env={"WEFT_TRANSPORT": name, "WEFT_TIMEOUT": 30},
        )
        for name in TRANSPORTS
    ]
    for job in jobs:
        assert job.stdout.readline()
    time.sleep(TIMEOUT + 1)
    assert [job.poll() for job in jobs] == [None] * len(jobs)
    run(*cluster, "ip", "-n", "leaf1", "route", "add", "blackhole", "10.78.7.2")
    for job in jobs:
        assert "rank 1 on host h7 has not answered within 3 s" in job.stderr.readline()
