"""SimGrid as an exact max-min oracle, with routes worked out here and not by Weft."""

import random
import subprocess
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

Flow = tuple[int, int, int, float]  # source, destination, bytes, start
Routing = Callable[[int, int], list[str]]  # the nodes from one host to another

EXACT = [
    "network/model:CM02",
    "network/crosstraffic:0",
    "network/TCP-gamma:0",
    "network/weight-S:0",
    "maxmin/precision:1e-12",
    "surf/precision:1e-12",
    "contexts/stack-size:64",
]


def fat_tree(hosts: int, spines: int) -> Routing:
    def route(source: int, destination: int) -> list[str]:
        near, far = f"leaf{source // hosts}", f"leaf{destination // hosts}"
        middle = [near] if near == far else [near, f"spine{destination % spines}", far]
        return [f"h{source}", *middle, f"h{destination}"]

    return route


def torus(side: int) -> Routing:
    """A square torus, routed along x and then y."""

    def route(source: int, destination: int) -> list[str]:
        here, there = [source % side, source // side], [destination % side, destination // side]
        nodes = [f"h{source}", f"s{source}"]
        for axis in (0, 1):
            step = 1 if (there[axis] - here[axis]) % side <= side // 2 else -1
            while here[axis] != there[axis]:
                here[axis] = (here[axis] + step) % side
                nodes.append(f"s{here[0] + side * here[1]}")
        return [*nodes, f"h{destination}"]

    return route


def random_flows(count: int, hosts: int, seed: int, last_start: float = 0) -> list[Flow]:
    rng = random.Random(seed)
    pairs = [rng.sample(range(hosts), 2) for _ in range(count)]
    return [(a, b, rng.randint(10**5, 10**7), rng.uniform(0, last_start)) for a, b in pairs]


def write_traffic(path: Path, flows: list[Flow]) -> Path:
    rows = "".join(f"{a},{b},{size},{start!r}\n" for a, b, size, start in flows)
    path.write_text("src,dst,bytes,start\n" + rows)
    return path


def platform(flows: list[Flow], routing: Routing, bytes_per_second: float) -> str:
    routes = {(a, b): [f"{x}-{y}" for x, y in pairwise(routing(a, b))] for a, b, _, _ in flows}
    lines = [
        '<?xml version="1.0"?>',
        '<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">',
        '<platform version="4.1"><zone id="all" routing="Full">',
    ]
    lines += [f'<host id="h{host}" speed="1f"/>' for host in sorted(set().union(*routes))]
    for link in sorted(set().union(*routes.values())):
        lines.append(f'<link id="{link}" bandwidth="{bytes_per_second}Bps" latency="0s"/>')
    for (a, b), links in routes.items():
        hops = "".join(f'<link_ctn id="{link}"/>' for link in links)
        lines.append(f'<route src="h{a}" dst="h{b}" symmetrical="NO">{hops}</route>')
    return "\n".join([*lines, "</zone></platform>\n"])


def simulate(
    folder: Path, flows: list[Flow], routing: Routing, bytes_per_second: float, *settings: str
) -> tuple[float, list[float]]:
    """The processor seconds of SimGrid's run, without loading, and each flow's finish time."""
    program, layout = folder / "simgrid_flows", folder / "platform.xml"
    if not program.exists():
        source = Path(__file__).parent / "programs/simgrid/flows.c"
        subprocess.run(["cc", "-O2", source, "-o", program, "-lsimgrid"], check=True, timeout=120)
    layout.write_text(platform(flows, routing, bytes_per_second))
    options = [f"--cfg={setting}" for setting in (*EXACT, *settings)]
    result = subprocess.run(
        [program, layout, "--log=root.thres:error", *options],
        input="".join(f"h{a} h{b} {size} {start!r}\n" for a, b, size, start in flows),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=3600,
    )
    seconds, *finish = map(float, result.stdout.split())
    return seconds, finish
