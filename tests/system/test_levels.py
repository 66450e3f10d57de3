"""Levels within a host, on hwloc's synthetic machines: places, rules and nested collectives."""

import json
import os
import shutil
from collections import Counter, defaultdict

import pytest
from test_migration import criu, launch  # noqa: F401

# Each machine, with the processors of a socket, a NUMA node and a cache.
CHIPLETS = ("pack:2 numa:4 l3:2 core:8 pu:1", (64, 16, 8))
CLUSTERS = ("pack:2 l3:1 numa:4 core:32 pu:1", (128, 32, 32))  # a cache spans its NUMA nodes
NO_L3 = ("pack:1 numa:4 l2:2 core:16 pu:1", (128, 32, 16))
THREADS = ("pack:4 numa:1 l3:4 core:16 pu:2", (128, 128, 32))
WIDE = "pack:2 numa:2 l3:2 core:128 pu:1"


@pytest.fixture(scope="module")
def nested(program, root, build):
    return program("nested", "-fPIC", f"-I{root}/src", f"-L{build}/lib", "-lweft")


def simulate(machine):
    """mpiexec takes a machine for the real one unless it is larger."""
    if os.cpu_count() >= 128:
        pytest.skip("this host is as large as the simulated one")
    return {"HWLOC_SYNTHETIC": machine}


def lines_by_word(output):
    lines = defaultdict(list)
    for word, *rest in map(str.split, output.splitlines()):
        lines[word].append(rest)
    return lines


