"""Prebuilt applications from conda-forge on each MPI, timed apart from start-up.

Cases: lammps, petsc, nwchem. Each build of one runs under Weft and under the peers of its ABI.
"""

from __future__ import annotations

import math
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import peers
from compare import Results, Sample, Trial, judge, parse_options, print_table, take_turns
from peers import Contestant

INPUTS = peers.BENCH / "applications"
RANKS = max(2, len(os.sched_getaffinity(0)))
TOLERANCE = 1e-8  # between answers, whose sums were taken in different orders


@dataclass(frozen=True)
class Application:
    name: str
    abis: list[str]  # for which conda-forge builds it
    command: Callable[[Path], list[str]]  # given its prefix
    # Patterns for what it prints. The last match of each counts.
    seconds: str
    answer: str
    ranks: str


def lammps(prefix: Path) -> list[str]:
    variables = ["-var", "cells", str(4 * RANKS), "-var", "steps", "4000"]
    return [f"{prefix}/bin/lmp", "-log", "none", *variables, "-in", f"{INPUTS}/melt.lammps"]


def petsc(prefix: Path) -> list[str]:
    return [f"{prefix}/bin/python", f"{INPUTS}/poisson.py"]


def nwchem(prefix: Path) -> list[str]:
    os.environ["NWCHEM_NWPW_LIBRARY"] = f"{prefix}/share/nwchem/libraryps/"
    return [f"{prefix}/bin/nwchem", f"{INPUTS}/water.nwchem"]


APPLICATIONS = [
    Application(
        "LAMMPS", ["openmpi"], lammps, r"Loop time of (\S+)", r"Answer: (\S+)", r"on (\d+) procs"
    ),
    Application(
        "PETSc", ["mpich", "openmpi"], petsc, r"Seconds: (\S+)", r"Answer: (\S+)", r"Ranks: (\d+)"
    ),
    Application(
        "NWChem",
        ["openmpi"],
        nwchem,
        r"main loop\s*:\s*(\S+)",
        r"total\s+energy\s*:\s*(\S+)",
        r"nproc\s*=\s*(\d+)",
    ),
]
BUILDS = {"mpich": "MPICH", "openmpi": "Open MPI"}


def trial_of(application: Application, abi: str, answers: list[float]) -> Trial:
    program, *arguments = application.command(peers.installed(f"{application.name.lower()}-{abi}"))

    def trial(contestant: Contestant) -> Iterable[Sample]:
        with tempfile.TemporaryDirectory() as folder:  # so that no run restarts from another
            output = contestant.run(RANKS, Path(program), *arguments, folder=folder)
        patterns = application.seconds, application.answer, application.ranks
        found = [re.findall(pattern, output) for pattern in patterns]
        if not all(found) or int(found[2][-1]) != RANKS:
            sys.exit(f"bench: {contestant.name} did not run one job of {RANKS} ranks:\n{output}")
        answers.append(float(found[1][-1]))
        return [Sample(f"{application.name}, built for {BUILDS[abi]}", float(found[0][-1]))]

    return trial


def time_build(
    application: Application, abi: str, contestants: list[Contestant], rounds: int
) -> Results:
    answers: list[float] = []
    results = take_turns(contestants, [trial_of(application, abi, answers)], rounds)
    if not math.isclose(min(answers), max(answers), rel_tol=TOLERANCE):
        sys.exit(f"bench: the runs of {application.name} disagree: {sorted(set(answers))}")
    return results


def print_results(results: Results) -> None:
    rows = [["Application", "Weft", "Shared heap", "Best peer", "Which", "Ratio", "Heap over Weft"]]
    ratios, heap_ratios = [], []
    for case, samples in results.items():
        seconds = {name: [sample.value for sample in own] for name, own in samples.items()}
        weft, heap = seconds.pop("Weft"), seconds.pop(peers.HEAP)
        best = min(seconds, key=lambda name: median(seconds[name]))
        ratios.append(median(weft) / median(seconds[best]))
        heap_ratios.append(median(heap) / median(weft))
        cells = [
            f"{median(own):.3f} ({min(own):.3f} to {max(own):.3f})"
            for own in (weft, heap, seconds[best])
        ]
        rows.append([case, *cells, best, f"{ratios[-1]:.2f}", f"{heap_ratios[-1]:.2f}"])
    print_table(f"Seconds on {RANKS} ranks: the median, and the range", rows)
    print(f"\nThe answers of each build agreed to within {TOLERANCE:g}.\n")
    judge("Worst ratio", max(ratios), 1)
    judge("Worst cost of the shared heap", max(heap_ratios), 1.01)


def main() -> None:
    options = parse_options(__doc__)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    weft = peers.weft(options.build)
    # Intel MPI cannot load this PETSc, which calls MPICH's extensions.
    candidates = [peer for peer in peers.on_one_host() if peer.name != "Intel MPI"]
    results: Results = {}
    for application in APPLICATIONS:
        if options.cases and application.name.lower() not in options.cases:
            continue
        for abi in application.abis:
            others = [p for p in candidates if p.abi == abi and options.peers in p.name]
            if others:
                contestants = [weft, peers.with_heap(weft), *others]
                results |= time_build(application, abi, contestants, options.rounds)
    if not results:
        sys.exit("bench: no application and peer match")
    print_results(results)


if __name__ == "__main__":
    main()
