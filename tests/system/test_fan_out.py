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


class Ring:
    def __init__(self, start, run, command, settings):
        self.run, self.name = run, f"ring-{os.getpid()}"
        settings |= {"WEFT_JOB": self.name, "WEFT_TRANSPORT": "tcp", "WEFT_WAIT": "sleep"}
        self.process = start("mpiexec", "-n", RANKS, *command, env=settings, timeout=240)
        self.pids = [int(line) for line in self.read_a_line_each()]
        self.sockets = [sockets_of(pid) for pid in self.pids]
        assert min(map(len, self.sockets)) >= 2  # to its neighbours, so the count does see sockets

    def read_a_line_each(self):
        return [self.process.stdout.readline().strip() for _ in range(RANKS)]

    def set(self, change):
        self.run("weft", "set", self.name, change, "--timeout", 60, timeout=120)

    def most_new_sockets(self):
        pairs = zip(self.pids, self.sockets, strict=True)
        return max(len(sockets_of(pid) - old) for pid, old in pairs)


@pytest.fixture
def launch(start, run, program, tmp_path):
    rings = []

    def launch_ring(*wrapper, **settings):
        rings.append(Ring(start, run, [*wrapper, program("ring"), tmp_path], settings))
        return rings[-1]

    yield launch_ring
    (tmp_path / "stop").touch()
    for ring in rings:
        errors = ring.process.communicate()[1]
        assert ring.process.returncode == 0, errors


@pytest.mark.parametrize(
    "change", ["allreduce=ring", "protocol=rendezvous", "class=latency", "transport=udp"]
)
def test_a_change_opens_few_sockets(launch, tmp_path, change):
    (tmp_path / "policy").write_text("bcast = scatter-ring when class == latency\n")
    ring = launch(WEFT_POLICY=tmp_path / "policy")
    ring.set(change)
    assert ring.most_new_sockets() <= MOST_NEW_SOCKETS


@pytest.mark.parametrize("hosts", [RANKS, 2])
def test_planning_a_batch_opens_few_sockets(launch, hosts):
    """With two hosts, the ranks of each also add up their loads."""
    on_own_host = ["sh", "-c", f'WEFT_HOST=h$((PMI_RANK % {hosts})) exec "$@"', "sh"]
    ring = launch(*on_own_host, WEFT_FABRIC="torus:8x8", WEFT_BANDWIDTH="1Gbit", WEFT_BATCH="none")
    ring.set("batch=paced")
    assert ring.read_a_line_each() == ["planned"] * RANKS
    assert ring.most_new_sockets() <= MOST_NEW_SOCKETS
