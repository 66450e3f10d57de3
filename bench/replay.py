"""Replay. Cases: speed, study; and the names of logs for the study, which fit 128 hosts.

The study always covers a generated workload too. It prints the tables of docs/replay.md.
"""

from pathlib import Path
from statistics import mean
from typing import Any

from model import OPTIONS, verdict, weft

SEEDS = range(1, 6)
TORUS, RANDOM = "torus:16x8", "random:switches=128,degree=4,seed={seed}"
TREES = {
    "full": "fat-tree:leaves=16,hosts=8,spines=8",
    "slimmed 4:1": "fat-tree:leaves=16,hosts=8,spines=2",
}
MAPPINGS = ["random-connected", "min-diameter", "min-aspl"]
BY_CLASS = ["group", "few-per-switch", "isolate"]

Seeds = list[dict[str, Any]]  # one policy's measures, for each seed


def speed() -> None:
    for fabric, policy in [
        ("fat-tree:leaves=32,hosts=32,spines=16", "slurm-tree"),
        ("random:switches=1024,degree=6,seed=1", "min-aspl"),
        ("random:switches=1024,degree=6,seed=1", "min-diameter"),
    ]:
        run = weft("replay", fabric, "synthetic:jobs=100000", "--policy", policy)
        verdict(
            f"100,000 jobs on {fabric}, {policy}: {run.seconds:.1f} s, {run.mebibytes:.0f} MiB",
            run.seconds < 60 and run.mebibytes < 1024,
        )


def replay(fabric: str, trace: str, policies: list[str]) -> dict[str, Seeds]:
    words = (trace, "--load", 0.8, "--policy", ",".join(policies))
    runs = [weft("replay", fabric.format(seed=seed), *words, "--seed", seed) for seed in SEEDS]
    return {name: [run.result["policies"][i] for run in runs] for i, name in enumerate(policies)}


def change(ours: Seeds, base: Seeds, measure: str) -> str:
    """The mean change over the seeds, with the least and the greatest."""
    changes = [100 * (a[measure] / b[measure] - 1) for a, b in zip(ours, base, strict=True)]
    return f"{mean(changes):+.1f}% ({min(changes):+.0f}, {max(changes):+.0f})"


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def random_networks(traces: dict[str, str]) -> None:
    torus = [replay(TORUS, trace, ["contiguous", *MAPPINGS]) for trace in traces.values()]
    random = [replay(RANDOM, trace, MAPPINGS) for trace in traces.values()]
    heading("Turnaround, random network against torus", *traces, "Published, at best")
    for policy, published in zip(MAPPINGS, ["-39.3%", "-72.1%", "-72.1%"], strict=True):
        for base in ("contiguous", policy):
            pairs = zip(random, torus, strict=True)
            cells = [change(a[policy], b[base], "mean_turnaround") for a, b in pairs]
            row(f"`{policy}` against `{base}`", *cells, published)
    heading("On the random network, against `random-connected`", *traces, "Published, at best")
    figures = {"makespan": "-48.0%", "mean_turnaround": "-78.1%", "utilization": "1.9 times"}
    for measure, published in figures.items():
        for policy in MAPPINGS[1:]:
            cells = [change(runs[policy], runs[MAPPINGS[0]], measure) for runs in random]
            row(f"`{policy}`, {measure}", *cells, published)


def fat_trees(traces: dict[str, str]) -> None:
    measures = ["sensitive_stretch", "mean_turnaround", "useful_utilization"]
    heading("Tree", "Trace", "Against `slurm-tree`", *measures)
    for tree, fabric in TREES.items():
        for name, trace in traces.items():
            runs = replay(fabric, trace, ["slurm-tree", *BY_CLASS])
            for policy in BY_CLASS:
                cells = [change(runs[policy], runs["slurm-tree"], key) for key in measures]
                row(tree, name, f"`{policy}`", *cells)


def main() -> None:
    logs = [case for case in OPTIONS.cases if case not in ("speed", "study")]
    if not OPTIONS.cases or "speed" in OPTIONS.cases:
        speed()
    if not OPTIONS.cases or "study" in OPTIONS.cases or logs:
        traces = {Path(log).name.split(".")[0]: log for log in logs}
        traces["generated"] = "synthetic:jobs=2000"
        random_networks(traces)
        fat_trees(traces)


if __name__ == "__main__":
    main()
