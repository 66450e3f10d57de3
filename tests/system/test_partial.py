"""What a job that is cut short leaves in WEFT_TRAFFIC and WEFT_FINDINGS, and what auto tries."""

# ruff: noqa: F811
# Fixtures are imported, and then named as arguments.

import csv
import signal
from collections import Counter

import pytest
from test_steering import launch, status, weft  # noqa: F401

RING = {(0, 1): 10000, (1, 2): 10000, (2, 0): 10000}


def bytes_in(text, unit=1000):
    """In whole units, which leaves out the few bytes of a barrier."""
    totals = Counter()
    for row in csv.DictReader(line for line in text.splitlines() if line[0] != "#"):
        totals[int(row["src"]), int(row["dst"])] += int(row["bytes"]) // unit * unit
    return +totals


@pytest.fixture
def traffic(tmp_path):
    path = tmp_path / "traffic.csv"
    path.write_text("src,dst,bytes,messages\n" + "7,8,9,1\n" * 1000)
    return path


def check_partial(text):
    """A rank that is killed while it waits for a core may not have saved its last calls."""
    assert "# partial" in text
    totals = bytes_in(text)
    assert totals and all(0 < size <= RING[pair] for pair, size in totals.items())


@pytest.mark.parametrize("how", ["abort", "crash", "kill", "exit"])
@pytest.mark.parametrize("hosts", [[], ["-hosts", "h0,h1,h2"]], ids=["one", "three"])
def test_a_rank_ends_the_job(how, hosts, run, cluster, program, traffic):
    words = ["mpiexec", "-n", 3, *hosts, program("cut_short"), how]
    run(*cluster, *words, env={"WEFT_TRAFFIC": traffic}, status=None)
    check_partial(traffic.read_text())
    assert "partial" in run("weft", "simulate", "mesh:3x1", traffic).stderr


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_the_job(ending, start, program, traffic, eventually):
    words = ["mpiexec", "-n", 3, program("cut_short"), "wait"]
    job = start(*words, env={"WEFT_TRAFFIC": traffic.name}, cwd=traffic.parent)
    assert job.stdout.readline() == "sent\n"
    eventually(lambda: bytes_in(traffic.read_text()) == RING)
    job.send_signal(ending)
    job.wait()
    assert "# partial" in traffic.read_text()
    assert bytes_in(traffic.read_text()) == RING


def test_a_time_out_ends_the_job(run, program, traffic):
    words = ["mpiexec", "-n", 3, "-timeout", 2, program("cut_short"), "wait"]
    result = run(*words, env={"WEFT_TRAFFIC": traffic}, status=None)
    assert "time-out" in result.stderr and "# partial" in traffic.read_text()
    assert "sent" not in result.stdout or bytes_in(traffic.read_text())


def test_a_job_that_never_finishes_starting(start, program, traffic, eventually):
    words = ["mpiexec", program("cut_short"), "wait", ":", "sleep", 60]
    start(*words, env={"WEFT_TRAFFIC": traffic})
    eventually(lambda: "7,8" not in traffic.read_text())
    eventually(lambda: "# partial" in traffic.read_text())


def test_hosts_that_share_no_files(start, run, cluster, program, eventually):
    path = "/run/host/traffic.csv"
    words = ["mpiexec", "-n", 3, "-hosts", "h0,h1,h2", program("cut_short"), "talk"]
    job = start(
        *cluster, "sh", "-c", '"$@" & cat; kill $!; wait', "sh", *words, env={"WEFT_TRAFFIC": path}
    )
    assert job.stdout.readline() == "sent\n"
    eventually(lambda: bytes_in(run(*cluster, "cat", path).stdout) == RING)
    job.communicate()


def test_a_pipe_gets_only_the_whole_record(run, program):
    env = {"WEFT_TRAFFIC": "/dev/stdout"}
    text = run("mpiexec", "-n", 3, program("accounted"), "messages", env=env).stdout
    assert "partial" not in text
    assert bytes_in(text, 1) == {(0, 2): 2**20 + 40}


def test_findings_are_saved_as_they_come(launch, eventually, weft_json, tmp_path):
    findings = tmp_path / "found.policy"
    findings.write_text("bcast = binomial\n")
    job = launch("-n", 2, env={"WEFT_ALLREDUCE": "auto", "WEFT_FINDINGS": findings})
    eventually(lambda: "allreduce" in findings.read_text(), 40)
    assert "# partial" in findings.read_text()
    assert {rule["slot"] for rule in weft_json("policy", "check", findings)["rules"]} == {
        "allreduce"
    }
    (job.folder / "stop").touch()
    job.process.wait()
    assert "allreduce" in findings.read_text() and "partial" not in findings.read_text()


def test_findings_of_version_1_open(run, program, tmp_path):
    findings = tmp_path / "found.policy"
    findings.write_text(
        "# The modules that `auto` found fastest. Name this file in WEFT_POLICY to use them.\n"
        'protocol = rdma when phase == "" and locality == host and bytes >= 1 and bytes <= 8\n'
    )
    run("mpiexec", "-n", 2, program("talk"), "ring", env={"WEFT_POLICY": findings})
