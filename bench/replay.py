"""Replay. Cases: speed, study, unseen; and the names of logs for the studies, which fit 128 hosts.

A study always covers a generated workload too, and prints tables of docs/study.md. `unseen` has
networks and seeds that played no part in choosing the policies' constants.
"""

from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import Any

from model import OPTIONS, verdict, weft

NETWORKS = {
    "torus": "torus:16x8",
    "random": "random:switches=128,degree=4,seed={seed}",
    "dragonfly": "dragonfly:groups=8,routers=4,hosts=4",
    "slimmed tree": "fat-tree:leaves=16,hosts=8,spines=2",
}
UNSEEN_NETWORKS = {
    "torus": "torus:4x4x4,hosts=2",
    "random": "random:switches=64,degree=5,hosts=2,seed={seed}",
    "dragonfly": "dragonfly:groups=9,routers=8,hosts=2",
    "slimmed tree": "fat-tree:leaves=12,hosts=12,spines=4",
}
TURNAROUND, USEFUL = "mean_turnaround", "useful_utilization"

Seeds = list[dict[str, Any]]  # one policy's measures, for each seed
Policies = dict[str, Seeds]
Study = dict[str, dict[str, Policies]]  # by network, by trace


def speed() -> None:
    for fabric, policy in [
        ("fat-tree:leaves=32,hosts=32,spines=16", "slurm-tree"),
        ("fat-tree:leaves=32,hosts=32,spines=16", "default"),
        ("random:switches=1024,degree=6,seed=1", "default"),
        ("random:switches=1024,degree=6,seed=1", "min-aspl"),
        ("random:switches=1024,degree=6,seed=1", "min-diameter"),
    ]:
        run = weft("replay", fabric, "synthetic:jobs=100000", "--policy", policy)
        verdict(
            f"100,000 jobs on {fabric}, {policy}: {run.seconds:.1f} s, {run.mebibytes:.0f} MiB",
            run.seconds < 60 and run.mebibytes < 1024,
        )


def replay(fabric: str, trace: str, seeds: range) -> Policies:
    policies: Policies = {}
    for seed in seeds:
        words = ("--load", 0.8, "--policy", "all", "--seed", seed, "--threads", 1)
        for measures in weft("replay", fabric.format(seed=seed), trace, *words).result["policies"]:
            policies.setdefault(measures["name"], []).append(measures)
    return policies


def average(seeds: Seeds, measure: str) -> float:
    return float(mean(measures[measure] for measures in seeds))


def change(ours: Seeds, base: Seeds, measure: str = TURNAROUND) -> float:
    """Of the mean over the seeds, in per cent."""
    return 100 * (average(ours, measure) / average(base, measure) - 1)


def with_spread(ours: Seeds, base: Seeds, measure: str = TURNAROUND) -> str:
    each = [change([one], [other], measure) for one, other in zip(ours, base, strict=True)]
    return f"{change(ours, base, measure):+.1f}% ({min(each):+.0f}, {max(each):+.0f})"


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |")


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def best_other(policies: Policies) -> str:
    others = [name for name in policies if name != "default"]
    return min(others, key=lambda name: average(policies[name], TURNAROUND))


def every_policy(study: Study, traces: list[str]) -> None:
    heading("Against `slurm-tree`: " + " / ".join(traces), *study)
    for policy in study["torus"][traces[0]]:
        cells = [
            " / ".join(f"{change(runs[policy], runs['slurm-tree']):+.0f}" for runs in one.values())
            for one in study.values()
        ]
        row(f"`{policy}`", *cells)


def table(study: Study, titles: list[str], cells: Callable[[Policies], list[str]]) -> None:
    heading("Network", "Trace", *titles)
    for network, traces in study.items():
        for trace, policies in traces.items():
            row(network, trace, *cells(policies))


def default_cells(policies: Policies) -> list[str]:
    ours, best = policies["default"], best_other(policies)
    return [
        with_spread(ours, policies["slurm-tree"]),
        f"`{best}`",
        with_spread(ours, policies[best]),
    ]


def isolation_cells(policies: Policies) -> list[str]:
    slowed = [
        f"{100 * (average(policies[name], 'sensitive_interference') - 1):z.1f}%"
        for name in ("slurm-tree", "default", "isolate")
    ]
    return [*slowed, with_spread(policies["isolate"], policies["slurm-tree"], USEFUL)]


def judge(cases: list[Policies]) -> None:
    print()
    worst = max(change(case["default"], case[best_other(case)]) for case in cases)
    verdict(f"default against the best other policy, at worst: {worst:+.1f}% (+2)", worst <= 2)
    gain = mean(change(case["default"], case["slurm-tree"]) for case in cases)
    verdict(f"default against slurm-tree, on average: {gain:+.1f}% (-10)", gain <= -10)
    slowed = max(average(case["isolate"], "sensitive_interference") for case in cases)
    verdict(f"isolated jobs against running alone, at worst: {slowed:.3f} (1.01)", slowed <= 1.01)
    lost = min(change(case["isolate"], case["slurm-tree"], USEFUL) for case in cases)
    verdict(f"isolate's useful utilisation, at worst: {lost:+.1f}% (-5)", lost >= -5)


def run_study(networks: dict[str, str], seeds: range, logs: list[str]) -> None:
    traces = {Path(log).name.split("-")[0]: log for log in logs}
    traces["generated"] = "synthetic:jobs=2000"
    study = {
        network: {name: replay(fabric, trace, seeds) for name, trace in traces.items()}
        for network, fabric in networks.items()
    }
    every_policy(study, list(traces))
    table(study, ["Against `slurm-tree`", "Best other policy", "Against that"], default_cells)
    titles = ["Slowed under `slurm-tree`", "`default`", "`isolate`", "Its useful utilisation"]
    table(study, titles, isolation_cells)
    judge([policies for traces in study.values() for policies in traces.values()])


def main() -> None:
    cases = OPTIONS.cases or ["speed", "study"]
    logs = [case for case in cases if case not in ("speed", "study", "unseen")]
    if "speed" in cases:
        speed()
    if "study" in cases or (logs and "unseen" not in cases):
        run_study(NETWORKS, range(1, 6), logs)
    if "unseen" in cases:
        run_study(UNSEEN_NETWORKS, range(11, 16), logs)


if __name__ == "__main__":
    main()
