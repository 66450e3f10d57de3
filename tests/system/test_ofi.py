"""The ofi transport: its providers, the rules that hardware would impose, and when it is chosen."""

import re
from pathlib import Path

import pytest

OFI = {"WEFT_TRANSPORT": "ofi"}


@pytest.fixture(scope="module")
def strict(program, root):
    """The program `talk`, with a provider that poses as hardware."""
    return program("strict_fabric", root / "tests/system/programs/talk.c", "-rdynamic")


def bytes_read(result):
    return [int(count) for count in re.findall(r"(?m)^read (\d+)$", result.stdout)]


@pytest.mark.parametrize("step", ["sizes", "window"])
def test_the_providers_rules_are_kept_and_long_transfers_use_rma(run, strict, step):
    counts = bytes_read(run("mpiexec", "-n", 3, strict, step, env=OFI))
    assert [count > 100_000 for count in counts] == [True] * 3


def test_on_the_shm_provider(run, program):
    steps = [program("talk"), "everyone", "sizes", "window"]
    run("mpiexec", "-n", 3, *steps, env={"FI_PROVIDER": "shm", **OFI})


def test_a_provider_that_cannot_serve_is_named(run, program, cluster):
    for provider, hosts in (("nonesuch", "h0"), ("shm", "h0,h1")):
        job = ["mpiexec", "-n", 2, "-hosts", hosts, program("talk"), "ring"]
        result = run(*cluster, *job, env={"FI_PROVIDER": provider, **OFI}, status=None)
        assert result.returncode
        assert f"FI_PROVIDER is '{provider}'" in result.stderr


def test_hosts_with_different_providers_are_named(run, program):
    steps = [program("talk"), "ring"]
    job = ["-env", "FI_PROVIDER", "shm", *steps, ":", "-env", "FI_PROVIDER", "tcp", *steps]
    result = run("mpiexec", *job, env=OFI, status=None)
    assert result.returncode
    assert "name one that all hosts have" in result.stderr


def test_loading_libfabric_leaves_signals_alone(start, program):
    def caught(transport):
        settings = {"WEFT_TRANSPORT": transport, "FI_PROVIDER": "tcp"}
        job = start("mpiexec", "-n", 2, program("talk"), "ring", "say", "hang", env=settings)
        status = Path(f"/proc/{job.stdout.readline().split()[1]}/status").read_text()
        return re.search(r"SigCgt:.*", status)[0]

    assert caught("ofi") == caught("tcp")


# The rank sees one InfiniBand port in the given state, and no other device.
WITH_PORT = """
mount -t tmpfs none /sys/class
mkdir -p /sys/class/infiniband/mock0/ports/1
echo "$0" >/sys/class/infiniband/mock0/ports/1/state
exec "$@"
"""
ACTIVE, DOWN = "4: ACTIVE", "1: DOWN"


def ranks_on(hosts, states, *command):
    words = []
    for host, state in zip(hosts, states, strict=True):
        words += [":", "-env", "WEFT_HOST", host, "unshare", "--mount"]
        words += ["sh", "-ec", WITH_PORT, state, *command]
    return ["mpiexec", *words[1:]]


@pytest.mark.usefixtures("testbed")
def test_it_is_the_default_on_hardware(run, strict):
    result = run(*ranks_on("aab", [ACTIVE] * 3, strict, "sizes"))
    # Rank 1 hears from rank 0, through shared memory.
    assert sorted(count > 0 for count in bytes_read(result)) == [False, True, True]


@pytest.mark.usefixtures("testbed")
@pytest.mark.parametrize(
    ("hosts", "state", "told", "loaded"),
    [
        ("ab", DOWN, "", False),
        ("aa", ACTIVE, "", False),
        ("ab", ACTIVE, "tcp", False),
        ("ab", ACTIVE, "", True),
    ],
)
def test_libfabric_is_loaded_only_where_it_may_serve(start, program, hosts, state, told, loaded):
    """With no provider for the port, the last job goes on over tcp."""
    words = ranks_on(hosts, [state] * 2, program("talk"), "ring", "say", "hang")
    job = start(*words, env={"WEFT_TRANSPORT": told})
    maps = Path(f"/proc/{job.stdout.readline().split()[1]}/maps").read_text()
    assert ("libfabric" in maps) == loaded


@pytest.mark.usefixtures("testbed")
@pytest.mark.parametrize(("hosts", "states"), [("ab", [ACTIVE, DOWN]), ("ba", [DOWN, ACTIVE])])
def test_a_host_without_an_adapter_is_named(run, strict, hosts, states):
    result = run(*ranks_on(hosts, states, strict, "ring"), status=None)
    assert result.returncode
    # Either rank may be the first to end the job.
    complaints = [line for line in result.stderr.splitlines() if "RDMA" in line]
    assert complaints
    assert all("host b has no RDMA adapter, but host a has one" in line for line in complaints)
