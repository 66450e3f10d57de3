"""No rank connects to all the others for Weft's own purposes: 64 ranks in a ring, over TCP."""

import os
from contextlib import suppress
from pathlib import Path

import pytest

RANKS, MOST_NEW_SOCKETS = 64, 20


def sockets_of(pid):
    targets = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            targets.add(os.readlink(descriptor))
    return {target for target in targets if target.startswith("socket:")}


@pytest.fixture
def ring(start, program, tmp_path):
    """Starts the job, and gives its name and its ranks' process ids."""
    jobs = []

    def launch(*command, **settings):
        name = f"ring-{os.getpid()}"
        settings |= {"WEFT_JOB": name, "WEFT_TRANSPORT": "tcp", "WEFT_WAIT": "sleep"}
        words = command or ("-n", RANKS, program("ring"), tmp_path)
        jobs.append(start("mpiexec", *words, env=settings, timeout=240))
        return name, [int(jobs[0].stdout.readline()) for _ in range(RANKS)]

    yield launch
    (tmp_path / "stop").touch()
    errors = jobs[0].communicate()[1]
    assert jobs[0].returncode == 0, errors


@pytest.mark.parametrize(
    "change", ["allreduce=ring", "protocol=rendezvous", "class=latency", "transport=udp"]
)
def test_a_change_opens_few_sockets(ring, run, change):
    name, pids = ring()
    before = [sockets_of(pid) for pid in pids]
    assert min(map(len, before)) >= 2  # those to its neighbours, so the count does see sockets
    run("weft", "set", name, change, "--timeout", 60, timeout=120)
    opened = [len(sockets_of(pid) - old) for pid, old in zip(pids, before, strict=True)]
    assert max(opened) <= MOST_NEW_SOCKETS, opened
