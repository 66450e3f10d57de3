"""The wrappers above a rank, the programs that it starts, and the time it gets after a signal."""

import signal
import sys
import time
from pathlib import Path

import pytest

OPEN_MPI = "mpiexec.openmpi --allow-run-as-root --oversubscribe --bind-to none -n 2 weft exec"
HYDRA = "mpiexec.hydra -launcher fork -n 2 weft exec"
CLOSING_WRAPPER = [
    sys.executable,
    "-c",
    "import subprocess, sys; exit(subprocess.call(sys.argv[1:]))",
]


@pytest.fixture(scope="module")
def family(program):
    return program("family")


def lines(result):
    return sorted(result.stdout.splitlines())


def is_running(process):
    try:
        return Path(f"/proc/{int(process)}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def launcher(need, words):
    need(words.split()[0] if words in (OPEN_MPI, HYDRA) else "sh")
    return ["env", "WEFT_INTERFACE=lo", *words.split()]


@pytest.mark.parametrize("how", ["mpiexec -n 2", "WEFT_MIGRATE=1 mpiexec -n 2", HYDRA, OPEN_MPI])
def test_what_a_rank_starts_is_a_world_of_one(run, need, family, how):
    result = run(*launcher(need, how), family, family)
    assert lines(result) == ["0/1", "0/1", "0/2", "1/2"]


def test_even_with_the_environment_from_before_mpi_init(run, family):
    """As Python's os.environ has it."""
    helper = f"xargs -0 -a /proc/$PPID/environ sh -c 'exec env -i \"$@\" {family}' sh"
    assert lines(run("mpiexec", "-n", 2, family, helper)) == ["0/1", "0/1", "0/2", "1/2"]


def test_a_helper_leaves_the_jobs_report_alone(run, family, tmp_path):
    helper = f"WEFT_TRAFFIC=$WEFT_TRAFFIC.helper {family}"
    run("mpiexec", "-n", 2, family, helper, env={"WEFT_TRAFFIC": tmp_path / "traffic"})
    assert [path.name for path in tmp_path.iterdir()] == ["traffic"]


@pytest.mark.parametrize("inner", ["mpiexec -n 2", HYDRA])
def test_a_rank_may_start_a_job(run, need, family, inner):
    result = run("mpiexec", "-n", 1, family, " ".join([*launcher(need, inner), str(family)]))
    assert lines(result) == ["0/1", "0/2", "0/2", "1/2", "1/2"]


def test_a_wrapper_may_close_descriptors(run, family):
    assert lines(run("mpiexec", "-n", 2, *CLOSING_WRAPPER, family)) == ["0/2", "1/2"]


def test_a_wrapper_may_run_one_program_after_another(run, family):
    result = run("mpiexec", "-n", 2, "sh", "-c", f"{family} && {family}")
    assert lines(result) == ["0/2", "0/2", "1/2", "1/2"]


def test_a_rank_in_a_network_namespace_uses_the_inherited_socket(run, testbed, family):
    assert lines(run("mpiexec", "-n", 1, "unshare", "--net", family)) == ["0/1"]


@pytest.mark.parametrize("how", ["mpiexec -n 2", HYDRA, OPEN_MPI])
def test_ranks_behind_wrappers_admit_all_that_the_launcher_starts(run, need, family, how):
    wrapper = ["sh", "-c", f"echo tracer $PPID; FAMILY_TRACER=1 {family}; exit"]
    result = run(*launcher(need, how), *wrapper)
    tracers = [line for line in lines(result) if line.startswith("tracer")]
    assert len(tracers) == 4 and len(set(tracers)) == 1


def test_the_first_process_of_a_namespace_dies_with_its_launcher(
    start, testbed, program, eventually, kill_within
):
    """The guard, which would kill it, is stopped."""
    script = f"echo $PPID; unshare --pid --fork {program('hello')} hang; echo ended >&2"
    job = start("mpiexec", "-n", 1, "sh", "-c", script)
    supervisor = int(job.stdout.readline())
    assert job.stdout.readline() == "1 is about to hang\n"
    rank = supervisor
    for _ in ("sh", "unshare", "hello"):
        (rank,) = Path(f"/proc/{rank}/task/{rank}/children").read_text().split()
    job.send_signal(signal.SIGSTOP)
    eventually(lambda: ") T " in Path(f"/proc/{job.pid}/stat").read_text())
    kill_within(job, supervisor)
    eventually(lambda: not is_running(rank), 30)


def test_a_good_job_leaves_a_detached_child_alone(run, eventually, tmp_path):
    child = "timeout 60 sh -c 'until [ -e go ]; do sleep 0.02; done'; touch $0"
    # Each substitution lasts until its child has let go of the rank's output.
    script = """: $(setsid sh -c "$0" session 2>&- >&- &)
        : $(nohup sh -c "$0" nohup 2>/dev/null >/dev/null &)"""
    run("mpiexec", "-n", 1, "sh", "-c", script, child, cwd=tmp_path)
    assert not list(tmp_path.iterdir())
    (tmp_path / "go").touch()
    eventually(lambda: (tmp_path / "session").exists() and (tmp_path / "nohup").exists(), 30)


def test_a_child_that_holds_the_output_is_ended(run, eventually):
    child = run("mpiexec", "-n", 1, "sh", "-c", "sleep 100 & echo $!").stdout
    eventually(lambda: not is_running(child))


SAVER = """
import signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("ready", flush=True)
signal.sigwait([signal.SIGTERM])
print("saving", flush=True)
time.sleep(float(sys.argv[1]))
print("saved")
"""


def start_saver(start, seconds, *wrapper, **options):
    job = start("mpiexec", "-n", 1, *wrapper, sys.executable, "-c", SAVER, seconds, **options)
    assert job.stdout.readline() == "ready\n"
    job.terminate()
    assert job.stdout.readline() == "saving\n"
    return job


def test_a_program_gets_time_to_save_itself(start):
    direct = start_saver(start, 3.5)
    wrapper = ["sh", "-c", '"$@"; echo never', "sh"]
    wrapped = [start_saver(start, 3.5, *wrapper, env={"WEFT_MIGRATE": on}) for on in (0, 1)]
    assert (direct.stdout.read(), direct.wait()) == ("saved\n", 0)
    for job in wrapped:
        assert (job.stdout.read(), job.wait()) == ("saved\n", 143)


def test_a_kill_names_the_grace(start):
    job = start_saver(start, 100, env={"WEFT_GRACE": 1000})
    time.sleep(0.3)  # any sooner, and it would pass for an echo of the first
    job.terminate()
    assert job.wait(30) == 137 and "second signal" in job.stderr.read()

    script = "trap '' TERM; echo; sleep 100"
    job = start("mpiexec", "-n", 1, "sh", "-c", script, env={"WEFT_GRACE": 0.1})
    job.stdout.readline()
    job.terminate()
    assert job.wait(30) == 137 and "WEFT_GRACE" in job.stderr.read()


def test_slurms_plug_in_for_cray_is_told_of_pmi2(run, family):
    step = {"SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 2, "PMI_RANK": 0, "PMI_SIZE": 2}
    result = run(family, env={**step, "PALS_RANKID": 0}, status=None)
    assert result.returncode and "--mpi=pmi2" in result.stderr and "PMI_FD" not in result.stderr
