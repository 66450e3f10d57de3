"""What steering costs and what it gains. Cases: switch, unsteered, classes, phases."""

from __future__ import annotations

import argparse
import itertools
import subprocess
from collections.abc import Iterable
from pathlib import Path
from statistics import median

import peers
from compare import (
    Results,
    Sample,
    Trial,
    judge,
    like_medians,
    parse_options,
    program_trial,
    report,
    take_turns,
)
from peers import BENCH, Contestant

ROOT = BENCH.parent
RATE = "100mbit"
PROTOCOL = "protocol=eager:protocol=rendezvous"
SWITCHES = [PROTOCOL, "filter=none:filter=checksum", "flow=none:flow=credit"]
SWITCHES += ["allreduce=ring:allreduce=direct", "transport=shm:transport=tcp"]
CLASSES = ["none", "latency", "bandwidth", "integrity"]
POLICY = "filter = compress when phase == checkpoint\n"
CYCLES = 2
AUTO_CYCLES = 6


def trial_of(build: Path, name: str, ranks: int, *arguments: str) -> Trial:
    """Builds a program of this folder that uses weft.h. Its lines begin with a case and a value."""
    program = build / "bench" / name
    program.parent.mkdir(exist_ok=True)
    subprocess.run([build / "bin/mpicc", "-O2", BENCH / f"{name}.c", "-o", program], check=True)

    def trial(contestant: Contestant) -> Iterable[Sample]:
        for line in contestant.run(ranks, program, *arguments).splitlines():
            case, value, *_ = line.split()
            yield Sample(case, float(value))

    return trial


def on_testbed(build: Path, hosts: str) -> Contestant:
    testbed = [str(ROOT / "tools/testbed"), RATE, "--"]
    return Contestant("Weft", [*testbed, *peers.weft(build).launcher, "-hosts", hosts], "mpich")


def medians(results: Results, case: str) -> dict[str, float]:
    return like_medians(results[case])[1]


def print_medians(title: str, results: Results) -> None:
    """A row for each contestant."""
    names = list(next(iter(results.values())))
    width = max(map(len, names))
    print(f"\n{title}\n\n{'':{width}}", *(f"{case:>11}" for case in results))
    for name in names:
        print(f"{name:{width}}", *(f"{medians(results, case)[name]:11.4g}" for case in results))


def switch(options: argparse.Namespace) -> None:
    trials = [trial_of(options.build, "steering", 2, case) for case in ["trip", *SWITCHES]]
    results = take_turns([peers.weft(options.build)], trials, options.rounds)
    report("A round trip on one host, with a change before it, microseconds", results, ["Weft"])
    print()
    judge("A protocol switch and the round trip, us", medians(results, PROTOCOL)["Weft"], 10)


def build_before_steering(build: Path) -> Path:
    """Builds the last commit that had no weft.h."""
    folder = build.with_name(f"{build.name}-before")
    if not (folder / "CMakeLists.txt").exists():
        log = ["git", "log", "--diff-filter=A", "--format=%H", "--", "include/weft.h"]
        first = subprocess.check_output(log, cwd=ROOT, text=True).split()[-1]
        archive = subprocess.check_output(["git", "archive", f"{first}^"], cwd=ROOT)
        folder.mkdir(exist_ok=True)
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    for words in (["-B", "build", "-G", "Ninja"], ["--build", "build", "-t", "mpi", "mpiexec"]):
        subprocess.run(["cmake", *words], cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return folder / "build"


def unsteered(options: argparse.Namespace) -> None:
    before = peers.weft(build_before_steering(options.build)).variant("Before steering")
    trial = program_trial(options.build, "cases.c", 2, "--floor", "latency:8")
    results = take_turns([peers.weft(options.build), before], [trial], 8 * options.rounds)
    ratios = report("A job that nobody steers, microseconds", results, ["Weft", before.name])
    print()
    judge("Ratio of 8-byte latency", median(ratios.values()), 1.03)


def classes(options: argparse.Namespace) -> None:
    for title, base, cases in [
        ("on one host", peers.weft(options.build), ["trip", "wake", "sparse"]),
        (f"between hosts at {RATE}", on_testbed(options.build, "h0,h1"), ["sparse"]),
    ]:
        contestants = [base.variant(name, WEFT_CLASS=name) for name in CLASSES]
        trial = trial_of(options.build, "steering", 2, *cases)
        results = take_turns(contestants, [trial], options.rounds)
        print_medians(f"Round trips in each class {title}, microseconds", results)


def phases(options: argparse.Namespace) -> None:
    base = on_testbed(options.build, "h0:2,h1")
    protocols, filters = ["eager", "rendezvous", "single-copy"], ["none", "compress"]
    fixed = [
        base.variant(f"{protocol}, {filter_}", WEFT_PROTOCOL=protocol, WEFT_FILTER=filter_)
        for protocol, filter_ in itertools.product(protocols, filters)
    ]
    trial = trial_of(options.build, "phases", 3, str(CYCLES))
    longer = trial_of(options.build, "phases", 3, str(AUTO_CYCLES))
    path = options.build / "bench/phases.policy"
    path.write_text(POLICY)
    ruled = base.variant("policy", WEFT_POLICY=str(path.resolve()))
    auto = base.variant("auto", WEFT_PROTOCOL="auto", WEFT_FILTER="auto")
    results = take_turns(
        [*fixed, ruled, auto],
        [lambda contestant: (longer if contestant is auto else trial)(contestant)],
        options.rounds,
    )
    print_medians(f"Phases on the testbed at {RATE}: milliseconds in the last cycle", results)

    def over_best_fixed(case: str, contestant: Contestant) -> float:
        times = medians(results, case)
        return times[contestant.name] / min(times[choice.name] for choice in fixed)

    print()
    judge("The policy's time over the best fixed choice's", over_best_fixed("cycle", ruled), 0.769)
    for phase in ("exchange", "checkpoint"):
        judge(f"auto's time over the best choice's in {phase}", over_best_fixed(phase, auto), 1.1)


def main() -> None:
    options = parse_options(__doc__)
    options.build = options.build.resolve()
    for case in (switch, unsteered, classes, phases):
        if not options.cases or case.__name__ in options.cases:
            case(options)


if __name__ == "__main__":
    main()
