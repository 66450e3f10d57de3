"""What a rank holds does not grow with what it has done."""

import os
import resource

import pytest


def test_only_live_memory_counts_against_a_limit_on_file_size(run, program):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (256 << 20, 256 << 20))

    run("mpiexec", "-n", 2, program("allocations"), "limited", preexec_fn=limit)


@pytest.mark.parametrize("case", ["reused", "returned", "many"])
def test_allocated_memory(run, program, unsanitized, case):
    run("mpiexec", "-n", 2, program("allocations"), case)


def test_shared_memory_grows_with_the_ranks_and_not_the_pairs(run, program, unsanitized):
    output = run("mpiexec", "-n", 64, program("all_to_all"), 65536, timeout=200).stdout
    assert int(output.split()[0]) <= 64 * (2 << 20)


def test_what_a_peer_wrote_is_initialised_for_memcheck(run, program, need, unsanitized):
    need("valgrind")
    memcheck = ["valgrind", "-q", "--error-exitcode=9", program("padded")]
    run("mpiexec", "-n", 2, *memcheck, env={"WEFT_PROTOCOL": "single-copy"}, timeout=120)
    run("mpiexec", "-n", 2, *memcheck, timeout=120)


@pytest.mark.parametrize("mode", [[], ["steered"]], ids=["plain", "steered"])
def test_nothing_grows_under_churn(run, program, unsanitized, tmp_path, mode):
    job = {"WEFT_JOB": f"churn{os.getpid()}"}
    run("mpiexec", "-n", 3, program("churn"), *mode, env=job, cwd=tmp_path, timeout=200)
