"""Jobs on Linux 4.18, for which a seccomp filter stands in."""

import pytest

STEPS = "everyone", "sizes", "window"


@pytest.fixture(scope="module")
def old(program, need):
    need()  # an emulator has no seccomp
    return program("old_kernel")


def test_descriptors_are_closed(run, old, build):
    run(old, build / "tests/unit_portable")


@pytest.mark.parametrize("transport", ["shm", "tcp", "udp"])
def test_messages_and_windows(run, old, program, transport):
    result = run(
        old, "mpiexec", "-n", 3, program("talk"), *STEPS, env={"WEFT_TRANSPORT": transport}
    )
    assert result.stderr == ""


def test_the_shared_heap(run, old, program, unsanitized):
    result = run(old, "mpiexec", "-n", 2, program("talk"), *STEPS, env={"WEFT_HEAP": "shared"})
    assert result.stderr == ""


def test_ranks_with_proxies(run, old, program):
    run(old, "mpiexec", "-n", 2, program("talk"), *STEPS, env={"WEFT_MIGRATE": 1})


def test_a_failed_rank_ends_the_job(run, old):
    run(old, "mpiexec", "sleep", 100, ":", "sh", "-c", "exit 3", status=3)


def test_a_job_on_several_hosts(run, old, program, cluster):
    run(*cluster, old, "mpiexec", "-n", 3, "-hosts", "h0,h1,h7", program("talk"), *STEPS)
