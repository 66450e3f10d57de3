"""Jobs that meet: who may connect, service names, and what one job's death does to another."""

import os
import socket
from pathlib import Path

import pytest

HOST = socket.gethostname()


@pytest.fixture(scope="module")
def meet(program):
    return program("meet")


@pytest.fixture(autouse=True)
def names(monkeypatch, tmp_path):
    monkeypatch.setenv("WEFT_NAMES", str(tmp_path / "names"))
    return tmp_path / "names"


@pytest.fixture
def serve(start, meet):
    """Starts a job of two ranks that opens a port, and returns it and the port's name."""

    def start_server(actions, **options):
        server = start("mpiexec", "-n", 2, meet, "open", *actions.split(), **options)
        return server, server.stdout.readline().strip()

    return start_server


def is_running(process):
    return Path(f"/proc/{process}/exe").exists()


@pytest.mark.parametrize("launcher", [[], ["mpiexec", "-n", 2]])
def test_children_may_outlast_their_parents(run, meet, launcher):
    actions = "spawn greet disconnect -- greet disconnect idle say=late".split()
    output = run(*launcher, meet, *actions).stdout.splitlines()
    assert f"met {HOST} {HOST}" in output and output[-1] == "late"


@pytest.mark.parametrize("report", ["WEFT_TRAFFIC", "WEFT_FINDINGS"])
def test_a_job_that_writes_a_report_spawns(run, meet, report, tmp_path):
    actions = "spawn greet disconnect -- greet disconnect".split()
    result = run("mpiexec", "-n", 2, meet, *actions, env={report: tmp_path / "report"})
    assert f"met {HOST} {HOST}" in result.stdout
    assert (tmp_path / "report").read_text()
    # Within one job, ranks write it together.
    alone = ["-env", report, tmp_path / "report", meet]
    assert "another policy" in run("mpiexec", meet, ":", *alone, status=None).stderr


def test_jobs_that_have_forgotten_each_other_meet_again(run, program):
    assert run("mpiexec", "-n", 2, program("reunion"), timeout=60).stderr == ""


@pytest.mark.parametrize("how", ["ended", "ending", "freed", "relay", "unmet"])
def test_a_change_of_collectives_ends_though_ranks_leave(run, program, how):
    voters = program("absent_voters", "-lweft")
    assert run("mpiexec", "-n", 3, voters, how, timeout=60).stderr == ""


def test_jobs_of_both_abis_meet(run, root, serve, tmp_path):
    source = root / "tests/system/programs/meet.c"
    run("mpicc_abi", "-D_GNU_SOURCE", source, "-o", tmp_path / "meet")
    server, port = serve("accept greet disconnect")
    assert run(tmp_path / "meet", f"connect={port}", "greet", "disconnect").stdout.count(HOST) == 2
    assert server.wait() == 0


def test_a_program_that_cannot_be_spawned(run, meet):
    result = run("bash", "-c", f"exec -a ./absent {meet} spawn", status=None)
    assert result.returncode and "cannot run './absent'" in result.stderr
    assert "ended with status 127" in result.stderr


def test_a_parent_finishes_after_a_child_that_it_never_talked_to(run, meet):
    run(meet, "spawn", "cancel", "disconnect", "idle", "--", "disconnect")


def test_a_window_spans_two_jobs(run, meet):
    actions = "spawn window disconnect -- window disconnect".split()
    assert run("mpiexec", "-n", 2, meet, *actions).stdout == "counted 16\n"


def test_the_universe_is_the_slots_that_the_job_was_given(run, meet):
    def universe(*flags):
        return int(run(*flags, meet, "universe").stdout)

    cores = sorted(os.sched_getaffinity(0))
    assert universe("mpiexec", "-n", 1) == len(cores)
    assert universe("taskset", "-c", cores[0], "mpiexec", "-n", 2) == 1
    assert universe("mpiexec", "-n", 1, "-hosts", "localhost:5") == 5
    assert universe() == 1
    assert universe("mpiexec", "-n", 2, "-usize", 7) == 7
    actions = "spawn disconnect -- universe disconnect".split()
    assert run("mpiexec", "-n", 1, "-usize", 7, meet, *actions).stdout == "7\n"
    assert run(meet, *actions).stdout == "3\n"


def test_a_hint_sets_the_childrens_variables(run, meet):
    hint = {"HINT_KEY": "env", "HINT_VALUE": "SHADE=dark red\n\nSUM=1+1=2"}
    actions = "spawn disconnect -- getenv=SHADE getenv=SUM disconnect".split()
    assert run(meet, *actions, env=hint).stdout.splitlines() == ["dark red", "1+1=2"]


