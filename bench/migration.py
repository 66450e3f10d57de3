"""What moving a rank costs, and how fast it is afterwards. Cases: after, idle, pause, held."""

from __future__ import annotations

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from statistics import median

import peers
from compare import Sample, judge, parse_options, report, take_turns
from peers import BENCH, Contestant

MEBIBYTES = 256


def program(build: Path, name: str = "moved") -> Path:
    path = build / "bench" / name
    path.parent.mkdir(exist_ok=True)
    flags = ["-O2", "-D_GNU_SOURCE"]
    subprocess.run(
        [build / "bin/mpicc", *flags, peers.PROGRAMS / f"{name}.c", "-o", path], check=True
    )
    return path


def layout(build: Path, name: str, hosts: str, to: str = "", **settings: str) -> Contestant:
    """Two ranks that start on `hosts`. The second then moves to `to`, if that is given."""
    flags = ["-hosts", hosts, "-bind-to", "none"]
    return peers.weft(build).variant(name, *flags, **{"WEFT_MIGRATE": "1", "TO": to, **settings})


def compare(options: argparse.Namespace, title: str, contestants: list[Contestant]) -> float:
    """Gives the worst ratio of the first contestant to the best of the others."""
    path = program(options.build)

    def trial(contestant: Contestant) -> Iterable[Sample]:
        output = contestant.run(2, path, *contestant.environment["TO"].split())
        for name, value, before, after in map(str.split, output.splitlines()):
            yield Sample(name, float(value), (float(before), float(after)))

    results = take_turns(contestants, [trial], options.rounds)
    ratios = report(f"{title}, microseconds", results, [each.name for each in contestants])
    return max(ratios.values(), default=float("nan"))


def after(options: argparse.Namespace) -> None:
    build = options.build
    together = [
        layout(build, "Moved", "h0,h1", "h0"),
        layout(build, "Started so", "h0,h0"),
        layout(build, "Moved, not adapted", "h0,h1", "h0", WEFT_TRANSPORT="tcp"),
    ]
    judge("Worst ratio", compare(options, "Two ranks that come together", together), 1.1)
    apart = [layout(build, "Moved", "h0,h0", "h1"), layout(build, "Started so", "h0,h1")]
    judge("Worst ratio", compare(options, "Two ranks that part", apart), 1.1)


def idle(options: argparse.Namespace) -> None:
    for title, hosts in (("one host", "h0,h0"), ("two hosts", "h0,h1")):
        both = [
            layout(options.build, f"WEFT_MIGRATE={value}", hosts, WEFT_MIGRATE=value)
            for value in "10"
        ]
        judge("Worst ratio", compare(options, f"Nothing moves, on {title}", both), 1.03)


def copy_seconds(size: int) -> float:
    """From one file to another through a TCP connection, with nothing else done."""
    with (
        tempfile.TemporaryFile() as source,
        tempfile.TemporaryFile(buffering=0) as copy,
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as sender,
        server.accept()[0] as receiver,
    ):
        source.write(bytes(size))
        source.flush()
        start, piece = time.perf_counter(), memoryview(bytearray(1 << 18))
        threading.Thread(target=sender.sendfile, args=(source, 0)).start()
        while size:
            size -= copy.write(piece[: receiver.recv_into(piece)])
        return time.perf_counter() - start


def pause(options: argparse.Namespace) -> None:
    weft = options.build.resolve() / "bin"
    command = [weft / "mpiexec", "-n", "2", program(options.build), "h1", str(MEBIBYTES)]
    moves = []
    for _ in range(options.rounds):
        settings = os.environ | {"WEFT_MIGRATE": "1"}
        with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE) as job:
            assert job.stdout and job.stdout.readline()
            words = [weft / "weft", "migrate", "moved", "--rank", "1", "--to", "h1", "--json"]
            move = json.loads(subprocess.check_output(words))["moves"][0]
        moves.append(move | {"copy_seconds": copy_seconds(move["image_bytes"])})
    print(f"\nMoving a rank of {MEBIBYTES} MiB, seconds\n")
    parts = ["dump_seconds", "copy_seconds", "restore_seconds"]
    for key in [*parts, "pause_seconds"]:
        print(f"{key.removesuffix('_seconds'):8}{median(move[key] for move in moves):7.3f}")
    ratio = median(move["pause_seconds"] / sum(move[key] for key in parts) for move in moves)
    judge("Pause over dump, copy and restore", ratio, 1.5)


def held(options: argparse.Namespace) -> None:
    """Rank 7 of eight moves from h0 to h1, and never talks to ranks 0 and 1."""
    weft, path = options.build.resolve() / "bin", program(options.build, "held")
    move = [weft / "weft", "migrate", "held", "--rank", "7", "--to", "h1", "--json"]
    settings = os.environ | {"WEFT_MIGRATE": "1", "WEFT_WAIT": "sleep"}
    print("\nThe longest time between two exchanges of a pair, milliseconds\n")
    print(f"{'The pair is':24}{'median':>8}{'worst':>8}{'pause':>8}")
    worst = 0.0
    for title, hosts in [
        ("on the old host", "h0:8"),
        ("on the new host", "h1:2,h0:6"),
        ("on both", "h1:1,h0:7"),
    ]:
        command = [weft / "mpiexec", "-n", "8", "-hosts", hosts, "-bind-to", "none", path]
        holds, pauses = [], []
        for _ in range(options.rounds):
            with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE) as job:
                assert job.stdout and job.stdout.readline()
                pauses.append(1000 * json.loads(subprocess.check_output(move))["pause_seconds"])
                holds.append(1000 * float(job.stdout.readline()))
        print(f"{title:24}{median(holds):8.1f}{max(holds):8.1f}{median(pauses):8.0f}")
        worst = max(worst, *holds)
    judge("Longest hold, milliseconds", worst, 50)


def main() -> None:
    options = parse_options(__doc__)
    if os.environ.get("WEFT_RSH") != "/run/rsh":
        testbed = str(BENCH.parent / "tools/testbed")
        os.execv(testbed, [testbed, "--", sys.executable, "-B", *sys.argv])
    for case in (after, idle, pause, held):
        if not options.cases or case.__name__ in options.cases:
            case(options)


if __name__ == "__main__":
    main()
