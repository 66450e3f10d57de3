"""The congestion model and the schedules. Cases: million, large, tolerance, planning, simgrid.

Times are processor seconds. Weft's cover the whole command, reading and printing too; SimGrid's
cover only its run.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import oracle
from compare import parse_options

OPTIONS = parse_options(sys.modules["__main__"].__doc__)  # other suites import this one
TREE = "fat-tree:leaves=32,hosts=32,spines=16"
SIMGRID_SETTINGS = [
    ("network/optim:Full",),
    ("network/optim:Full", "network/maxmin-selective-update:yes"),
    ("network/optim:Lazy",),
]


class Run(NamedTuple):
    result: dict[str, Any]
    seconds: float
    mebibytes: float


def weft(*words: object) -> Run:
    with tempfile.TemporaryFile() as output:
        command = [str(OPTIONS.build / "bin/weft"), *map(str, words), "--json"]
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"weft {words} failed")
        output.seek(0)
        return Run(json.load(output), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def verdict(text: str, met: bool) -> None:
    print(f"{'met   ' if met else 'MISSED'} {text}", flush=True)


def against_simgrid() -> None:
    """SimGrid's fastest exact setting is chosen on 2,000 flows, then given 10,000."""
    routing = oracle.fat_tree(hosts=32, spines=16)
    with tempfile.TemporaryDirectory() as name:
        folder, few = Path(name), oracle.random_flows(2000, 1024, seed=1)
        trials = {s: oracle.simulate(folder, few, routing, 12.5e9, *s)[0] for s in SIMGRID_SETTINGS}
        for setting, seconds in trials.items():
            print(f"       SimGrid, 2,000 flows, {' '.join(setting)}: {seconds:.1f} s", flush=True)
        flows = oracle.random_flows(10_000, 1024, seed=1)
        ours = weft("simulate", TREE, oracle.write_traffic(folder / "flows.csv", flows))
        fastest = min(trials, key=trials.__getitem__)
        seconds, finish = oracle.simulate(folder, flows, routing, 12.5e9, *fastest)
    error = max(abs(a / b - 1) for a, b in zip(ours.result["flows"], finish, strict=True))
    verdict(
        f"10,000 random flows: Weft {ours.seconds:.2f} s, SimGrid {seconds:.0f} s, "
        f"{seconds / ours.seconds:.0f} times (100); finish times differ by {error:.0e} (1e-6)",
        seconds > 100 * ours.seconds and error < 1e-6,
    )


def million_flows() -> None:
    equal = weft("simulate", TREE, "alltoall:64KiB")
    unequal = weft("simulate", TREE, "alltoall:64KiB,spread=1", "--tolerance", 0.01)
    verdict(
        f"1,024-rank all-to-all: equal sizes {equal.seconds:.1f} s (10), {equal.mebibytes:.0f} MiB "
        f"(1,024); unequal sizes with --tolerance 0.01 {unequal.seconds:.1f} s (60)",
        equal.seconds < 10 and equal.mebibytes < 1024 and unequal.seconds < 60,
    )


def large_networks() -> None:
    flows = weft(
        "simulate", "fat-tree:k=74", "random:degree=6,bytes=1MiB,seed=1", "--tolerance", 0.01
    )
    verdict(
        f"{flows.result['messages']:,} random flows on fat-tree:k=74: {flows.seconds:.1f} s (20)",
        flows.seconds < 20,
    )
    with tempfile.NamedTemporaryFile("w") as shuffled:
        print(*(f"h{host}" for host in random.Random(1).sample(range(11664), 11664)), file=shuffled)
        shuffled.flush()
        for order, options in (("in order", ()), ("shuffled", ("--hosts", shuffled.name))):
            mapped = weft("map", "fat-tree:k=36", "stencil3d:1MiB", *options)
            share = mapped.result["seconds"] / mapped.result["unmapped_seconds"]
            verdict(
                f"map of a stencil on 11,664 hosts, {order}: {mapped.seconds:.1f} s (20), "
                f"for {share:.2f} of the given order's time",
                mapped.seconds < 20,
            )


def tolerance() -> None:
    errors = []
    for fabric in ("fat-tree:leaves=8,hosts=8,spines=4", "torus:4x4x4", "fat-tree:k=6"):
        for pattern in ("alltoall:64KiB", "random:degree=3,bytes=1MiB", "stencil3d:1MiB"):
            for seed in range(1, 6):
                words = ("simulate", fabric, f"{pattern},spread=1,seed={seed}")
                exact, merged = weft(*words), weft(*words, "--tolerance", 0.01)
                errors.append(abs(merged.result["seconds"] / exact.result["seconds"] - 1))
    verdict(
        f"--tolerance 0.01 against {len(errors)} exact runs: off by {max(errors):.3%} at most (1%)",
        max(errors) < 0.01,
    )


def planning() -> None:
    """A central method plans the whole batch in one place; with `local` each rank does its part.

    Local's time is that of all the ranks, simulated in one process, over their number.
    """
    print("pattern     ranks   local: most messages   us a rank    paced, ms    rounds, ms")
    patterns = ("stencil3d:1MiB", "random:degree=6,bytes=1MiB")
    for pattern, leaves in product(patterns, (4, 40, 400, 4000)):
        fabric, ranks = f"fat-tree:leaves={leaves},hosts=25,spines=25", 25 * leaves
        words = (fabric, f"{pattern},spread=0.5", "--tolerance", 0.2, "--timing")
        local, paced, rounds = (
            weft("schedule", *words, "--method", method).result
            for method in ("local", "paced", "rounds")
        )
        print(
            f"{pattern.split(':')[0]:9} {ranks:7,} {local['most_messages']:22} "
            f"{local['planning_seconds'] / ranks * 1e6:11.2f} "
            f"{paced['planning_seconds'] * 1e3:12.3f} {rounds['planning_seconds'] * 1e3:13.2f}"
        )


PARTS = {
    "million": million_flows,
    "large": large_networks,
    "tolerance": tolerance,
    "planning": planning,
    "simgrid": against_simgrid,
}

if __name__ == "__main__":
    for part in OPTIONS.cases or PARTS:
        PARTS[part]()
