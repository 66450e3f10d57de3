"""Whatever is interrupted, late or stopped, weft set, status and ps say what happened."""

# ruff: noqa: F811
# Fixtures are imported, and then named as arguments.

import json
import sys
from contextlib import contextmanager

import pytest
from test_migration import FAULTY_CRIU, criu  # noqa: F401
from test_steering import Job, launch, status, used, weft  # noqa: F401

OLD, NEW = ({"credit"}, {"none"}), ({"none"}, {"bandwidth"})
CHANGE = ("flow=none", "class=bandwidth")
STEPS = ["claim", "begin", "apply", "class", "await", "promise", "commit", "keep", "done"]


def state(report):
    return used(report, "flow"), {rank["class"] for rank in report["ranks"]}


@pytest.fixture(scope="module")
def shared_job(start_for_module, cluster, program, tmp_path_factory):
    """A job with rank 0 on h1 and rank 1 on h2."""
    words = ["mpiexec", "-n", 2, "-hosts", "h1,h2", program("steady")]
    folder = tmp_path_factory.mktemp("job")
    job = Job(
        lambda *a, **k: start_for_module(*a, **k, timeout=380), cluster, folder, *words, name="pair"
    )
    yield job
    job.finish()


@pytest.fixture
def faulty_set(shared_job, run, weft, cluster, root, tmp_path):
    def set_with(fault, *words, timeout=None):
        """On a busy machine a short time-out may come before the fault, so it grows."""
        shell = f"{sys.executable} -S {root}/tests/system/programs/faulty_rsh.py"
        settings = [f"WEFT_RSH={shell}", f"FAULT={fault}", f"FAULT_FOLDER={tmp_path}"]
        limit = ["--timeout", timeout] if timeout else []
        result = run(*cluster, *settings, "weft", "set", "pair", *words, *limit, status=None)
        if (tmp_path / "struck").exists():
            return result
        assert timeout and timeout < 20, result.stderr
        return set_with(fault, *words, timeout=timeout * 3)

    yield set_with
    (tmp_path / "release").touch()
    weft("set", "pair", "flow=default", "class=default")


def check_outcome(result, status, weft, eventually):
    """The job comes to what the command said, by itself, and stays so through the next change."""
    if result.returncode == 0:
        expected = [NEW]
    elif result.returncode == 1:
        assert "goes on as it was" in result.stderr
        expected = [OLD]
    else:
        expected = [OLD, NEW]
    eventually(lambda: state(status("pair")) in expected, 30)
    weft("set", "pair", "match=hash")
    assert state(status("pair")) in expected


FAULTS = [f"h1 {step} cut" for step in STEPS]
FAULTS += [f"h1 {step} deaf" for step in ("claim", "promise", "commit")]
FAULTS += [f"h2 {step} cut" for step in ("apply", "promise", "keep")] + ["h2 promise deaf"]
FAULTS += [f"h1 {step} INT" for step in ("claim", "apply", "promise", "commit", "keep")]
FAULTS += [f"h1 {step} KILL" for step in ("class", "promise", "commit")]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_set_that_is_cut_or_interrupted(fault, faulty_set, status, weft, eventually):
    result = faulty_set(fault, *CHANGE)
    assert (result.returncode in (0, 1)) == ("KILL" not in fault)
    if fault.split()[1] in ("keep", "done") or fault == "h1 commit deaf":
        assert result.returncode == 0, result.stderr
    if fault == "h1 commit cut":
        assert result.returncode == 1
    check_outcome(result, status, weft, eventually)


@pytest.mark.parametrize(
    ("fault", "code"), [("h1 commit hold", 1), ("h1 commit mute", 0), ("h2 promise mute", 1)]
)
def test_a_set_that_times_out(fault, code, faulty_set, status, weft, eventually, tmp_path):
    result = faulty_set(fault, *CHANGE, timeout=0.7)
    assert result.returncode == code, result.stderr
    check_outcome(result, status, weft, eventually)
    (tmp_path / "release").touch()
    eventually((tmp_path / "over").exists)
    check_outcome(result, status, weft, eventually)


def test_a_late_hang_up_undoes_no_later_change(faulty_set, status, weft, eventually, tmp_path):
    result = faulty_set("h2 await hold", "class=latency", timeout=0.7)
    assert result.returncode == 1 and "rank 1 " in result.stderr
    weft("set", "pair", "class=bandwidth")
    (tmp_path / "release").touch()
    eventually((tmp_path / "over").exists)
    weft("set", "pair", "match=hash")
    assert state(status("pair"))[1] == {"bandwidth"}


@pytest.fixture
def stopped(run, cluster):
    @contextmanager
    def stop(*ranks):
        processes = [rank["pid"] for rank in ranks]
        run(*cluster, "sh", "-c", 'kill -STOP "$@"', "sh", *processes)
        try:
            yield
        finally:
            run(*cluster, "sh", "-c", 'kill -CONT "$@"', "sh", *processes)

    return stop


