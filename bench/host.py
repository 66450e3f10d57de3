"""Weft beside the other MPIs on one host: the suite of calls, and a job that does nothing."""

from __future__ import annotations

import time
from collections.abc import Iterable
from pathlib import Path
from statistics import median

import calls
import peers
from compare import Sample, Trial, judge, like_medians, report, take_turns
from peers import Contestant

LAUNCH, MEMORY, IDLE = "Launch to exit, ms", "Memory of a rank, MiB", "Waiting, % of a core"


def launch_trial(build: Path) -> Trial:
    def trial(contestant: Contestant) -> Iterable[Sample]:
        program = peers.compile_for(contestant.abi, "launch.c", build)
        start = time.perf_counter()
        memory = float(contestant.run(2, program))
        return [Sample(LAUNCH, (time.perf_counter() - start) * 1000), Sample(MEMORY, memory)]

    return trial


def idle_trial(build: Path) -> Trial:
    def trial(contestant: Contestant) -> Iterable[Sample]:
        program = peers.compile_for(contestant.abi, "idle.c", build)
        return [Sample(IDLE, float(contestant.run(2, program)))]

    return trial


def time_empty_job(build: Path, rounds: int) -> None:
    contestants = [peers.weft(build), peers.mpich(), peers.open_mpi(), peers.intel_mpi()]
    results = take_turns(contestants, [launch_trial(build)], 2 * rounds)
    results |= take_turns(contestants, [idle_trial(build)], 1)
    names = [contestant.name for contestant in contestants]
    ratios = report("A job of two ranks that does nothing", results, names)
    print()
    judge("Ratio of launch to exit", ratios[LAUNCH], 0.5)
    for case in (MEMORY, IDLE):
        judge(case, like_medians(results[case])[1]["Weft"], 5)


def main() -> None:
    options = calls.parse_options(__doc__, heap=True, worst=20)
    ratios = calls.run(options)
    if not calls.is_whole_run(options):
        return
    print()
    judge("Median ratio", median(ratios["Weft"]), 0.62)
    judge("Worst ratio", max(ratios["Weft"]), 1.1)
    if options.heap:
        judge("Median ratio with the shared heap", median(ratios[peers.HEAP]), 0.5)
    time_empty_job(options.build, options.rounds)


if __name__ == "__main__":
    main()
