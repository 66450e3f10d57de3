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
    report,
    take_turns,
)
from peers import BENCH, Contestant
from suite.cases import Case
from suite.runner import Runner

ROOT = BENCH.parent
RATE = "100mbit"
PROTOCOL = "protocol=eager:protocol=rendezvous"
SWITCHES = [PROTOCOL, "filter=none:filter=checksum", "flow=none:flow=credit"]
SWITCHES += ["allreduce=ring:allreduce=direct", "transport=shm:transport=tcp"]
CLASSES = ["none", "latency", "bandwidth", "integrity"]
POLICY = "filter = compress when phase == checkpoint\n"
CYCLES = "4"
WARM_UP, AUTO_WARM_UP = "1", "8"  # cycles; auto makes its trials in them


def trial_of(build: Path, name: str, ranks: int, *arguments: str) -> Trial:
    """Builds a program of this folder that uses weft.h. It prints as measure.h does."""
    program = build / "bench" / name
    program.parent.mkdir(exist_ok=True)
    subprocess.run(
        [build / "bin/mpicc", "-O2", peers.PROGRAMS / f"{name}.c", "-o", program], check=True
    )

    def trial(contestant: Contestant) -> Iterable[Sample]:
        for line in contestant.run(ranks, program, *arguments).splitlines():
            case, value, before, after = line.split()
            yield Sample(case, float(value), (float(before), float(after)))

    return trial


def on_testbed(build: Path, hosts: str) -> Contestant:
    testbed = [str(ROOT / "tools/testbed"), RATE, "--"]
    launcher = [*peers.weft(build).launcher, "-bind-to", "core", "-hosts", hosts]
    return Contestant("Weft", [*testbed, *launcher], "mpich")


def fastest(results: Results, case: str, name: str) -> float:
    """Cores that drift apart can double a time, and a median would mix the two states."""
    return min(sample.value for sample in results[case][name])


def print_fastest(title: str, results: Results) -> None:
    """A row for each contestant."""
    print(f"\n{title}\n\n{'':22}", *(f"{case:>11}" for case in results))
    for name in next(iter(results.values())):
        print(f"{name:22}", *(f"{fastest(results, case, name):11.5g}" for case in results))


def switch(options: argparse.Namespace) -> None:
    trials = [
        trial_of(options.build, "steering", 2, "--floor", case) for case in ["trip", *SWITCHES]
    ]
    results = take_turns([peers.weft(options.build)], trials, options.rounds)
    report("A round trip on one host, with a change before it, microseconds", results, ["Weft"])
    print()
    judge(
        "A protocol switch and the round trip, us", like_medians(results[PROTOCOL])[1]["Weft"], 10
    )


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


def latency_trial(build: Path) -> Trial:
    case, runner = Case("p2p.pingpong", "8", ranks=2), Runner(build, seed=1)
    return lambda contestant: runner.run(contestant, [case])[case].batches


def unsteered(options: argparse.Namespace) -> None:
    before = peers.weft(build_before_steering(options.build)).variant("Before steering")
    trial = latency_trial(options.build)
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
        print_fastest(f"Round trips in each class {title}, microseconds", results)


def phases(options: argparse.Namespace) -> None:
    base = on_testbed(options.build, "h0:2,h1")
    protocols, filters = ["eager", "rendezvous", "single-copy"], ["none", "compress"]
    fixed = [
        base.variant(f"{protocol}, {filter_}", WEFT_PROTOCOL=protocol, WEFT_FILTER=filter_)
        for protocol, filter_ in itertools.product(protocols, filters)
    ]
    trial = trial_of(options.build, "phases", 3, WARM_UP, CYCLES)
    longer = trial_of(options.build, "phases", 3, AUTO_WARM_UP, CYCLES)
    path = options.build / "bench/phases.policy"
    path.write_text(POLICY)
    ruled = base.variant("policy", WEFT_POLICY=str(path.resolve()))
    auto = base.variant("auto", WEFT_PROTOCOL="auto", WEFT_FILTER="auto")
    results = take_turns(
        [*fixed, ruled, auto],
        [lambda contestant: (longer if contestant is auto else trial)(contestant)],
        options.rounds,
    )
    print_fastest(f"Phases on the testbed at {RATE}, milliseconds", results)

    def over_best_fixed(contestant: Contestant, *cases: str) -> float:
        def time_of(one: Contestant) -> float:
            return sum(fastest(results, case, one.name) for case in cases)

        return time_of(contestant) / min(map(time_of, fixed))

    print()
    judge("The policy's time over the best fixed choice's", over_best_fixed(ruled, *results), 0.769)
    for phase in results:
        judge(f"auto's time over the best choice's in {phase}", over_best_fixed(auto, phase), 1.1)


def main() -> None:
    options = parse_options(__doc__)
    options.build = options.build.resolve()
    for case in (switch, unsteered, classes, phases):
        if not options.cases or case.__name__ in options.cases:
            case(options)


if __name__ == "__main__":
    main()
