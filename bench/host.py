"""Weft beside the other MPIs on one host."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from pathlib import Path
from statistics import mean, median

import chart
import peers
from compare import (
    LIKE,
    Sample,
    Trial,
    judge,
    like_medians,
    line_up,
    parse_options,
    program_trial,
    report,
    take_turns,
)
from peers import Contestant

PAIR = """latency:8 latency:1024 latency:65536 latency:4194304 stream:8 strided reverse:8 halo:8192
    barrier allreduce:8 allreduce:1048576 bcast:1048576 alltoall:65536 put:8 get:8""".split()
CROWDED = ["allreduce:8", "halo:8192"]
CROWD = " (8 ranks)"
LAUNCH, MEMORY, IDLE = "Launch to exit, ms", "Memory of a rank, MiB", "Waiting, % of a core"


def on_two_cores(trial: Trial) -> Trial:
    def confined(contestant: Contestant) -> Iterable[Sample]:
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, sorted(allowed)[:2])
        samples = list(trial(contestant))
        os.sched_setaffinity(0, allowed)
        return samples

    return confined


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


def judge_limits(weft: Contestant, build: Path, rounds: int) -> None:
    """Against what the machine itself can do, in the runs whose cores were nearest."""
    cases = ["latency:8", "latency:4194304", "memcpy:4194304"]
    trial = program_trial(build, "cases.c", 2, "--floor", *cases)
    runs = [list(trial(weft)) for _ in range(3 * rounds)]
    floors = [max(floor for sample in run for floor in sample.floors) for run in runs]
    near = [run for run, floor in zip(runs, floors, strict=True) if floor <= LIKE * min(floors)]
    print(f"\nIn {len(near)} runs, a cache line took {median(r[0].floors[0] for r in near):.3f} us")
    judge("8 bytes over that", median(r[0].value / mean(r[0].floors) for r in near), 1.6)
    judge("4 MiB over memcpy", median(r[1].value / r[2].value for r in near), 1.1)


def main() -> None:
    options = parse_options(__doc__, chart=True)
    contestants = line_up(options, peers.weft(options.build), peers.on_one_host())
    names = [contestant.name for contestant in contestants]
    trials = [program_trial(options.build, "cases.c", 2, "--floor", *(options.cases or PAIR))]
    if not options.cases:
        crowded = program_trial(options.build, "cases.c", 8, *CROWDED, suffix=CROWD)
        trials.append(on_two_cores(crowded))
    results = take_turns(contestants, trials, options.rounds)
    ratios = report("One host, microseconds", results, names)
    if options.chart:
        options.chart.write_text(chart.draw({case: results[case] for case in ratios}))
    if options.cases or not ratios:
        return
    print()
    judge("Median ratio", median(ratios.values()), 0.75)
    judge("Worst ratio", max(ratios.values()), 1.05)
    judge("Worst with 8 ranks", max(ratios[case + CROWD] for case in CROWDED), 0.6)
    judge_limits(contestants[0], options.build, options.rounds)

    trials = [launch_trial(options.build), idle_trial(options.build)]
    results = take_turns(contestants, trials, options.rounds)
    ratios = report("A job of two ranks that does nothing", results, names)
    print()
    judge("Ratio of launch to exit", ratios[LAUNCH], 0.5)
    for case in (MEMORY, IDLE):
        judge(case, like_medians(results[case])[1][names[0]], 5)


if __name__ == "__main__":
    main()
