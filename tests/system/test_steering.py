"""weft ps, status and set, plug-ins, auto, and the files that a job writes.

Jobs that are looked for run inside a testbed, so that no other job on the machine is seen.
"""

import csv
import json
import shutil
import tempfile
from pathlib import Path

import pytest

SLOTS = ("protocol", "flow", "filter", "reliability", "transport")


class Job:
    def __init__(self, start, cluster, folder, *words, name="steady", env=None):
        self.folder = folder
        command = [*cluster, *words, folder]
        self.process = start(*command, env={"WEFT_JOB": name, **(env or {})})
        assert self.process.stdout.readline() == "running\n", self.process.stderr.read()

    def finish(self):
        (self.folder / "stop").touch()
        errors = self.process.communicate()[1]
        assert self.process.returncode == 0, errors


@pytest.fixture
def launch(start, cluster, program, tmp_path):
    jobs = []

    def launch_job(*options, **settings):
        folder = tmp_path / str(len(jobs))
        folder.mkdir()
        jobs.append(Job(start, cluster, folder, "mpiexec", *options, program("steady"), **settings))
        return jobs[-1]

    yield launch_job
    for job in jobs:
        (job.folder / "pause").unlink(missing_ok=True)
        job.finish()


@pytest.fixture
def weft(run, cluster):
    return lambda *words, **options: run(*cluster, "weft", *words, **options)


@pytest.fixture
def status(weft):
    return lambda name="steady": json.loads(weft("status", name, "--json").stdout)


