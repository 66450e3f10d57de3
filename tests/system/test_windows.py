"""Windows across faked hosts, in a small /dev/shm, under rules, and in the traffic record."""

import csv

import pytest


def on_hosts(hosts, *command):
    """Each letter is a rank, and names its host."""
    words = [word for host in hosts for word in (":", "-env", "WEFT_HOST", host, *command)]
    return ["mpiexec", *words[1:]]


@pytest.fixture(scope="module")
def one_sided(program, root, build):
    return program("one_sided", "-fPIC", f"-I{root}/src", f"-L{build}/lib", "-lweft")


@pytest.mark.parametrize(("name", "hosts"), [("window_model", "aba"), ("windows", "abab")])
def test_both_modules_in_one_window(run, build, name, hosts):
    run(*on_hosts(hosts, build / f"tests/mpi_{name}", 2))


def test_windows_larger_than_dev_shm(run, testbed, build):
    script = 'mount -t tmpfs -o size=1M tmpfs /dev/shm && mpiexec -n 2 "$0" && ls -A /dev/shm'
    result = run("unshare", "--mount", "sh", "-c", script, build / "tests/mpi_window_model")
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("hosts", "memory", "settings", "modules"),
    [
        ("aaaa", "allocated", {}, "direct direct direct"),
        ("aaaa", "heap", {}, "messages messages messages"),
        ("abab", "allocated", {}, "messages direct messages"),
        ("abab", "allocated", {"WEFT_RMA": "direct"}, "messages direct messages"),
        ("aaaa", "allocated", {"WEFT_RMA": "messages"}, "messages messages messages"),
        ("aaaa", "allocated", {"WEFT_TRANSPORT": "tcp"}, "messages messages messages"),
    ],
)
def test_choice_and_traffic(run, one_sided, tmp_path, hosts, memory, settings, modules):
    record = tmp_path / "traffic.csv"
    result = run(*on_hosts(hosts, one_sided, memory), env={"WEFT_TRAFFIC": record, **settings})
    assert result.stdout.split() == modules.split()
    rows = csv.DictReader(line for line in record.read_text().splitlines() if line[0] != "#")
    flows = {(int(row["src"]), int(row["dst"])): int(row["bytes"]) for row in rows}
    accesses = {(0, 1): 300_030, (2, 0): 200_020, (0, 3): 100_010}
    # The collectives that make the window add a little.
    for pair in flows | accesses:
        assert 0 <= flows[pair] - accesses.get(pair, 0) < 1000