def domains_of(first_processors, sizes):
    """The sets of ranks that share a domain, of any level."""
    members = defaultdict(set)
    for rank, processor in enumerate(first_processors):
        for size in sizes:
            members[size, processor // size].add(rank)
    return [ranks for ranks in members.values() if 1 < len(ranks) < len(first_processors)]


def check_nesting(output, ranks, domains):
    lines = lines_by_word(output)
    assert domains
    sums = {int(text, 16) for (text,) in lines["sum"]}
    for domain in domains:
        assert sum(1 << rank for rank in domain) in sums
    for kind in ("barrier", "bcast", "reduce", "allreduce", "allgather"):
        edges = [(int(writer), int(reader)) for writer, reader in lines[kind]]
        assert len(edges) >= ranks - 1
        readers = Counter(writer for writer, _ in edges)
        assert max(readers.values()) <= 24, kind
        for domain in domains:
            # One rank speaks for a domain and one listens, with a root as the only other.
            writers = {a for a, b in edges if a in domain and b not in domain}
            listeners = {b for a, b in edges if b in domain and a not in domain}
            assert len(writers) <= (2 if kind == "bcast" else 1), kind
            assert len(listeners) <= (2 if kind == "reduce" else 1), kind
    assert int(lines["shared"][0][0]) <= ranks * (2 << 20)


@pytest.mark.parametrize(
    ("shape", "ranks", "options", "stride"),
    [
        (CHIPLETS, 128, [], 1),
        (CLUSTERS, 256, [], 37),
        (NO_L3, 43, ["-bind-to", "core"], 5),
        (THREADS, 48, ["-bind-to", "l3cache"], 16),
    ],
    ids=["chiplets", "clusters-scattered", "uneven", "bound-to-caches"],
)
def test_collectives_nest(run, nested, shape, ranks, options, stride):
    machine, sizes = shape
    words = ["mpiexec", "-n", ranks, "-report-bindings", *options, nested, stride]
    result = run(*words, env=simulate(machine), timeout=300)
    lists = [line.split()[7] for line in result.stderr.splitlines()]
    firsts = [int(text.replace(",", "-").split("-")[0]) for text in lists]
    assert len(firsts) == ranks
    check_nesting(result.stdout, ranks, domains_of(firsts, sizes))


@pytest.mark.parametrize(
    "launcher",
    [
        "mpiexec.hydra -launcher fork -n 24",
        "mpiexec.openmpi --allow-run-as-root --oversubscribe --bind-to none -n 24",
        "srun -Q --mpi=pmi2 --overcommit -w h1 -n 24",
    ],
    ids=["hydra", "pmix", "srun"],
)
def test_places_under_other_launchers(run, need, testbed, nested, launcher):
    """Ranks go round eight caches, and only they can tell where they are."""
    need(launcher.split()[0])
    machine, sizes = CHIPLETS
    script = "r=${PMI_RANK:-$PMIX_RANK}; export WEFT_BINDING=$((r % 8 * 16 + r / 8))"
    script += '; exec weft exec "$0" 1 >/run/lines.$r'
    job = f'{launcher} sh -c "$0" "$1" && cat /run/lines.*'
    bed = [testbed, *(["--slurm"] if "srun" in launcher else []), "--"]
    words = ["env", f"HWLOC_SYNTHETIC={machine}", "sh", "-c", job, script, nested]
    output = run(*bed, *words, timeout=200).stdout
    check_nesting(output, 24, domains_of([rank % 8 * 16 + rank // 8 for rank in range(24)], sizes))


def test_collectives_nest_below_the_hosts(run, nested):
    script = 'WEFT_HOST=h$((PMI_RANK % 2)) exec "$0" 1'
    env = simulate(CHIPLETS[0])
    result = run("mpiexec", "-n", 64, "sh", "-c", script, nested, env=env, timeout=200)
    sums = {int(text, 16) for (text,) in lines_by_word(result.stdout)["sum"]}
    for domain in domains_of(range(0, 128, 2), CHIPLETS[1]):
        for host in (0, 1):
            assert sum(1 << rank for rank in domain if rank % 2 == host) in sums


@pytest.mark.parametrize(("ranks", "options"), [(20, ["-bind-to", "none"]), (8, [])])
def test_few_or_unbound_ranks_do_not_nest(run, nested, ranks, options):
    result = run("mpiexec", "-n", ranks, *options, nested, 1, env=simulate(CHIPLETS[0]))
    edges = lines_by_word(result.stdout)["bcast"]
    assert [writer for writer, _ in edges] == [str(ranks - 3)] * (ranks - 1)


@pytest.mark.parametrize(("ranks", "loads"), [(4, 0), (32, 1)])
def test_at_most_one_rank_reads_the_layout(run, nested, tmp_path, ranks, loads):
    trace = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": tmp_path / "trace"}
    options = [word for item in trace.items() for word in ("-env", *item)]
    run("mpiexec", "-n", ranks, *options, nested, 1, env=simulate(CHIPLETS[0]))
    traces = [path.read_text() for path in tmp_path.iterdir()]
    assert len(traces) == ranks
    assert sum("libhwloc" in text for text in traces) == loads


def test_a_job_runs_without_hwloc(run, build, nested, tmp_path, unsanitized):
    for folder in ("bin", "lib"):
        shutil.copytree(build / folder, tmp_path / folder, symlinks=True)
    (tmp_path / "lib/weft/hwloc.so").unlink()
    mpiexec, env = tmp_path / "bin/mpiexec", {"LD_PRELOAD": tmp_path / "lib/libweft.so"}
    script = 'WEFT_BINDING=$PMI_RANK exec "$0" 1'
    env |= simulate(CHIPLETS[0])
    result = run(mpiexec, "-n", 17, "sh", "-c", script, nested, env=env)
    assert {writer for writer, _ in lines_by_word(result.stdout)["bcast"]} == {"14"}
    result = run(mpiexec, "-n", 2, "-bind-to", "core", "true", env=env, status=None)
    assert result.returncode and "this needs hwloc" in result.stderr


@pytest.mark.parametrize("source", ["HWLOC_SYNTHETIC", "HWLOC_XMLFILE"])
def test_splits_by_hardware(run, need, program, tmp_path, source):
    env = simulate(CHIPLETS[0])
    if source == "HWLOC_XMLFILE":
        need("lstopo-no-graphics")
        run("lstopo-no-graphics", "--input", CHIPLETS[0], tmp_path / "machine.xml")
        env = {source: tmp_path / "machine.xml"}
    lines = run("mpiexec", "-n", 32, program("resources"), env=env).stdout.splitlines()
    assert sorted(lines) == sorted(f"{rank} 16 4 2 0 hwloc://Package" for rank in range(32))


@pytest.mark.parametrize("binding", ["3-", "5-2", "1,,2", "x", "0-99999"])
def test_a_wrong_binding_is_named(run, program, binding):
    result = run(
        "mpiexec", "-n", 1, "env", f"WEFT_BINDING={binding}", program("hello"), status=None
    )
    assert result.returncode and f"WEFT_BINDING: '{binding}' is not a list" in result.stderr


RULES = """
filter = checksum when level == numa
protocol = rendezvous when level <= cache
transport = tcp when level == socket
flow = none when locality == host
bcast = scatter-ring when level == host and domains == 5
"""


def test_rules_and_status_see_the_levels(start, run, cluster, program, eventually, tmp_path):
    (tmp_path / "policy").write_text(RULES)
    bindings = ["0", "1-2", "128", "256", "512", "0-1023"]
    script = f'set -- "$@" {" ".join(bindings)}; eval WEFT_BINDING=\\${{$((PMI_RANK + 2))}}'
    script += '; export WEFT_BINDING; exec "$0" "$1"'
    env = {"HWLOC_SYNTHETIC": WIDE, "WEFT_POLICY": tmp_path / "policy", "WEFT_JOB": "levels"}
    words = ["mpiexec", "-n", len(bindings), "sh", "-c", script, program("steady"), tmp_path]
    job = start(*cluster, *words, env=env)
    assert job.stdout.readline() == "running\n", job.stderr.read()

    def switched():
        status = json.loads(run(*cluster, "weft", "status", "levels", "--json").stdout)
        return any(peer["transport"] == "tcp" for peer in status["ranks"][0]["peers"]) and status

    try:
        status = eventually(switched)
        text = run(*cluster, "weft", "status", "levels").stdout
    finally:
        (tmp_path / "stop").touch()
    assert job.wait() == 0, job.stderr.read()
    places = [[rank.get(key) for key in ("socket", "numa", "cache")] for rank in status["ranks"]]
    assert places == [[0, 0, 0], [0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 4], [None] * 3]
    keys = ("locality", "level", "filter", "transport", "flow")
    peers = sorted(status["ranks"][0]["peers"], key=lambda peer: peer["rank"])
    assert [[peer[key] for key in keys] for peer in peers] == [
        ["host", "cache", "none", "shm", "none"],
        ["host", "numa", "checksum", "shm", "none"],
        ["host", "socket", "none", "tcp", "none"],
        ["host", "host", "none", "shm", "none"],
        ["host", "host", "none", "shm", "none"],
    ]
    assert [peer["protocol"] == "rendezvous" for peer in peers[:3]] == [True, False, False]
    (world,) = (comm for comm in status["communicators"] if comm["name"] == "MPI_COMM_WORLD")
    assert (world["level"], world["domains"], world["bcast"]) == ("host", 5, "scatter-ring")
    assert "domains" in text.lower() and "numa" in text


def test_a_real_binding_gives_a_place(start, run, cluster, program, tmp_path):
    """The machine is synthetic, so that each processor is in a socket of its own."""
    processors = sorted(os.sched_getaffinity(0))[:2]
    if len(processors) < 2:
        pytest.skip("needs two processors")
    ranks = [[":", "taskset", "-c", cpu, program("steady"), tmp_path] for cpu in processors * 2]
    env = {"HWLOC_SYNTHETIC": f"pack:{processors[1] + 1} l3:1 pu:1", "WEFT_JOB": "bound"}
    words = [word for rank in ranks for word in rank][1:]
    job = start(*cluster, "mpiexec", "-bind-to", "none", *words, env=env)
    assert job.stdout.readline() == "running\n", job.stderr.read()
    result = run(*cluster, "weft", "status", "bound", "--json", status=None)
    (tmp_path / "stop").touch()
    assert job.wait() == 0, job.stderr.read()
    ranks = json.loads(result.stdout)["ranks"]
    assert [rank["socket"] for rank in ranks] == processors * 2
    levels = {peer["rank"]: peer["level"] for peer in ranks[0]["peers"]}
    assert levels == {1: "host", 2: "cache", 3: "host"}


def test_levels_follow_a_move(launch, eventually):  # noqa: F811
    script = 'WEFT_BINDING=$((PMI_RANK * 128)) exec "$0" "$@"'
    settings = [f"HWLOC_SYNTHETIC={WIDE}", "WEFT_ALLREDUCE=nested", "WEFT_BCAST=nested"]
    job = launch(["h0", "h1", "h1"], settings=settings, within=["sh", "-c", script])

    def levels():
        status = job.status()
        (world,) = (comm for comm in status["communicators"] if comm["name"] == "MPI_COMM_WORLD")
        peers = {peer["rank"]: peer["level"] for peer in status["ranks"][0]["peers"]}
        return world["level"], peers.get(1)

    assert levels() == ("remote", "remote")
    job.move(0, "h1")
    eventually(lambda: levels() == ("socket", "numa"))
    job.move(2, "h0")
    eventually(lambda: levels() == ("remote", "numa"))
    job.stop()
