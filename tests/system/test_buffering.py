"""How much a program may send before it receives, and what it is told beyond that."""

import pytest


@pytest.fixture(scope="module")
def unsafe(program):
    return program("unsafe")


def test_past_the_limit_a_message_says_why_the_ranks_wait(start, unsafe):
    job = start("mpiexec", "-n", 2, unsafe, 20000, 2000, env={"WEFT_BUFFER_LIMIT": "20M"})
    line = job.stderr.readline()
    assert "is waiting to send to rank" in line and "holds 20 MiB" in line
    assert "set WEFT_BUFFER_LIMIT above 20M" in line
    assert job.poll() is None


def test_a_higher_limit_lets_them_finish(run, unsafe):
    settings = {"WEFT_BUFFER_LIMIT": "50M"}
    result = run("mpiexec", "-n", 2, unsafe, 20000, 2000, env=settings, timeout=30)
    assert result.stderr == ""


def test_a_bad_limit_is_refused(run, unsafe):
    result = run("mpiexec", "-n", 2, unsafe, 1, 1, env={"WEFT_BUFFER_LIMIT": "lots"}, status=None)
    assert result.returncode and "WEFT_BUFFER_LIMIT" in result.stderr


# MPICH 5 buffers about 8,000 bytes on one host, and 270,000 over TCP.
@pytest.mark.parametrize(("transport", "size"), [("shm", 8256), ("tcp", 270000)])
def test_messages_that_mpich_buffers(run, unsafe, transport, size):
    messages = (12 << 20) // size
    run("mpiexec", "-n", 2, unsafe, messages, size, env={"WEFT_TRANSPORT": transport}, timeout=30)


def test_a_receiver_that_polls_for_a_later_message_gets_it_in_the_end(run, unsafe):
    run("mpiexec", "-n", 2, unsafe, 2500, 2000, "polls")
