"""Shared memory on crowded hosts, and on hosts that are confined as containers are."""

import os
import resource
from pathlib import Path

import pytest


@pytest.fixture
def messages(build):
    return build / "tests/mpi_messages"


@pytest.mark.parametrize("calls", ["read,write", "write"])
def test_cross_memory_copies_forbidden(calls, run, program, messages):
    forbid = program("forbid")
    run("mpiexec", "-n", 2, forbid, calls, messages, env={"WEFT_PROTOCOL": "single-copy"})


def test_allocated_memory_needs_no_kernel_copy(run, program, build):
    run("mpiexec", "-n", 2, program("forbid"), "read,write", build / "tests/mpi_allocated")


def test_allocated_memory_under_a_limit_on_address_space(run, build, unsanitized):
    script = 'ulimit -v 1500000 && WEFT_PROTOCOL=single-copy mpiexec -n 2 "$0"'
    run("sh", "-c", script, build / "tests/mpi_allocated")


def test_tiny_dev_shm_and_unknown_host_name(run, testbed, messages):
    script = """mount -t tmpfs -o size=1M tmpfs /dev/shm && hostname nowhere.invalid &&
        mpiexec -n 3 "$0" && ls -A /dev/shm"""
    result = run("unshare", "--mount", "--uts", "--net", "sh", "-c", script, messages)
    assert result.stdout == ""


def test_ranks_in_their_own_process_namespaces(run, testbed, unsanitized, messages):
    confined = ["unshare", "--pid", "--fork", "setarch", "--addr-no-randomize", messages]
    run("mpiexec", "-n", 2, *confined, env={"WEFT_PROTOCOL": "single-copy"})


def test_limit_on_file_size(run, messages):
    def limited(size):
        return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    run("mpiexec", "-n", 2, messages, preexec_fn=limited(1 << 30))
    result = run("mpiexec", "-n", 2, messages, preexec_fn=limited(1 << 16), status=None)
    assert result.returncode and "ulimit -f" in result.stderr


def test_a_stack_limit_as_large_as_the_memory_limit(run, program, unsanitized):
    script = 'ulimit -s 4000000 && ulimit -v 4000000 && mpiexec -n 2 "$0"'
    assert run("sh", "-c", script, program("hello")).stdout.count("Weft") == 2


def test_more_thread_local_storage_than_stack(run, program, tmp_path):
    (tmp_path / "large.c").write_text("_Thread_local char large[20 << 20];")
    assert run("mpiexec", "-n", 2, program("hello", tmp_path / "large.c")).stdout.count("Weft") == 2


def test_256_ranks_commit_a_page_each_however_many_they_talk_to(run, program, unsanitized):
    page = os.sysconf("SC_PAGESIZE") // 1024
    for distances in (1, 20):
        committed = int(run("mpiexec", "-n", 256, program("shared_use"), distances).stdout)
        assert 256 <= committed / page <= 2 * 256


def test_a_long_wait_sleeps(start, program, eventually):
    job = start("mpiexec", "-n", 2, program("patience"))
    status = Path(f"/proc/{int(job.stdout.readline())}/stat")
    eventually(lambda: status.read_text().rpartition(")")[2].split()[0] == "S")
    assert job.communicate("x\n", timeout=20)[0] == "x\n"
    assert job.returncode == 0
