"""Every program of tests/mpi again: over tcp alone, and on two hosts with shared memory in each.

A program that takes several job sizes, one of them above two, runs on 2 hosts by 3 ranks. Any other
has its largest size dealt over the two hosts. One that can only work through shared memory says why
in a line `// local: REASON`.
"""

import re
from pathlib import Path

import pytest

SOURCES = sorted((Path(__file__).parents[1] / "mpi").glob("*.c"))
each_program = pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)


def job_sizes(source):
    text = source.read_text()
    if local := re.search(r"(?m)^// local: (.+)", text):
        pytest.skip(local[1])
    sizes = [int(size) for size in re.search(r"(?m)^// ranks:(.+)", text)[1].split()]
    if sizes == [1]:
        pytest.skip("it has no peers")
    return sizes


@each_program
def test_over_tcp(run, build, source):
    job = ["-n", max(job_sizes(source)), build / f"tests/mpi_{source.stem}"]
    run("mpiexec", *job, env={"WEFT_TRANSPORT": "tcp"}, timeout=120)


@each_program
def test_on_two_hosts(run, build, cluster, source):
    sizes = job_sizes(source)
    ranks = 6 if len(sizes) > 1 and max(sizes) > 2 else max(sizes)
    hosts = "h0:3,h7:3" if ranks == 6 else "h0,h7"
    job = ["-n", ranks, "-hosts", hosts, build / f"tests/mpi_{source.stem}"]
    run(*cluster, "mpiexec", *job, timeout=120)
