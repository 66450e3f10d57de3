"""Lets contestants take turns at some cases, and prints Weft's time over the best peer's."""

from __future__ import annotations

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from peers import Contestant, compile_for

# Samples are compared only if their floors are within this factor of each other.
LIKE = 1.5


@dataclass(frozen=True)
class Sample:
    case: str
    value: float
    floors: tuple[float, float] = (0, 0)  # before and after; see measure.h


Trial = Callable[[Contestant], Iterable[Sample]]
Results = dict[str, dict[str, list[Sample]]]  # by case, then by contestant


def parse_options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--build", type=Path, default=Path("build"), help="Weft's build tree")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each contestant")
    parser.add_argument(
        "--abi", choices=["mpich", "standard", "openmpi"], help="the ABI that Weft is called by"
    )
    parser.add_argument("--peers", default="", help="only those whose names contain this")
    parser.add_argument("cases", nargs="*", help="only these, as the suite names them")
    return parser.parse_args()


def line_up(
    options: argparse.Namespace, weft: Contestant, others: list[Contestant]
) -> list[Contestant]:
    """Weft, and then the peers that --peers selects."""
    weft = replace(weft, abi=options.abi or weft.abi)
    return [weft, *(peer for peer in others if options.peers in peer.name)]


def program_trial(build: Path, source: str, ranks: int, *arguments: str, suffix: str = "") -> Trial:
    """Runs a program that prints as measure.h does."""

    def trial(contestant: Contestant) -> Iterable[Sample]:
        output = contestant.run(ranks, compile_for(contestant.abi, source, build), *arguments)
        for name, value, before, after in map(str.split, output.splitlines()):
            yield Sample(name + suffix, float(value), (float(before), float(after)))

    return trial


def take_turns(contestants: list[Contestant], trials: list[Trial], rounds: int) -> Results:
    """The order rotates, so that no contestant always follows the same one."""
    results: Results = defaultdict(lambda: defaultdict(list))
    for turn in range(rounds):
        first = turn % len(contestants)
        for trial in trials:
            for contestant in contestants[first:] + contestants[:first]:
                for sample in trial(contestant):
                    results[sample.case][contestant.name].append(sample)
    return results


def like_medians(samples: dict[str, list[Sample]]) -> tuple[float, dict[str, float]]:
    """Picks the floor at which most contestants were measured, and gives their medians there."""

    def near(floor: float) -> dict[str, list[float]]:
        values = {
            name: [s.value for s in own if floor <= min(s.floors) and max(s.floors) <= floor * LIKE]
            for name, own in samples.items()
        }
        return {name: own for name, own in values.items() if own}

    floors = sorted({min(sample.floors) for own in samples.values() for sample in own})
    floor = max(floors, key=lambda f: (len(near(f)), sum(map(len, near(f).values()))))
    return floor, {name: median(values) for name, values in near(floor).items()}


def ratio_to_best(samples: dict[str, list[Sample]], name: str) -> float | None:
    """None unless all the contestants were measured at like floors."""
    medians = like_medians(samples)[1]
    if len(medians) < max(len(samples), 2):
        return None
    return medians[name] / min(value for other, value in medians.items() if other != name)


def print_table(title: str, rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"\n{title}\n")
    for row in rows[0], ["-" * width for width in widths], *rows[1:]:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")


def report(title: str, results: Results, names: list[str]) -> dict[str, float]:
    """Prints a table, and returns each case's ratio. The first of `names` is Weft."""
    rows = [["Case", "Floor", *names, "Ratio"]]
    ratios = {}
    for case, samples in results.items():
        floor, medians = like_medians(samples)
        if (found := ratio_to_best(samples, names[0])) is not None:
            ratios[case] = found
        cells = [f"{medians[name]:.4g}" if name in medians else "-" for name in names]
        ratio = f"{ratios[case]:.2f}" if case in ratios else "-"
        rows.append([case, f"{floor:.3f}" if floor else "", *cells, ratio])
    print_table(title, rows)
    if len(ratios) < len(results) and len(names) > 1:
        print("\nA dash means that no run had a floor like the others'; use more --rounds.")
    return ratios


def judge(what: str, value: float, target: float) -> None:
    print(f"{what}: {value:.2f} (target {target:g}: {'met' if value <= target else 'MISSED'})")
