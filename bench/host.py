"""Weft beside the other MPIs on one host."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from pathlib import Path
from statistics import median

import peers
from compare import (
    Sample,
    Trial,
    judge,
    like_medians,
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
LAUNCH, MEMORY = "launch to exit, ms", "memory of a rank, MiB"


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


def main() -> None:
    options = parse_options(__doc__)
    others = [peer for peer in peers.on_one_host() if options.peers in peer.name]
    contestants = [peers.weft(options.build), *others]
    names = [contestant.name for contestant in contestants]
    trials = [program_trial(options.build, "cases.c", 2, "--floor", *(options.cases or PAIR))]
    if not options.cases:
        crowded = program_trial(options.build, "cases.c", 8, *CROWDED, suffix=CROWD)
        trials.append(on_two_cores(crowded))
    ratios = report(
        "One host, microseconds", take_turns(contestants, trials, options.rounds), names
    )
    if options.cases or not ratios:
        return
    print()
    judge("Median ratio", median(ratios.values()), 0.9)
    judge("Worst ratio", max(ratios.values()), 1.5)

    results = take_turns(contestants, [launch_trial(options.build)], options.rounds)
    ratios = report("A job of two ranks that does nothing", results, names)
    print()
    judge("Ratio of launch to exit", ratios[LAUNCH], 0.5)
    judge("Memory of a rank, MiB", like_medians(results[MEMORY])[1][names[0]], 5)


if __name__ == "__main__":
    main()
