"""Windows across faked hosts, in a small /dev/shm, over libfabric, and in the traffic record."""

import csv
import re

import pytest


def on_hosts(hosts, *command):
    """Each letter is a rank, and names its host."""
    words = [word for host in hosts for word in (":", "-env", "WEFT_HOST", host, *command)]
    return ["mpiexec", *words[1:]]


def over_ofi(provider):
    return {"WEFT_TRANSPORT": "ofi", "FI_PROVIDER": provider}


@pytest.fixture(scope="module")
def insider(program, root, build):
    """Builds a program that looks into the engine."""
    flags = ["-O2", "-fPIC", f"-I{root}/src", f"-L{build}/lib", "-lweft"]
    return lambda name, *more: program(name, *more, *flags)


@pytest.mark.parametrize(("name", "hosts"), [("window_model", "aba"), ("windows", "abab")])
def test_both_modules_in_one_window(run, build, name, hosts):
    run(*on_hosts(hosts, build / f"tests/mpi_{name}", 2))


def test_windows_larger_than_dev_shm(run, testbed, build):
    script = 'mount -t tmpfs -o size=1M tmpfs /dev/shm && mpiexec -n 2 "$0" && ls -A /dev/shm'
    result = run("unshare", "--mount", "sh", "-c", script, build / "tests/mpi_window_model")
    assert result.stdout == ""


@pytest.mark.parametrize("settings", [{}, over_ofi("tcp"), over_ofi("shm")], ids=str)
def test_long_accesses_need_nothing_of_the_target(run, program, settings):
    run("mpiexec", "-n", 2, program("passive"), env=settings)


def test_the_model_keeps_the_rules_of_rdma_hardware(run, insider, root):
    model = insider("strict_fabric", root / "tests/mpi/window_model.c", "-rdynamic")
    run("mpiexec", "-n", 2, model, env={"WEFT_TRANSPORT": "ofi"})


def test_long_puts_are_rma_writes(run, program, root):
    passive = program("strict_fabric", root / "tests/system/programs/passive.c", "-rdynamic")
    result = run("mpiexec", "-n", 2, passive, "polling", env={"WEFT_TRANSPORT": "ofi"})
    counts = sorted(int(count) for count in re.findall(r"(?m)^written (\d+)$", result.stdout))
    assert counts == [0, 3 * (5 << 20) + (16 << 10)]


@pytest.mark.parametrize(
    ("hosts", "memory", "settings", "modules"),
    [
        ("aaaa", "allocated", {}, "direct direct direct"),
        ("aaaa", "heap", {}, "cross-memory cross-memory cross-memory"),
        ("abab", "allocated", {}, "messages direct messages"),
        ("abab", "allocated", {"WEFT_RMA": "direct"}, "messages direct messages"),
        ("aaaa", "allocated", {"WEFT_RMA": "messages"}, "messages messages messages"),
        ("aaaa", "allocated", {"WEFT_TRANSPORT": "tcp"}, "messages messages messages"),
        ("aaaa", "heap", over_ofi("tcp"), "rdma rdma rdma"),
    ],
)
def test_choice_and_traffic(run, insider, tmp_path, hosts, memory, settings, modules):
    record = tmp_path / "traffic.csv"
    job = on_hosts(hosts, insider("one_sided"), memory)
    result = run(*job, env={"WEFT_TRAFFIC": record, **settings})
    assert result.stdout.split() == modules.split()
    rows = csv.DictReader(line for line in record.read_text().splitlines() if line[0] != "#")
    flows = {(int(row["src"]), int(row["dst"])): int(row["bytes"]) for row in rows}
    accesses = {(0, 1): 300_030, (2, 0): 200_020, (0, 3): 100_010}
    # The collectives that make the window add a little.
    for pair in flows | accesses:
        assert 0 <= flows[pair] - accesses.get(pair, 0) < 1000
