"""MPI jobs on one host: how they start, and how they end when something goes wrong."""

import signal
import socket
from pathlib import Path

import pytest

HOST = socket.gethostname()


@pytest.fixture(scope="module")
def hello(program):
    return program("hello")


def children(process):
    return Path(f"/proc/{process}/task/{process}/children").read_text().split()


def test_a_program_alone_is_a_world_of_one(run, hello):
    assert run(hello).stdout == f"0/1 {HOST} 0 Weft\n"


def test_programs_share_a_world(run, hello):
    output = run("mpiexec", "-n", 2, hello, ":", "-n", 1, hello).stdout
    assert sorted(output.splitlines()) == [f"{r}/3 {HOST} {r // 2} Weft" for r in range(3)]


def test_boot_alone_and_under_mpiexec(run, build):
    boot = build / "tests/system_boot"
    assert run(boot).stdout == f"0/1 {HOST} 0\n"
    assert len(run("mpiexec", "-n", 9, boot).stdout.splitlines()) == 9


def test_256_ranks(run, hello, unsanitized):
    output = run("sh", "-c", f"ulimit -n 1024; mpiexec -n 256 {hello}").stdout
    assert {line.split()[0] for line in output.splitlines()} == {f"{r}/256" for r in range(256)}


@pytest.mark.parametrize(
    "way, status, message",
    [
        ("abort 42", 42, "rank 2 aborted the job with status 42"),
        ("abort 256", 1, "rank 2 aborted"),
        ("exit 0", 1, "rank 2 exited with status 0 without calling MPI_Finalize"),
        ("exit 3", 3, "rank 2 exited with status 3"),
        ("die", 137, "rank 2 was killed by signal 9"),
        ("finish 6", 6, ""),
    ],
)
def test_how_a_job_ends(run, hello, way, status, message):
    result = run("mpiexec", "-n", 3, hello, *way.split(), status=status, timeout=10)
    assert message in result.stderr
    assert "is about to" in result.stdout


@pytest.mark.parametrize("victim", ["rank", "supervisor", "launcher"])
def test_a_killed_job_leaves_no_process_or_file(
    start, eventually, kill_within, testbed, hello, victim
):
    """The job has a /dev/shm of its own, for temporary files too, which is listed after it."""
    script = """mount -t tmpfs -o size=1m private /dev/shm; cd /dev/shm
        HOME=$PWD TMPDIR=$PWD XDG_RUNTIME_DIR=$PWD mpiexec -n 3 "$0" hang &
        wait $!; echo status $?; read go; find . ! -type d"""
    job = start("unshare", "--mount", "sh", "-c", script, hello)
    while "about to" not in (line := job.stdout.readline()):
        assert line
    (launcher,) = children(job.pid)
    (supervisor,) = children(launcher)
    ranks = children(supervisor)
    kill_within(job, {"rank": ranks[0], "supervisor": supervisor, "launcher": launcher}[victim])
    everyone = [launcher, supervisor, *ranks]
    eventually(lambda: not any(Path(f"/proc/{each}/exe").exists() for each in everyone), seconds=2)
    job.stdin.close()
    assert [line for line in job.stdout if "Weft" not in line] == ["status 137\n"]


def test_a_rank_that_never_joins(run, hello):
    result = run("mpiexec", "-n", 2, hello, ":", "true", status=1, timeout=10)
    assert "rank 2 has exited, but other ranks wait for it in MPI_Init" in result.stderr


def test_a_wrapped_rank_dies_with_both_halves_of_the_launcher(
    start, eventually, kill_within, hello
):
    job = start("mpiexec", "-n", 1, "sh", "-c", f"echo $PPID; {hello} hang; :")
    supervisor, rank = (int(job.stdout.readline().split()[0]) for _ in range(2))
    job.send_signal(signal.SIGSTOP)
    kill_within(job, supervisor)
    job.kill()
    eventually(lambda: not Path(f"/proc/{rank}/exe").exists(), seconds=2)


def test_a_host_name_that_does_not_resolve(run, hello, testbed):
    script = f"hostname nowhere.invalid; mpiexec -n 2 -host nowhere.invalid {hello}"
    output = run("unshare", "--uts", "--net", "sh", "-c", script, timeout=10).stdout
    assert sorted(output.splitlines()) == [f"{r}/2 nowhere.invalid 0 Weft" for r in range(2)]


@pytest.mark.parametrize(
    "variables, message",
    [
        ({"SLURM_STEP_NUM_TASKS": 4}, "srun --mpi=pmi2"),
        ({"OMPI_COMM_WORLD_SIZE": 2}, "cannot talk to"),
        ({"PMI_PORT": "localhost:1"}, "-pmi-port"),
        ({"PMI_FD": 99, "PMI_RANK": 0, "PMI_SIZE": 2}, "PMI_FD=99 is not an open socket"),
    ],
)
def test_a_strange_launcher_is_refused(run, hello, variables, message):
    result = run(hello, env=variables, status=None)
    assert result.returncode and message in result.stderr and not result.stdout
    assert run(hello, env={**variables, "WEFT_BOOT": "singleton"}).stdout.startswith("0/1")


def test_start_up_hardly_grows_with_the_job(root, build, unsanitized, monkeypatch):
    monkeypatch.syspath_prepend(root / "bench")
    import scale

    small, large = scale.measure(build, [1000, 100000], runs=1)
    assert large.requests == small.requests
    assert large.reserved_bytes - small.reserved_bytes <= 64 * 99000
    assert large.resident_bytes - small.resident_bytes <= 1 << 20


def test_the_demo_checks_its_answer(run, root, tmp_path):
    run("mpicc", "-O2", root / "examples/halo.c", "-o", tmp_path / "halo", "-lm")
    for ranks in (1, 6):
        assert "correct" in run("mpiexec", "-n", ranks, tmp_path / "halo", 31).stdout
