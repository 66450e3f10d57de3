"""What a rank holds does not grow with what it has done."""

import os
import resource

import pytest


def test_only_live_memory_counts_against_a_limit_on_file_size(run, program):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (256 << 20, 256 << 20))

    run("mpiexec", "-n", 2, program("allocations"), "limited", preexec_fn=limit)


def test_queues_fit_a_limit_on_file_size(run, program):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64 << 20, 64 << 20))

    run("mpiexec", "-n", 12, program("all_to_all"), 4000, preexec_fn=limit)


@pytest.mark.parametrize("case", ["reused", "returned", "many"])
def test_allocated_memory(run, program, unsanitized, case):
    run("mpiexec", "-n", 2, program("allocations"), case)


def test_shared_memory_grows_with_the_ranks_and_not_the_pairs(run, program, unsanitized):
    output = run("mpiexec", "-n", 64, program("all_to_all"), 65536, timeout=200).stdout
    assert int(output.split()[0]) <= 64 * (2 << 20)


@pytest.mark.parametrize("tool", ["massif", "dhat"])
def test_valgrind_profiles_a_ranks_heap(run, program, need, unsanitized, tmp_path, tool):
    need("valgrind")
    run("mpiexec", "-n", 1, "valgrind", "-q", f"--tool={tool}", program("hello"), cwd=tmp_path)
    (profile,) = tmp_path.glob(f"{tool}.out.*")
    assert "MPI_Init" in profile.read_text()


def test_what_a_peer_wrote_is_initialised_for_memcheck(run, program, need, unsanitized):
    need("valgrind")
    padded, by_kernel = program("padded"), {"WEFT_PROTOCOL": "single-copy"}
    checked = ["valgrind", "-q", "--error-exitcode=9", padded]
    run("mpiexec", "-n", 2, *checked, timeout=120)
    run("mpiexec", "-n", 1, *checked, ":", "-n", 1, padded, env=by_kernel, timeout=120)


@pytest.mark.parametrize("mode", [[], ["steered"]], ids=["plain", "steered"])
def test_nothing_grows_under_churn(run, program, unsanitized, tmp_path, mode):
    job = {"WEFT_JOB": f"churn{os.getpid()}"}
    run("mpiexec", "-n", 3, program("churn"), *mode, env=job, cwd=tmp_path, timeout=200)
