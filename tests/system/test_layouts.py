"""Every program of tests/mpi again: over tcp, over ofi, and on two hosts of three ranks.

Over one transport a program has the smallest of its job sizes that has peers. If it takes several
sizes, one of them above two, it runs on 2 hosts by 3 ranks; otherwise its largest size is dealt
over the two hosts. One that can only work through shared memory says why in a line
`// local: REASON`.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

SOURCES = sorted((Path(__file__).parents[1] / "mpi").glob("*.c"))
# For programs whose own sizes would be slow here, or which cannot have six ranks.
SIZES = {"collectives": [3, 6], "files": [4], "leniency": [3]}
each_program = pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)


def job_sizes(source):
    text = source.read_text()
    if local := re.search(r"(?m)^// local: (.+)", text):
        pytest.skip(local[1])
    sizes = [int(size) for size in re.search(r"(?m)^// ranks:(.+)", text)[1].split()]
    sizes = SIZES.get(source.stem, sizes)
    if sizes == [1]:
        pytest.skip("it has no peers")
    return sizes


def run_over(transport, run, build, source):
    ranks = min(size for size in job_sizes(source) if size > 1)
    job = ["-n", ranks, build / f"tests/mpi_{source.stem}"]
    # By default that provider clears 70 MB of buffers in each rank.
    provider = {"FI_PROVIDER": "tcp", "FI_OFI_RXM_MSG_RX_SIZE": 128}
    run("mpiexec", *job, env={"WEFT_TRANSPORT": transport, **provider}, timeout=120)


@pytest.fixture(scope="module")
def ofi_jobs(request, run, build):
    """Ranks sleep for most of a second while libfabric loads, so these jobs overlap."""
    tests = [test for test in request.session.items if test.originalname == "test_over_ofi"]
    sources = [test.callspec.params["source"] for test in tests]
    with ThreadPoolExecutor(4) as pool:
        yield {source: pool.submit(run_over, "ofi", run, build, source) for source in sources}


@each_program
def test_over_tcp(run, build, source):
    run_over("tcp", run, build, source)


@each_program
def test_over_ofi(ofi_jobs, source):
    ofi_jobs[source].result()


@each_program
def test_on_two_hosts(run, build, cluster, source):
    sizes = job_sizes(source)
    ranks = 6 if len(sizes) > 1 and max(sizes) > 2 else max(sizes)
    hosts = "h0:3,h7:3" if ranks == 6 else "h0,h7"
    job = ["-n", ranks, "-hosts", hosts, build / f"tests/mpi_{source.stem}"]
    run(*cluster, "mpiexec", *job, timeout=120)
