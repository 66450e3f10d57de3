"""WEFT_HEAP=shared: malloc's large blocks lie in the host's file, and behave as before."""

import os
import resource
import sys

import pytest

SHARED = {"WEFT_HEAP": "shared"}
SCENARIOS = "relatives lifetime busy_start guarded_start threads growth bounded".split()


@pytest.fixture
def heap(program):
    return program("heap", "-pthread")


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_blocks_are_shared_and_right(run, heap, unsanitized, scenario):
    ranks = 2 if scenario == "lifetime" else 1
    run("mpiexec", "-n", ranks, heap, scenario, env=SHARED, timeout=200)


@pytest.mark.parametrize("launcher", [[], ["weft", "exec"]], ids=["direct", "exec"])
def test_any_launch_gets_the_heap(run, heap, unsanitized, launcher):
    run(*launcher, heap, "waiting", env=SHARED)


def test_a_program_that_is_not_position_independent_gets_it(run, program, unsanitized):
    run(
        "mpiexec",
        "-n",
        1,
        program("heap", "-pthread", "-fno-pie", "-no-pie"),
        "waiting",
        env=SHARED,
    )


def test_nothing_is_preloaded_unless_it_is_asked_for(run, heap):
    assert "heap.so" not in run("mpiexec", "-n", 1, "env").stdout
    run("mpiexec", "-n", 1, heap, "waiting", "private", env={"WEFT_HEAP": "private"})


def test_another_value_is_refused(run, heap):
    result = run("mpiexec", "-n", 1, heap, "waiting", env={"WEFT_HEAP": "yes"}, status=None)
    assert result.returncode and "must be shared or private" in result.stderr


def test_blocks_outgrow_a_limit_on_file_size(run, heap, unsanitized):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400 << 20, 400 << 20))

    run("mpiexec", "-n", 1, heap, "limited", env=SHARED, preexec_fn=limit)


@pytest.fixture
def status_of(start, weft_json):
    def ask(*command, **settings):
        name = f"heap{os.getpid()}"
        job = start("mpiexec", "-n", 1, *command, env={**SHARED, "WEFT_JOB": name, **settings})
        assert job.stdout.readline() == "ready\n", job.stderr.read()
        (rank,) = weft_json("status", name)["ranks"]
        job.stdin.close()
        assert job.wait(60) == 0
        return rank["heap"]

    return ask


def test_status_shows_the_heap(heap, status_of, unsanitized):
    assert status_of(heap, "waiting") == "shared"


@pytest.mark.parametrize("flag", ["-fsanitize=address", "-fsanitize=thread", "-DOWN_MALLOC"])
def test_it_stands_aside_for_a_linked_allocator(program, status_of, unsanitized, flag):
    status = status_of(
        program("heap", "-pthread", flag), "waiting", "private", ASAN_OPTIONS="detect_leaks=0"
    )
    assert status == "private: the program has its own allocator"


def test_it_stands_aside_for_a_preloaded_allocator(heap, status_of, unsanitized, system_libraries):
    status = status_of(heap, "waiting", "private", LD_PRELOAD="libjemalloc.so.2")
    assert status == "private: the program has its own allocator"


def test_it_stands_aside_for_valgrind(heap, status_of, need, unsanitized):
    need("valgrind")
    assert "valgrind" in status_of("valgrind", "-q", heap, "waiting", "private")


def test_it_stands_aside_in_a_job_that_can_move(heap, status_of, unsanitized):
    assert status_of(heap, "waiting", "private", WEFT_MIGRATE=1) == "private: the job can move"


LOADED_LATE = """
import ctypes, multiprocessing, subprocess

def in_file(block):
    address = ctypes.addressof(ctypes.c_char.from_buffer(block))
    for line in open("/proc/self/maps"):
        start, end = (int(word, 16) for word in line.split()[0].split("-"))
        if start <= address < end:
            return "memfd:weft" in line

def scribble(_):
    ones = late.count(1)
    late[:] = bytes(len(late))
    return ones

early = bytearray(1 << 20)
mpi = ctypes.CDLL("libmpi.so.12")
mpi.MPI_Init(None, None)
late = bytearray(b"\\1") * (1 << 20)
assert in_file(early) and in_file(late)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(scribble, [0]) == [len(late)]
assert subprocess.check_output("cat", input=late) == late == b"\\1" * len(late)
mpi.MPI_Finalize()
"""


def test_python_loads_mpi_late_and_forks(run, unsanitized):
    run("mpiexec", "-n", 2, sys.executable, "-c", LOADED_LATE, env=SHARED)
