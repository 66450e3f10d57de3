"""Batches on the testbed, at 25 Mbit/s. Cases: shallow, deep, host; or shallow:even and the like.

Figures are times over the bound, which is the busiest link's payload over its rate.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import peers
from compare import Sample, judge, parse_options, take_turns

OPTIONS = parse_options(__doc__)
TESTBED = peers.BENCH.parent / "tools/testbed"
FABRIC, BANDWIDTH, HEADROOM = "fat-tree:leaves=2,hosts=4,spines=2", "25Mbit", 0.08
RANKS, KIB = 8, 1024
HOSTS = ",".join(f"h{rank}" for rank in range(RANKS))
METHODS = ("none", "rounds", "paced", "local", "default")
BUFFERS = {"shallow": 16_000, "deep": 1_000_000}
LEARNING, REPETITIONS = 4, 7

Matrix = list[list[int]]


def even(size: int, ranks: int = RANKS) -> Matrix:
    return [[size * (i != j) for j in range(ranks)] for i in range(ranks)]


def skewed() -> Matrix:
    """A fifth of the pairs send sixteen times as much as the others."""
    draw = random.Random(1)
    return [[size * (16 if draw.random() < 0.2 else 1) for size in row] for row in even(8 * KIB)]


def incast() -> Matrix:
    return [[row[0]] + [0] * (RANKS - 1) for row in even(64 * KIB)]


CASES = {
    "even": ("alltoallv", even(32 * KIB)),
    "large": ("alltoallv", even(300 * KIB)),
    "skewed": ("alltoallv", skewed()),
    "incast": ("alltoallv", incast()),
    "isend": ("isend", even(32 * KIB)),
    "startall": ("startall", skewed()),
    "overlap": ("overlap", even(32 * KIB)),
}
JUDGED = ("even", "skewed", "incast", "isend")


def write_matrix(path: Path, matrix: Matrix) -> Path:
    path.write_text("".join(" ".join(map(str, row)) + "\n" for row in matrix))
    return path


def predict(path: Path, method: str) -> dict[str, Any]:
    method = "local" if method == "default" else method
    options = ["--method", method, "--bandwidth", BANDWIDTH, "--headroom", str(HEADROOM), "--json"]
    command = [OPTIONS.build / "bin/weft", "schedule", FABRIC, path, *options]
    return dict(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))


def scheduled(method: str, *flags: str) -> peers.Contestant:
    """`local` is not told the fabric, and `default` is told nothing."""
    if method == "default":
        return peers.weft(OPTIONS.build).variant(method, *flags)
    network = {"WEFT_BANDWIDTH": BANDWIDTH} | ({} if method == "local" else {"WEFT_FABRIC": FABRIC})
    return peers.weft(OPTIONS.build).variant(method, *flags, WEFT_BATCH=method, **network)


def open_mpi() -> peers.Contestant:
    """With TCP alone it is spared trying other networks."""
    base = peers.open_mpi()
    agent = ["--prtemca", "plm_ssh_agent", os.environ["WEFT_RSH"], "--host", HOSTS]
    tcp = "--mca pml ob1 --mca btl tcp,self -x LD_LIBRARY_PATH".split()
    return replace(base.variant(base.name, *agent, *tcp), bound=base.crowded)


def measure(
    contestants: list[peers.Contestant], words: dict[str, str], ranks: int, repetitions: int
) -> dict[str, dict[str, float]]:
    """Median seconds, by case and contestant. From the fifth batch on, and of the first."""

    def trial(contestant: peers.Contestant) -> Iterable[Sample]:
        program = peers.compile_for(contestant.abi, "batch.c", OPTIONS.build.resolve())
        output = contestant.run(ranks, program, str(repetitions), *words.values())
        for case, line in zip(words, output.splitlines(), strict=True):
            first, *others = map(float, line.split())
            yield from (Sample(case, seconds) for seconds in others[LEARNING - 1 :])
            yield Sample(f"{case}, first", first)

    entrants = [each for each in contestants if re.search(OPTIONS.peers, each.name)]
    return {
        case: {name: median(sample.value for sample in own) for name, own in samples.items()}
        for case, samples in take_turns(entrants, [trial], OPTIONS.rounds).items()
    }


def on_testbed(folder: Path, part: str, cases: list[str]) -> None:
    files = {case: write_matrix(folder / case, CASES[case][1]) for case in cases}
    contestants = [open_mpi(), *(scheduled(method, "-hosts", HOSTS) for method in METHODS)]
    words = {case: f"{CASES[case][0]}:{files[case]}" for case in cases}
    times = measure(contestants, words, RANKS, REPETITIONS)
    plans = {case: {method: predict(files[case], method) for method in METHODS} for case in cases}
    print(f"\nBuffers of {BUFFERS[part]:,} bytes; the model's prediction is in brackets\n")
    print(f"{'Case':16}{'Bound, ms':>10}", *(f"{name:>12}" for name in times[cases[0]]))
    for row, own in times.items():
        plan = plans[row.split(",")[0]]
        bound = plan["none"]["bound_seconds"]
        notes = {method: f" ({plan[method]['seconds'] / bound:.2f})" for method in METHODS}
        cells = (f"{seconds / bound:.2f}{notes.get(name, '')}" for name, seconds in own.items())
        print(f"{row:16}{bound * 1e3:10.0f}", *(cell.rjust(12) for cell in cells))
    judged = [case for case in cases if case in JUDGED]
    if OPTIONS.peers or not judged:
        return
    if part == "deep":
        cost = max(times[case]["paced"] / times[case]["none"] for case in judged)
        judge("paced over unscheduled, at worst", cost, 1.05)
        cost = max(times[case]["default"] / times[case]["none"] for case in judged)
        judge("The default over unscheduled, at worst", cost, 1.03)
        return
    for method, target in (("paced", 1.15), ("local", 1.3), ("default", 1.25)):
        worst = max(times[case][method] / plans[case][method]["bound_seconds"] for case in judged)
        judge(f"{method} over the bound, at worst", worst, target)
    errors = (abs(plans[case]["paced"]["seconds"] / times[case]["paced"] - 1) for case in judged)
    judge("The error in predicting paced, at worst", max(errors), 0.1)


def on_one_host(folder: Path) -> None:
    path = write_matrix(folder / "pair", even(32 * KIB, 2))
    words = {form: f"{form}:{path}" for form in ("alltoallv", "isend", "startall")}
    times = measure([scheduled("none"), scheduled("paced")], words, 2, 20_000)
    for form in words:
        ratio = times[form]["paced"] / times[form]["none"]
        judge(f"Shared memory, {form}: paced over unscheduled", ratio, 1.05)


def main() -> None:
    for name in OPTIONS.cases or (*BUFFERS, "host"):
        part, _, cases = name.partition(":")
        with tempfile.TemporaryDirectory(dir=OPTIONS.build.resolve()) as folder:  # for all hosts
            if part == "host":
                on_one_host(Path(folder))
            elif os.environ.get("BENCH_ON_TESTBED"):
                on_testbed(Path(folder), part, cases.split(",") if cases else list(CASES))
            else:
                for peer in ("mpich", "openmpi"):  # the testbed cannot reach the outside
                    peers.installed(peer)
                options = [f"--{key}={vars(OPTIONS)[key]}" for key in ("build", "rounds", "peers")]
                inside = ["env", "BENCH_ON_TESTBED=1", sys.executable, "-B", __file__, *options]
                shape = [BANDWIDTH.lower(), str(BUFFERS[part])]
                subprocess.run([TESTBED, *shape, "--", *inside, name], check=True)


if __name__ == "__main__":
    main()
