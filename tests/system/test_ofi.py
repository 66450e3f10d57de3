"""The ofi transport: its providers, and the rules that hardware would impose."""

import re
from pathlib import Path

import pytest

OFI = {"WEFT_TRANSPORT": "ofi"}


@pytest.fixture(scope="module")
def strict(program, root):
    """The program `talk`, with a provider that poses as hardware."""
    return program("strict_fabric", root / "tests/system/programs/talk.c", "-rdynamic")


def bytes_read(result):
    return [int(count) for count in re.findall(r"(?m)^read (\d+)$", result.stdout)]


@pytest.mark.parametrize("step", ["sizes", "window"])
def test_the_providers_rules_are_kept_and_long_transfers_use_rma(run, strict, step):
    counts = bytes_read(run("mpiexec", "-n", 3, strict, step, env=OFI))
    assert [count > 100_000 for count in counts] == [True] * 3


def test_on_the_shm_provider(run, program):
    steps = [program("talk"), "everyone", "sizes", "window"]
    run("mpiexec", "-n", 3, *steps, env={"FI_PROVIDER": "shm", **OFI})


def test_a_provider_that_cannot_serve_is_named(run, program, cluster):
    for provider, hosts in (("nonesuch", "h0"), ("shm", "h0,h1")):
        job = ["mpiexec", "-n", 2, "-hosts", hosts, program("talk"), "ring"]
        result = run(*cluster, *job, env={"FI_PROVIDER": provider, **OFI}, status=None)
        assert result.returncode
        assert f"FI_PROVIDER is '{provider}'" in result.stderr


def test_hosts_with_different_providers_are_named(run, program):
    steps = [program("talk"), "ring"]
    job = ["-env", "FI_PROVIDER", "shm", *steps, ":", "-env", "FI_PROVIDER", "tcp", *steps]
    result = run("mpiexec", *job, env=OFI, status=None)
    assert result.returncode
    assert "name one that all hosts have" in result.stderr


def test_loading_libfabric_leaves_signals_alone(start, program):
    def caught(transport):
        settings = {"WEFT_TRANSPORT": transport, "FI_PROVIDER": "tcp"}
        job = start("mpiexec", "-n", 2, program("talk"), "ring", "say", "hang", env=settings)
        status = Path(f"/proc/{job.stdout.readline().split()[1]}/status").read_text()
        return re.search(r"SigCgt:.*", status)[0]

    assert caught("ofi") == caught("tcp")