@pytest.mark.parametrize("silent", [[0], [1], [0, 1, 2]])
def test_stopped_ranks_are_named(silent, launch, weft, status, stopped):
    launch("-n", 3)
    ranks = status()["ranks"]
    assert all(rank["answered"] for rank in ranks)
    with stopped(*(ranks[i] for i in silent)):
        report = status()["ranks"]
        assert [rank["rank"] for rank in report if not rank["answered"]] == silent
        assert [rank["pid"] for rank in report] == [rank["pid"] for rank in ranks]
        assert all(rank["peers"] for rank in report if rank["answered"])
        named = f"rank {silent[0]} (process {ranks[silent[0]]['pid']} on h0)"
        assert named in weft("status", "steady").stderr
        jobs = {job["name"]: job for job in json.loads(weft("ps", "--json").stdout)["jobs"]}
        assert (jobs["steady"]["ranks"], jobs["steady"]["silent"]) == (3, silent)
        words = ["set", "steady", "flow=none", "--timeout"]
        refusals = (weft(*words, seconds, status=1).stderr for seconds in (0.8, 3, 10))
        assert any(named in refusal and "stopped" in refusal for refusal in refusals)
    weft("set", "steady", "match=hash")
    assert used(status(), "flow") == {"credit"}


def test_hosts_are_found_behind_a_stopped_rank(shared_job, status, stopped):
    with stopped(status("pair")["ranks"][0]):
        report = status("pair")["ranks"]
    assert [(rank["host"], rank["answered"]) for rank in report] == [("h1", False), ("h2", True)]


def test_sets_that_time_out_leave_nothing_behind(
    launch, weft, status, start, cluster, run, eventually
):
    job = launch("-n", 2)
    threads = [*cluster, "ls", f"/proc/{status()['ranks'][0]['pid']}/task"]
    (job.folder / "pause").touch()
    assert job.process.stdout.readline() == "paused\n"
    first = start(*cluster, "weft", "set", "steady", "flow=none")
    assert "waiting for rank 0 " in first.stderr.readline()
    before = len(run(*threads).stdout.split())
    many = "for i in $(seq 40); do weft set steady flow=none --timeout 1 & done; wait"
    assert run(*cluster, "sh", "-c", many).stderr.count("goes on as it was") == 40
    eventually(lambda: len(run(*threads).stdout.split()) <= before)
    assert all(rank["answered"] for rank in status()["ranks"])
    (job.folder / "pause").unlink()
    assert first.wait() == 0
    assert used(status(), "flow") == {"none"}


def test_a_job_that_is_starting_is_not_called_gone(
    start, cluster, program, weft, tmp_path, eventually
):
    steady = program("steady")
    late = (
        f"echo waiting; until [ -e {tmp_path}/go ]; do sleep 0.05; done; exec {steady} {tmp_path}"
    )
    words = ["mpiexec", steady, tmp_path, ":", "sh", "-c", late]
    job = start(*cluster, *words, env={"WEFT_JOB": "slow"})
    assert job.stdout.readline() == "waiting\n"
    eventually(lambda: "starting" in weft("status", "slow", "--timeout", 2, status=None).stderr)
    weft("set", "slow", "flow=none", "--timeout", 2, status=1)
    (tmp_path / "stop").touch()
    (tmp_path / "go").touch()
    assert job.wait() == 0
    assert "no running job" in weft("status", "slow", status=2).stderr


def test_many_rules_take_work_in_proportion(launch, weft, status, tmp_path):
    launch("-n", 3)
    policy = tmp_path / "long.policy"
    shapes = [
        lambda i: f"protocol={('eager', 'rendezvous')[i % 2]} when bytes=={25000 - i}",
        lambda i: "filter=none when transport==shm",
        lambda i: f"transport=shm when phase==p{i}",
    ]
    for shape in shapes:
        policy.write_text("".join(f"{shape(i)}\n" for i in range(25000)))
        weft("set", "steady", "--policy", policy)
    for rank in status()["ranks"]:
        for peer in rank["peers"]:
            ranges = [choice for choice in peer["choices"] if choice["slot"] == "protocol"]
            assert [choice["module"] for choice in ranges[1:3]] == ["rendezvous", "eager"]
            assert len(ranges) == 129 and ranges[-1]["module"] == "several"


def test_a_job_that_moves_is_not_called_gone(
    start, cluster, program, criu, weft, status, tmp_path, eventually
):
    wrapper = tmp_path / "criu"
    wrapper.write_text(FAULTY_CRIU.format(folder=tmp_path, criu=criu))
    wrapper.chmod(0o755)
    (tmp_path / "restore").write_text(
        f"touch {tmp_path}/midway; until [ -e {tmp_path}/go ]; do sleep 0.05; done"
    )
    env = {"WEFT_MIGRATE": 1, "WEFT_CRIU": wrapper}
    words = ["mpiexec", "-n", 2, "-hosts", "h0,h1", program("steady")]
    job = Job(start, cluster, tmp_path, *words, name="mover", env=env)
    move = start(*cluster, "weft", "migrate", "mover", "--rank", 0, "--to", "h2")
    try:
        eventually((tmp_path / "midway").exists, 40)
        shown = weft("status", "mover", "--timeout", 2, status=None)
        assert shown.returncode != 2 and "moving" in shown.stderr
    finally:
        (tmp_path / "go").touch()
    assert move.wait() == 0, move.stderr.read()
    assert [rank["host"] for rank in status("mover")["ranks"]] == ["h2", "h1"]
    job.finish()
