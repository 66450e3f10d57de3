"""What a rank holds does not grow with what it has done."""

import resource

import pytest


def test_only_live_memory_counts_against_a_limit_on_file_size(run, program):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (256 << 20, 256 << 20))

    run("mpiexec", "-n", 2, program("allocations"), "limited", preexec_fn=limit)


@pytest.mark.parametrize("case", ["reused", "returned", "many"])
def test_allocated_memory(run, program, unsanitized, case):
    run("mpiexec", "-n", 2, program("allocations"), case)


def test_what_a_peer_wrote_is_initialised_for_memcheck(run, program, need, unsanitized):
    need("valgrind")
    memcheck = ["valgrind", "-q", "--error-exitcode=9", program("padded")]
    run("mpiexec", "-n", 2, *memcheck, env={"WEFT_PROTOCOL": "single-copy"}, timeout=120)
    run("mpiexec", "-n", 2, *memcheck, timeout=120)
