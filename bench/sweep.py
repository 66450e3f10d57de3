"""The prebuilt Intel MPI Benchmarks, from 0 B to 4 MiB. Naming some prints all of their sizes.

They are built for MPICH's ABI, so Open MPI cannot take part.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from statistics import median

import peers
from compare import (
    Sample,
    Trial,
    judge,
    line_up,
    parse_options,
    print_table,
    ratio_to_best,
    report,
    take_turns,
)
from peers import Contestant

BENCHMARKS = """PingPong PingPing Sendrecv Exchange Allreduce Reduce Reduce_scatter Allgather
    Allgatherv Gather Gatherv Scatter Scatterv Alltoall Alltoallv Bcast Barrier""".split()
SIZES = ["-msglog", "0:22"]
BUFFERS = {"same buffers": SIZES, "changing buffers": [*SIZES, "-off_cache", "32"]}  # MiB of cache
BEHIND = 1.1


def times_in(output: str) -> dict[int, float]:
    """By size; the slowest rank's, where the ranks' differ."""
    head, rows = re.split(r"(?m)^ +(.*#repetitions.*)$", output)[1:]
    names = head.split()
    column = names.index("t_max[usec]" if "t_max[usec]" in names else "t[usec]")
    cells = [row.split() for row in re.findall(r"(?m)^ +\d.*", rows)]
    return {int(row[0]) if "#bytes" in names else 0: float(row[column]) for row in cells}


def imb_trial(build: Path, benchmark: str, flags: list[str]) -> Trial:
    program = peers.installed("intel") / "bin/IMB-MPI1"
    probe = peers.compile_for("mpich", "floor.c", build)

    def floor() -> float:
        return float(peers.weft(build).run(2, probe))

    def trial(contestant: Contestant) -> Iterable[Sample]:
        before = floor()
        output = contestant.run(2, program, benchmark, *flags)
        floors = (before, floor())
        return [Sample(f"{size} B", time, floors) for size, time in times_in(output).items()]

    return trial


def main() -> None:
    options = parse_options(__doc__)
    others = [peers.preloaded(peers.mpich(), "mpich"), peers.intel_mpi()]
    contestants = line_up(options, peers.weft(options.build), others)
    rows = [["Benchmark", "Sizes", "Median", "Worst", "At", "Behind"]]
    every: list[float] = []
    for benchmark in options.cases or BENCHMARKS:
        for buffers, flags in BUFFERS.items():
            title, trial = f"{benchmark}, {buffers}", imb_trial(options.build, benchmark, flags)
            results = take_turns(contestants, [trial], options.rounds)
            if options.cases:
                report(f"{title}, microseconds", results, [each.name for each in contestants])
            found = {size: ratio_to_best(samples, "Weft") for size, samples in results.items()}
            ratios = {size: ratio for size, ratio in found.items() if ratio is not None}
            if not ratios:
                rows.append([title, "0", *"----"])
                continue
            worst = max(ratios, key=ratios.__getitem__)
            figures = [f"{median(ratios.values()):.2f}", f"{ratios[worst]:.2f}", worst]
            behind = sum(ratio > BEHIND for ratio in ratios.values())
            rows.append([title, str(len(ratios)), *figures, str(behind)])
            every += ratios.values()
    print_table("Intel MPI Benchmarks: Weft's time over the best peer's", rows)
    print(f"\nMore than 10% behind: {sum(ratio > BEHIND for ratio in every)} of {len(every)}")
    judge("Worst ratio", max(every), BEHIND)


if __name__ == "__main__":
    main()
