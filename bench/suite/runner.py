"""Builds the program of the suite of calls, and runs cases under one MPI, whatever goes wrong."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import peers
from compare import Sample
from peers import Contestant

from suite.cases import Case

SOURCES = peers.PROGRAMS / "calls"
# Families that an ABI cannot run: conda-forge has no mpi4py for these two.
LACKING = {"debian": ["python"], "standard": ["python", "fortran"]}
FLAGS = ["-O3", "-march=native", "-pthread"]


def is_crowded(case: Case) -> bool:
    return case.ranks * case.threads > len(os.sched_getaffinity(0))


@dataclass
class Outcome:
    """What one contestant did in one case: batches, or why there are none."""

    batches: list[Sample] = field(default_factory=list)
    failure: str = ""


@dataclass(frozen=True)
class Runner:
    build: Path
    seed: int
    batch_seconds: float = 0.001  # 0 checks each case without timing it
    patience: int = 3  # seconds for one case, and as long again for every 16 ranks
    over_tcp: bool = False

    def program(self, abi: str) -> Path:
        sources = sorted(SOURCES.glob("*.c"))
        if abi == "standard":  # which has no Fortran library
            flags = [*FLAGS, "-Wl,--unresolved-symbols=ignore-all"]
            return peers.build_for(abi, "calls", sources, self.build, flags)
        sources.append(SOURCES / "fortran_calls.f90")
        return peers.build_for(abi, "calls", sources, self.build, FLAGS)

    def command(self, abi: str, family: str) -> list[str]:
        """The program for a family of cases, which is built if need be."""
        if family == "python":
            sources = [SOURCES / f"{name}.c" for name in ("harness", "distance", "traffic")]
            flags = [*FLAGS, "-shared", "-fPIC", "-Wl,-Bsymbolic"]
            harness = peers.build_for(abi, "calls-harness", sources, self.build, flags)
            python = peers.installed(f"mpi4py-{abi}".removesuffix("-mpich")) / "bin/python"
            return [str(python), str(SOURCES / "from_python.py"), str(harness)]
        program = str(self.program(abi))
        return [program, "multiple"] if family == "threads" else [program]

    def run(self, contestant: Contestant, cases: list[Case]) -> dict[Case, Outcome]:
        """Cases that can share a job do. After a failure, a new job takes up the rest."""
        jobs = defaultdict(list)
        for case in cases:
            if case.family in LACKING.get(contestant.abi, []):
                continue
            apart = case.family if case.family in ("python", "threads") else ""
            jobs[case.ranks, case.threads, apart].append(case)
        outcomes: dict[Case, Outcome] = {}
        for waiting in jobs.values():
            while waiting:
                finished = self.run_job(contestant, waiting)
                outcomes.update(zip(waiting, finished, strict=False))
                waiting = waiting[len(finished) :]
        return outcomes

    def run_job(self, contestant: Contestant, cases: list[Case]) -> list[Outcome]:
        """The outcomes of the first cases, up to one that ended the job."""
        first = cases[0]
        program = self.command(contestant.abi, first.family)
        if first.family == "python":
            contestant = contestant.under_prebuilt()
        patience = self.patience * (1 + first.ranks // 16)
        cores = sorted(os.sched_getaffinity(0))
        crowded = first.threads > 1 or is_crowded(first)
        with tempfile.TemporaryDirectory(prefix="weft-calls-", dir="/dev/shm") as folder:
            plan, results, page = (Path(folder, name) for name in ("plan", "results", "page"))
            plan.write_text("".join(case.plan_line(self.seed) for case in cases))
            results.touch()
            page.write_bytes(bytes(4096))
            settings = {
                "CALLS_PLAN": str(plan),
                "CALLS_RESULTS": str(results),
                "CALLS_PAGE": str(page),
                "CALLS_CORES": f"{cores[0]} {cores[-1]}" if crowded else "",
                "CALLS_BATCH_SECONDS": str(self.batch_seconds),
                "CALLS_PATIENCE": str(patience),
            }
            command = contestant.command(first.ranks, program, first.threads)
            said = self.watch(command, contestant.environment | settings, results, patience)
            lines = results.read_text().splitlines()
        outcomes = [self.read(case, line) for case, line in zip(cases, lines, strict=False)]
        if len(outcomes) < len(cases):
            outcomes.append(Outcome(failure=f"hung or stopped: {said}"))
        return outcomes

    def read(self, case: Case, line: str) -> Outcome:
        verdict, tcp_bytes, *words = line.split()
        if verdict != "ok":
            return Outcome(failure="wrong result")
        if self.over_tcp and float(tcp_bytes) < case.least_traffic:
            return Outcome(failure="went round the network")
        numbers = list(map(float, words))
        batches = zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True)
        return Outcome([Sample(case.name, time, (first, last)) for time, first, last in batches])

    def watch(
        self, command: list[str], environment: dict[str, str], results: Path, patience: int
    ) -> str:
        """Runs a job while its results grow, and returns the first thing that it said."""
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            job = subprocess.Popen(
                command,
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            size = -1
            while job.poll() is None and size < (size := results.stat().st_size):
                wait(job, 2 * patience + 4)
            job.terminate()
            wait(job, 3)
            job.kill()
            job.wait()
            output.seek(0)
            return next((line.strip() for line in output if any(map(str.isalpha, line))), "")[:200]


def wait(job: subprocess.Popen[bytes], seconds: float) -> None:
    try:
        job.wait(seconds)
    except subprocess.TimeoutExpired:
        pass
