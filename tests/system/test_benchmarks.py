"""The suite of calls in bench/: that it forgets no call, and that it can be believed."""

import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "bench"), str(ROOT / "src/mpi/generate")]

import peers  # noqa: E402
from compare import Sample  # noqa: E402
from suite import cases, coverage, runner  # noqa: E402
from suite.results import Results  # noqa: E402
from table import Table  # noqa: E402


@pytest.fixture(scope="module")
def program(run, tmp_path_factory):
    if os.environ.get("WEFT_TEST_EMULATOR"):
        pytest.skip("the suite starts its jobs without an emulator")
    folder = tmp_path_factory.mktemp("calls")
    sources = [*runner.SOURCES.glob("*.c"), runner.SOURCES / "fortran_calls.f90"]
    flags = ["-w", "-std=legacy", "-pthread"]
    run("mpifort", *flags, *sources, "-o", "calls", "-lm", cwd=folder, timeout=300)
    return folder / "calls"


@pytest.fixture(scope="module")
def checker(build, program):
    """Runs cases for their results alone, with the program that Weft's own wrapper built."""

    class Checker(runner.Runner):
        def program(self, abi):
            return program

    return Checker(build, seed=5, batch_seconds=0, patience=120)


def test_every_call_is_timed_or_excused(run, program):
    called = set(re.findall(r"\bMPI_\w+", run("nm", "--undefined-only", program).stdout))
    functions = Table(ROOT / "src/mpi/api").functions.values()
    untimed = {
        f"{function.chapter}/{function.name}"
        for function in functions
        if function.name.startswith("MPI_") and function.name not in called
        if not function.large and "typedef" not in function.flags
    }
    patterns = [pattern for listed in coverage.NOT_TIMED.values() for pattern in listed.split()]
    excused = {p: {call for call in untimed if coverage.matches(p, call)} for p in patterns}
    assert sorted(untimed.difference(*excused.values())) == []
    assert [pattern for pattern, calls in excused.items() if not calls] == []


@pytest.mark.parametrize("ranks, transport", [(2, ""), (2, "tcp"), (6, "")])
def test_every_kind_of_case_gets_the_right_result(build, checker, ranks, transport):
    smallest = {case.kind: case for case in reversed(cases.all_cases([ranks]))}
    chosen = [case for case in smallest.values() if case.family != "python"]
    weft = peers.weft(build)
    if transport:
        chosen = list(filter(cases.uses_network, chosen))
        weft = weft.variant("Weft", WEFT_TRANSPORT=transport)
    outcomes = checker.run(weft, chosen)
    assert len(outcomes) == len(chosen)
    assert {case.name: own.failure for case, own in outcomes.items() if own.failure} == {}


FAULTS = """
#include <mpi.h>
#include <unistd.h>
int MPI_Bcast(void *buffer, int count, MPI_Datatype type, int root, MPI_Comm comm) {
    return PMPI_Bcast(buffer, count - 1, type, root, comm);
}
int MPI_Scan(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    _exit(1);
}
"""


def test_a_faulty_mpi_spoils_only_its_own_cases(run, build, checker, tmp_path, unsanitized):
    (tmp_path / "faults.c").write_text(FAULTS)
    run("mpicc", "-shared", "-fPIC", "faults.c", "-o", "faults.so", cwd=tmp_path)
    faulty = peers.weft(build).variant("Faulty", "-genv", "LD_PRELOAD", f"{tmp_path}/faults.so")
    chosen = [cases.Case(f"coll.{name}", "1K", 2) for name in ("bcast", "scan", "gather")]
    failures = [own.failure.partition(":")[0] for own in checker.run(faulty, chosen).values()]
    assert failures == ["wrong result", "hung or stopped", ""]


def test_a_peer_must_use_the_network(build, checker):
    timer = replace(checker, batch_seconds=1e-6, over_tcp=True)
    case, weft = cases.Case("p2p.exchange", "4K", 2), peers.weft(build)
    assert timer.run(weft, [case])[case].failure == "went round the network"
    assert timer.run(weft.variant("Weft", WEFT_TRANSPORT="tcp"), [case])[case].batches


def results_of(**batches):
    results = Results()
    for name, pairs in batches.items():
        samples = [Sample("case", time, (distance, distance)) for time, distance in pairs]
        results.add("case", name, runner.Outcome(samples))
    return results


def test_only_like_distances_are_compared(tmp_path):
    near, far = 0.05, 0.25
    results = results_of(Weft=[(1, near), (4, far)], one=[(5, far)], two=[(2, near), (8, far)])
    results.save(tmp_path / "saved.json")
    best = Results.load(tmp_path / "saved.json").against_best("case", "Weft")
    assert (best.peer, best.ratio) == ("one", 0.8)
    unlike = results_of(Weft=[(1, near)], one=[(5, far)], two=[(2, near), (8, far)])
    assert unlike.against_best("case", "Weft") is None