def test_hints_and_the_universe_across_hosts(run, meet, testbed):
    script = f"""
        mpiexec -hosts h1:2,h2:3 -n 3 {meet} universe
        hinted() {{ HINT_KEY=$1 HINT_VALUE=$2 mpiexec -hosts h3 {meet} $3 greet -- greet $4; }}
        hinted env SHADE=red spawn=h4,h5 getenv=SHADE | grep -v met
        hinted map_by ppr:2:node spawn=h4,h5 | grep -v h3
        hinted add-host h6 spawn | grep -v h3"""
    output = run(testbed, "--", "sh", "-ec", script).stdout
    assert output.splitlines() == ["5", "red", "met h4 h4", "met h6 h6"]


def test_spawning_cannot_go_on_for_ever(run, meet):
    assert (
        run(meet, *["spawn", "--"] * 2, "say=deep", env={"WEFT_SPAWN_DEPTH": 2}).stdout == "deep\n"
    )
    result = run(meet, *["spawn", "--"] * 9, "say=deep", status=None)
    assert "nested only 8 deep" in result.stderr and not result.stdout


def test_a_childs_death_ends_its_parents(run, meet):
    result = run("mpiexec", "-n", 2, meet, "spawn", "listen", "--", "idle", "die", status=1)
    assert "of a connected job has died" in result.stderr


@pytest.mark.parametrize("launcher", [[], ["mpiexec", "-n", 1]])
def test_a_parents_death_ends_its_children(start, eventually, meet, launcher):
    job = start(*launcher, meet, "spawn", "listen", "--", "pid", "listen")
    children = [int(job.stdout.readline()) for _ in range(2)]
    job.kill()
    eventually(lambda: not any(map(is_running, children)), seconds=2)


def test_a_server_outlives_clients_that_have_disconnected(run, meet, serve):
    server, port = serve("accept disconnect idle accept greet")
    run(meet, f"connect={port}", "disconnect", "die", status=-9)
    run(meet, f"connect={port}", "greet")
    assert server.wait() == 0


def test_only_the_owner_with_the_key_connects(run, meet, serve):
    server, port = serve("accept greet")
    weft, name, key, number, addresses = port.split(":", 4)
    forged = ":".join([weft, name, key[::-1], number, addresses])
    assert "its name is wrong" in run(meet, f"connect={forged}", status=None).stderr
    if os.geteuid() == 0:
        result = run(meet, "become=65534", f"connect={port}", status=None)
        assert "the port is another user's" in result.stderr

    with socket.socket(socket.AF_UNIX) as silent, socket.socket(socket.AF_UNIX) as noisy:
        silent.connect(f"\0weft/port/{name}")
        noisy.connect(f"\0weft/port/{name}")
        noisy.sendall(bytes(range(200)))
        with socket.create_connection(("127.0.0.1", int(number)), timeout=30) as by_tcp:
            assert by_tcp.recv(1) == b""
        assert run(meet, f"connect={port}", "greet").stdout == f"met {HOST} {HOST}\n"
    assert server.wait() == 0


def test_jobs_with_different_policies_are_refused(run, meet, serve):
    server, port = serve("accept")
    result = run(meet, f"connect={port}", env={"WEFT_BCAST": "binomial"}, status=None)
    assert result.returncode and "another policy" in result.stderr
    assert server.wait() != 0


def test_names(run, meet, serve, names):
    server, port = serve("publish=ocean accept greet")
    assert server.stdout.readline() == "published\n"
    own = run(meet, "open", "publish=ocean", "find=ocean").stdout.split()
    assert own[2] == own[0] != port
    assert "published 'sea'" in run(meet, "find=sea", status=None).stderr
    assert run(meet, "find=ocean", "connect", "greet").stdout.startswith(port)
    assert server.wait() == 0 and not list(names.iterdir())


def test_a_dead_jobs_name_is_dropped(run, meet, names):
    run(meet, "open", "publish=../ocean", "die", status=-9)
    assert "no job has published" in run(meet, "find=../ocean", status=None).stderr
    assert not list(names.iterdir())
    names.chmod(0o777)
    assert "others may write" in run(meet, "find=ocean", status=None).stderr


def test_jobs_meet_across_hosts(run, meet, testbed):
    script = f"""
        mpiexec -hosts h1,h5 {meet} open publish=ocean accept greet disconnect |
            {{ read port; read published; mpiexec -hosts h2:2,h1 {meet} find=ocean connect greet \\
                disconnect </dev/null | tail -n 1; cat; }}
        mpiexec -hosts h3 {meet} spawn=h4,h3 greet -- greet | sort"""
    output = run(testbed, "--", "sh", "-ec", script).stdout
    assert output.splitlines() == ["met h1 h5", "met h2 h2 h1", "met h3", "met h4 h3"]
