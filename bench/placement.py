"""Placement. Cases: speed, testbed; and the names of traffic files of 64 ranks, to be mapped."""

import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from statistics import median

from model import OPTIONS, verdict, weft

LARGE = ["fat-tree:leaves=400,hosts=25,spines=16", "torus:100x100"]
LARGE += ["random:switches=10000,degree=6,seed=1"]
SMALL = ["fat-tree:leaves=8,hosts=8,spines=2", "torus:4x4x4", "random:switches=64,degree=4,seed=1"]
POLICIES = ["first-fit", "slurm-tree", "contiguous", "random-connected", "min-aspl", "min-diameter"]
POLICIES += ["min-aspl-connected", "min-diameter-connected", "group", "few-per-switch", "isolate"]
POLICIES += ["default"]
BENCH = Path(__file__).resolve().parent
TESTBED = "fat-tree:leaves=2,hosts=4,spines=2"
PROGRAMS = {"sensitive": ["131072", "20000", "20"], "insensitive": ["4096", "60000", "20"]}
ENDLESS = ["131072", "0", "2000"]
FRAGMENTED, BETWEEN = "h0,h1,h4,h5", "h2,h3,h6,h7"


def speed() -> None:
    for fabric, policy in product(LARGE, POLICIES):
        words = ("place", fabric, "--nodes", 256, "--policy", policy)
        seconds = median(weft(*words).seconds for _ in range(OPTIONS.rounds))
        verdict(f"256 hosts of {fabric}, {policy}: {seconds * 1e3:.0f} ms (50)", seconds < 0.05)


def rank_order(traffic: str) -> None:
    for fabric in SMALL:
        result = weft("map", fabric, traffic).result
        scotch, ours = (
            result[key] / result["unmapped_seconds"] for key in ("scotch_seconds", "seconds")
        )
        text = f"{Path(traffic).name} on {fabric}: Scotch {scotch:.2f}, map {ours:.2f}"
        verdict(f"{text} of the given order's time", ours <= min(scotch, 1))


def start(hosts: str, words: list[str], **variables: str) -> subprocess.Popen[str]:
    command = [str(OPTIONS.build / "bin/mpiexec"), "-n", "4", "-hosts", hosts, *words]
    job = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | variables)
    if not job.stdout or job.stdout.readline() != "ready\n":
        sys.exit(f"{command} did not start")
    return job


def seconds_of(hosts: str, words: list[str], **variables: str) -> float:
    times = (start(hosts, words, **variables).communicate()[0] for _ in range(OPTIONS.rounds))
    return median(map(float, times))


def beside(others: str, hosts: str, words: list[str]) -> float:
    with start(others, [words[0], *ENDLESS]) as neighbour:
        try:
            return seconds_of(hosts, words)
        finally:
            neighbour.terminate()


def on_testbed(folder: Path) -> None:
    program, traffic, jobs = folder / "neighbour", folder / "traffic.csv", folder / "jobs"
    compiler = OPTIONS.build / "bin/mpicc"
    subprocess.run([compiler, "-O2", BENCH / "programs/neighbour.c", "-o", program], check=True)
    jobs.write_text("h[4-7] sensitive\n")
    for kind, arguments in PROGRAMS.items():
        words = [str(program), *arguments]
        alone = seconds_of("h[0-3]", words, WEFT_TRAFFIC=str(traffic))
        found = weft("classify", TESTBED, traffic).result
        verdict(
            f"{kind}: classed {found['class']}, share {found['share']:.2f}", found["class"] == kind
        )
        request = ["--nodes", 4, "--policy", "isolate", "--class", kind, "--jobs", jobs]
        isolated = weft("place", TESTBED, *request).result["hostlist"]
        there = weft("simulate", TESTBED, traffic, "--hosts", isolated).result["seconds"]
        undisturbed = 1 + found["share"] * (there / found["seconds"] - 1)
        for name, hosts, others, predicted in [
            ("fragmented", FRAGMENTED, BETWEEN, found["neighbours"]),
            ("isolated", isolated, "h[4-7]", undisturbed),
        ]:
            measured = beside(others, hosts, words) / alone
            text = f"{kind}, {name}: slowdown {measured:.2f}, predicted {predicted:.2f} (25%)"
            verdict(text, abs(predicted / measured - 1) <= 0.25)


def testbed() -> None:
    if os.environ.get("BENCH_ON_TESTBED"):
        with tempfile.TemporaryDirectory(dir=OPTIONS.build.resolve()) as folder:  # for all hosts
            on_testbed(Path(folder))
        return
    inside = ["env", "BENCH_ON_TESTBED=1", sys.executable, "-B", __file__, "testbed"]
    options = [f"--build={OPTIONS.build.resolve()}", f"--rounds={OPTIONS.rounds}"]
    command = [BENCH.parent / "tools/testbed", "25mbit", "1000000", "--", *inside, *options]
    subprocess.run(list(map(str, command)), check=True)


if __name__ == "__main__":
    for case in OPTIONS.cases or ["speed", "testbed"]:
        if case == "speed":
            speed()
        elif case == "testbed":
            testbed()
        else:
            rank_order(case)
