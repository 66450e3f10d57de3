"""Prints the results of the suite of calls, as tables that docs/performance.md can take."""

from __future__ import annotations

from statistics import geometric_mean, median

from compare import print_table

from suite.cases import Case
from suite.results import Results, is_weft

BEHIND = 1.1  # a ratio above this is more than noise
TITLES = {
    "p2p": "Point-to-point",
    "coll": "Collectives",
    "rma": "One-sided",
    "type": "Datatypes",
    "op": "Local reductions",
    "object": "Making and freeing",
    "threads": "Threads",
    "fortran": "Fortran",
    "python": "mpi4py",
}


def groups(cases: list[Case]) -> dict[str, list[Case]]:
    """All the cases, then each family at two ranks, then each larger number of ranks."""
    found = {"All cases": cases}
    for case in cases:
        title = TITLES[case.family] if case.ranks == 2 else f"{case.ranks} ranks"
        found.setdefault(title, []).append(case)
    return found


def ratios(results: Results, cases: list[Case], name: str) -> list[float]:
    found = (results.against_best(case.name, name) for case in cases)
    return [like.ratio for like in found if like]


def print_summary(results: Results, cases: list[Case], name: str) -> None:
    rows = [["Family", "Cases", "Median", "Geometric mean", "Worst", f"Above {BEHIND}"]]
    for title, members in groups(cases).items():
        if found := ratios(results, members, name):
            figures = map("{:.2f}".format, [median(found), geometric_mean(found), max(found)])
            rows.append([title, str(len(found)), *figures, str(sum(r > BEHIND for r in found))])
    print_table(f"{name}: time over the best peer's", rows)
    if missing := len(cases) - len(ratios(results, cases, name)):
        print(f"\n{missing} cases have no ratio, for want of a peer's time at a like distance.")


def print_cases(results: Results, cases: list[Case], worst: int | None) -> None:
    wefts, rows = results.wefts(), []
    for case in cases:
        found = [results.against_best(case.name, name) for name in wefts]
        row = [case.name]
        for name, like in zip(wefts, found, strict=True):
            times = [batch.value for batch in results.times(case.name).get(name, [])]
            alone = f"{median(times):.4g}" if times else "failed"
            row += [f"{like.own:.4g}", f"{like.ratio:.2f}"] if like else [alone, "-"]
        best = next(filter(None, found), None)
        row += [f"{best.other:.4g}", best.peer, f"{best.distance:.2f}"] if best else ["-"] * 3
        rows.append((max((like.ratio for like in found if like), default=0), row))
    if worst is not None:
        rows = sorted(rows, reverse=True)[:worst]
    heading = ["Case", *(word for name in wefts for word in (name, "Ratio"))]
    heading += ["Best peer", "Which", "Distance"]
    print_table("Microseconds a step", [heading, *(row for _, row in rows)])


def print_failures(results: Results, cases: list[Case]) -> bool:
    """Returns whether Weft had any."""
    failed: dict[str, list[tuple[str, str]]] = {}
    for case in cases:
        for name, outcome in results.outcomes[case.name].items():
            if outcome.failure:
                failed.setdefault(name, []).append((case.name, outcome.failure))
    for name, failures in failed.items():
        print(f"\n{name} failed in {len(failures)}:")
        for cause in sorted({why.partition(":")[0] for _, why in failures}):
            alike = [failure for failure in failures if failure[1].startswith(cause)]
            shown = alike if is_weft(name) else alike[:3]
            print(f"  {len(alike)} {alike[0][1]}:", *(case_name for case_name, _ in shown))
    return any(map(is_weft, failed))