@pytest.fixture(scope="module")
def plugin(run, root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")

    def build(name):
        target = folder / f"{name}.so"
        run(
            "mpicc", "-shared", "-fPIC", root / f"examples/plugins/{name}.c", "-o", target, "-lweft"
        )
        return target

    return build


def used(report, slot):
    return {peer[slot] for rank in report["ranks"] for peer in rank["peers"]}


def rules(user, slot):
    return [choice["rule"] for choice in user["choices"] if choice["slot"] == slot]


def test_a_job_is_listed_shown_and_changed(launch, weft, status):
    assert json.loads(weft("ps", "--json").stdout) == {"jobs": []}
    launch("-n", 3)
    [job] = json.loads(weft("ps", "--json").stdout)["jobs"]
    assert (job["name"], job["ranks"], job["host"]) == ("steady", 3, "h0")
    before = status(job["id"])
    assert [(rank["rank"], rank["host"]) for rank in before["ranks"]] == [
        (n, "h0") for n in range(3)
    ]
    assert sorted(peer["rank"] for peer in before["ranks"][0]["peers"]) == [1, 2]
    assert used(before, "transport") == {"shm"}

    weft(
        "set",
        "steady",
        "transport=udp",
        "filter",
        "=",
        "checksum",
        "bcast=binomial",
        "flow=none",
        "protocol=rendezvous when ranks = 3",
    )
    after = status()
    expected = ("rendezvous", "none", "checksum", "retransmit", "udp")
    assert [used(after, slot) for slot in SLOTS] == [{module} for module in expected]
    assert rules(after["ranks"][1]["peers"][0], "transport") == ["weft set: transport=udp"]
    [world] = after["communicators"]
    assert (world["name"], world["size"], world["bcast"]) == ("MPI_COMM_WORLD", 3, "binomial")
    assert "weft set: transport=udp" in weft("status", "steady").stdout

    weft("set", "steady", *(f"{slot}=default" for slot in SLOTS), "class=latency")
    after = status()
    assert used(after, "transport") == {"shm"}
    assert {rank["wait"] for rank in after["ranks"]} == {"spin"}
    for words, name in [(["class", "=", "bandwidth"], "bandwidth"), (["Class = default"], "none")]:
        weft("set", "steady", *words, "flow=none")
        assert {rank["class"] for rank in status()["ranks"]} == {name}


def test_a_job_on_other_hosts(launch, weft, status):
    launch("-n", 4, "-hosts", "h1,h5")
    assert "steady" in weft("ps").stdout
    assert "steady" in weft("ps", "--host", "h5").stdout
    report = status()
    assert [rank["host"] for rank in report["ranks"]] == ["h1", "h5", "h1", "h5"]
    assert used(report, "transport") == {"shm", "tcp"}
    assert "span hosts" in weft("set", "steady", "transport=shm", status=2).stderr
    weft("set", "steady", "reliability=retransmit")
    assert used(status(), "reliability") == {"none", "retransmit"}
    weft("set", "steady", "transport=udp when locality > host")
    assert used(status(), "transport") == {"shm", "udp"}


def test_refused_changes_leave_the_job_as_it_was(launch, weft, status, tmp_path):
    launch("-n", 2)
    (tmp_path / "bad.policy").write_text("flow = none\nprotocol = eager when byts < 4\n")
    for words, reason in [
        (["flow=none", "transport=udp", "reliability=none"], "needs reliability=retransmit"),
        (["flow=none", "protocol=egaer"], "did you mean 'eager'"),
        (["flow=none", "class=quick"], "latency"),
        (["--policy", tmp_path / "bad.policy"], "bad.policy, line 2"),
        (["--plugin", tmp_path / "bad.policy"], "cannot load the plug-in"),
        (["eager"], "'=' must follow"),
        ([], "nothing to change"),
    ]:
        assert reason in weft("set", "steady", *words, status=2).stderr
    assert "no running job" in weft("set", "other", "flow=none", status=2).stderr
    assert used(status(), "flow") == {"credit"}

    launch("-n", 1)
    assert "several jobs" in weft("status", "steady", status=2).stderr


def test_a_change_that_fails_on_one_rank_is_undone_on_all(launch, weft, status, run, cluster):
    launch("-n", 3)
    pid = status()["ranks"][2]["pid"]
    files = {int(name) for name in run(*cluster, "ls", f"/proc/{pid}/fd").stdout.split()}
    # Enough for a visit, which takes two, and not for listening as well.
    limit = sorted(set(range(len(files) + 2)) - files)[1] + 1
    run(*cluster, "prlimit", "--pid", pid, f"--nofile={limit}:")
    refusal = weft("set", "steady", "transport=tcp", "protocol=rendezvous", status=1).stderr
    assert "Too many open files" in refusal
    report = status()
    assert used(report, "transport") == {"shm"}
    assert "rendezvous" not in used(report, "protocol")


def test_a_rank_that_computes_is_shown_but_holds_a_change_back(launch, weft, status):
    job = launch("-n", 2)
    (job.folder / "pause").touch()
    assert job.process.stdout.readline() == "paused\n"
    assert used(status(), "flow") == {"credit"}
    assert "in time" in weft("set", "steady", "flow=none", "--timeout", 0.5, status=1).stderr
    (job.folder / "pause").unlink()
    weft("set", "steady", "transport=tcp")
    report = status()
    assert (used(report, "transport"), used(report, "flow")) == ({"tcp"}, {"credit"})


# Asks for a change as the command would, but without looking whose the socket is.
STRANGER = r"""
import socket, sys
visit = socket.socket(socket.AF_UNIX)
visit.connect("\0weft/control/0/" + sys.argv[1] + "/0")
print(len(visit.recv(1000)) > 0)
"""


def test_only_the_owner_is_admitted(launch, status, run, cluster, build):
    launch("-n", 2)
    knock = ["/usr/bin/python3", "-c", STRANGER, status()["id"]]
    stranger = [*cluster, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    assert run(*cluster, *knock).stdout == "True\n"
    assert run(*stranger, *knock).stdout == "False\n"
    with tempfile.TemporaryDirectory() as public:
        Path(public).chmod(0o755)
        for part in ("bin/weft", "lib/libweft.so.0"):
            Path(public, part).parent.mkdir()
            shutil.copy(build / part, Path(public, part))
        refusal = run(*stranger, f"{public}/bin/weft", "set", "steady", "flow=none", status=2)
    assert "no running job" in refusal.stderr


def test_plugins_load_into_a_running_job(launch, weft, status, plugin):
    launch("-n", 3, "-hosts", "h0,h1")
    assert "chain" in weft("set", "steady", "bcast=chain", status=2).stderr
    weft("set", "steady", "--plugin", plugin("chain"), "bcast=chain")
    assert status()["communicators"][0]["bcast"] == "chain"
    weft("set", "steady", "--plugin", plugin("neighbours"))
    peers = {peer["rank"]: peer for peer in status()["ranks"][0]["peers"]}
    assert "the policy function" in rules(peers[2], "protocol")
    assert "the policy function" not in rules(peers[1], "protocol")


def test_plugins_load_at_the_start(launch, status, plugin):
    plugins = f"{plugin('chain')}:{plugin('neighbours')}"
    launch("-n", 3, env={"WEFT_PLUGINS": plugins, "WEFT_BCAST": "chain"})
    assert rules(status()["communicators"][0], "bcast") == ["WEFT_BCAST=chain"]


def test_a_plugin_of_another_version_is_refused(run, tmp_path):
    source = 'const char *const weft_this_plugin[4] = {"0.0.1-old"};'
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "old.so", input=source)
    result = run("mpiexec", "-n", 1, "true", env={"WEFT_PLUGINS": tmp_path / "old.so"}, status=2)
    assert "built for Weft 0.0.1-old" in result.stderr


def test_auto_saves_findings_that_are_a_policy(launch, status, eventually, weft_json, tmp_path):
    findings = tmp_path / "found.policy"
    job = launch(
        "-n", 2, env={"WEFT_PROTOCOL": "auto", "WEFT_ALLREDUCE": "auto", "WEFT_FINDINGS": findings}
    )
    eventually(lambda: len(status()["ranks"][0]["findings"]) >= 2, 40)
    timings = status()["ranks"][0]["timings"]
    assert all(each["seconds"] > 0 and each["rival"] and "margin" in each for each in timings[:2])
    (job.folder / "stop").touch()
    job.process.wait()
    assert " us a call; " in findings.read_text()
    found = weft_json("policy", "check", findings)["rules"]
    assert {rule["slot"] for rule in found} == {"protocol", "allreduce"}
    launch("-n", 2, env={"WEFT_POLICY": findings})
    assert any(
        "found.policy" in rule for rule in rules(status()["ranks"][0]["peers"][0], "protocol")
    )


def test_a_wrong_rule_stops_the_job_before_it_starts(run, tmp_path):
    policy = tmp_path / "my.policy"
    policy.write_text("# mine\n\nprotocol = eager when locality == remot\n")
    launched = run("mpiexec", "-n", 2, "echo", "started", env={"WEFT_POLICY": policy}, status=2)
    assert not launched.stdout
    for message in (launched.stderr, run("weft", "policy", "check", policy, status=2).stderr):
        assert "my.policy, line 3" in message
        assert "did you mean 'remote'" in message
    policy.write_text(run("weft", "policy").stdout)
    run("weft", "policy", "check", policy)


def test_an_unsound_stack_stops_the_job_before_it_starts(run, program, tmp_path):
    reason = "udp may lose frames, so it needs reliability=retransmit"
    unsound = {"WEFT_TRANSPORT": "udp", "WEFT_RELIABILITY": "none"}
    launched = run("mpiexec", "-n", 2, "echo", "started", env=unsound, status=2)
    assert not launched.stdout
    assert reason in launched.stderr and "WEFT_RELIABILITY=none" in launched.stderr
    assert reason in run(program("talk"), "ring", env=unsound, status=None).stderr

    policy = tmp_path / "my.policy"
    policy.write_text("transport = udp\nreliability = none\n")
    assert "my.policy:2" in run("weft", "policy", "check", policy, status=2).stderr
    run("mpiexec", "true", env={"WEFT_POLICY": policy}, status=2)
    run("mpiexec", "true", env={"WEFT_POLICY": policy, "WEFT_TRANSPORT": "tcp"})
    policy.write_text(run("weft", "policy").stdout)
    run("mpiexec", "true", env={"WEFT_POLICY": policy, "WEFT_TRANSPORT": "udp"})


def test_ranks_with_different_policies_do_not_start(run, program):
    talk = program("talk")
    result = run(
        "mpiexec", talk, "ring", ":", "-env", "WEFT_FLOW", "none", talk, "ring", status=None
    )
    assert result.returncode
    assert "another policy" in result.stderr


def record_traffic(run, program, path, what, **env):
    run("mpiexec", "-n", 3, program("accounted"), what, env={"WEFT_TRAFFIC": path, **env})
    rows = csv.DictReader(line for line in path.read_text().splitlines() if line[0] != "#")
    return {
        (int(row["src"]), int(row["dst"])): (int(row["bytes"]), int(row["messages"]))
        for row in rows
    }


def test_traffic_is_exact_and_the_planner_reads_it(run, program, weft_json, tmp_path):
    path = tmp_path / "traffic.csv"
    path.write_text("what an earlier job left\n" * 100)
    assert record_traffic(run, program, path, "messages") == {(0, 2): (2**20 + 40, 5)}
    [share] = [
        float(line.split("=")[1]) for line in path.read_text().splitlines() if "share" in line
    ]
    assert 0 < share < 1
    result = weft_json("simulate", "mesh:3x1", path, "--bandwidth", "8Mbit")
    assert result["seconds"] == pytest.approx((2**20 + 40) / 1e6)


def test_traffic_is_gathered_through_other_ranks(run, program, tmp_path):
    path = tmp_path / "traffic.csv"
    run("mpiexec", "-n", 19, program("talk"), "ring", env={"WEFT_TRAFFIC": path})
    pairs = {tuple(line.split(",")[:2]) for line in path.read_text().splitlines()}
    assert {(str(rank), str((rank + 1) % 19)) for rank in range(19)} <= pairs


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_traffic_includes_collectives_and_windows(run, program, tmp_path, transport):
    def megabytes(what):
        flows = record_traffic(
            run, program, tmp_path / "traffic.csv", what, WEFT_TRANSPORT=transport
        )
        return {
            pair: round(size / 1e6, 2)
            for pair, (size, _) in flows.items()
            if size > 5000 and pair[0] != pair[1]
        }

    assert megabytes("collective") == {(a, b): 1 for a in range(3) for b in range(3) if a != b}
    assert megabytes("window") == {(0, 1): 1, (2, 0): 1}


def test_traffic_that_cannot_be_written_is_reported_at_the_start(run, program, tmp_path):
    env = {"WEFT_TRAFFIC": tmp_path / "missing/traffic.csv"}
    result = run("mpiexec", "-n", 2, program("talk"), "0:say", env=env, status=None)
    assert result.returncode
    assert "WEFT_TRAFFIC: cannot write" in result.stderr
    assert not result.stdout


def test_a_slurm_job_is_reached_through_srun(run, need, testbed, program, tmp_path):
    need("slurmctld", "srun", "munged")
    script = f"""
        srun --mpi=pmi2 -n 2 weft exec {program("steady")} {tmp_path} | {{
            read running
            weft set steady transport=udp >&2 && weft status steady --json
            touch {tmp_path}/stop
        }}"""
    allocate = ["env", "-u", "WEFT_RSH", "salloc", "-N", 2, "-w", "h2,h6"]
    report = json.loads(run(testbed, "--slurm", "--", *allocate, "sh", "-c", script).stdout)
    assert [rank["host"] for rank in report["ranks"]] == ["h2", "h6"]
    assert used(report, "transport") == {"udp"}
