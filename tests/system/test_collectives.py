"""Collectives on confined hosts and across real ones, and sums that repeat bit for bit."""

import csv

import pytest


@pytest.fixture(scope="module")
def sums(program):
    return program("sums", "-O2")


def hashes(run, sums, hosts, rules, **env):
    """Runs a rank on each of `hosts`, before and after it asks for `rules`."""
    ranks = [
        word for host in hosts for word in (":", "-env", "WEFT_HOST", host, sums, 40000, rules)
    ]
    return run("mpiexec", *ranks[1:], env=env).stdout.split()


def test_one_setting_makes_sums_repeat_whatever_is_switched(run, sums):
    def all_hashes(**env):
        return [
            *hashes(run, sums, "aaaaa", "allreduce = ring", **env),
            *hashes(run, sums, "ababb", "transport = tcp", **env),
            *hashes(run, sums, "aabbb", "bcast = binomial", WEFT_REDUCE="halving", **env),
        ]

    usual = all_hashes()
    assert usual[0] != usual[1] and len(set(usual[::2])) == 3
    assert usual[2] == usual[3] and usual[4] == usual[5]
    assert len(set(all_hashes(WEFT_REPRODUCIBLE=1))) == 1


@pytest.mark.parametrize(
    ("ranks", "module"), [(3, "direct-ring"), (20, "direct-ring"), (70, "direct"), (256, "direct")]
)
def test_direct_modules_need_no_room_in_dev_shm(ranks, module, run, testbed, unsanitized, sums):
    script = 'mount -t tmpfs -o size=1M tmpfs /dev/shm && mpiexec -n "$@" && ls -A /dev/shm'
    env = {f"WEFT_{slot}": "direct" for slot in ("BARRIER", "BCAST", "ALLGATHER", "ALLTOALL")}
    env |= {"WEFT_ALLREDUCE": module, "WEFT_REDUCE": module}
    count = max(1_200_000 // ranks**2, 2 * ranks)
    result = run("unshare", "--mount", "sh", "-c", script, "sh", ranks, sums, count, env=env)
    assert len(result.stdout.split()) == 1


def test_hierarchy_spares_the_network(run, cluster, sums):
    hosts = ["h0", "h1", "h5", "h1", "h0", "h5", "h0"]

    def bytes_between_hosts(**env):
        run(
            *(*cluster, "mpiexec", "-n", len(hosts), "-hosts", ",".join(hosts), sums, 700),
            env={"WEFT_TRAFFIC": "/run/traffic.csv", **env},
        )
        lines = run(*cluster, "cat", "/run/traffic.csv").stdout.splitlines()
        rows = csv.DictReader(line for line in lines if line[0] != "#")
        return sum(int(r["bytes"]) for r in rows if hosts[int(r["src"])] != hosts[int(r["dst"])])

    flat = {"WEFT_ALLREDUCE": "recursive-doubling", "WEFT_ALLGATHER": "ring"}
    assert bytes_between_hosts() < 0.75 * bytes_between_hosts(**flat)
