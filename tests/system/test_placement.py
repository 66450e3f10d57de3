"""`weft place` and `weft map`."""

import random
from collections import Counter

import pytest
from pytest import approx

TREE = "fat-tree:leaves=4,hosts=4,spines=2"
SLOW = ("--bandwidth", "8kbit")  # 1,000 bytes a second


@pytest.fixture
def saved(tmp_path):
    def save(text, name="input"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "fabric, nodes, free, policy, expected",
    [
        (TREE, 3, "h[2-9]", "first-fit", "h[2-4]"),
        (TREE, 2, "h[0-6,8]", "slurm-tree", "h[4-5]"),
        (TREE, 6, "h[0-2,4-9,12]", "slurm-tree", "h[4-9]"),
        (TREE, 6, "h[1-15]", "contiguous", "h[4-9]"),
        ("fat-tree:k=4", 4, "h[2-15]", "contiguous", "h[4-7]"),
        ("mesh:4x4", 4, "h[1-15]", "contiguous", "h[1-2,5-6]"),
        ("torus:4x4", 4, "h[0,3,5,6,12,15]", "contiguous", "h[0,3,12,15]"),
        ("mesh:4x4", 4, "h[0-3,5]", "contiguous", "h[0-3]"),
        (TREE, 6, "h[0,1,4-6,8,12-14]", "min-aspl", "h[4-6,12-14]"),
        ("mesh:9x1", 3, "h[0,1,3,5,8]", "min-diameter", "h[0-1,3]"),
        ("mesh:5x3", 4, "h[0,4,6,9,10,13,14]", "min-aspl-connected", "h[4,9,13-14]"),
    ],
)
def test_choices(weft_json, fabric, nodes, free, policy, expected):
    result = weft_json("place", fabric, "--nodes", nodes, "--free", free, "--policy", policy)
    assert (result["hostlist"], len(result["hosts"])) == (expected, nodes)


def test_distances_are_from_host_to_host(weft_json):
    result = weft_json("place", TREE, "--nodes", 5)
    assert (result["diameter"], result["aspl"]) == (4, approx((6 * 2 + 4 * 4) / 10))


@pytest.mark.parametrize("fabric", ["torus:50x50", "random:switches=2500,degree=4,seed=1"])
@pytest.mark.parametrize("nodes", [64, 300])
def test_large_networks(weft_json, fabric, nodes):
    first, best = (
        weft_json("place", fabric, "--nodes", nodes, "--policy", policy)
        for policy in ("first-fit", "min-aspl")
    )
    assert len(set(best["hosts"])) == nodes and best["aspl"] < first["aspl"]


def test_a_job_too_large_to_search_is_still_compact(weft_json):
    result = weft_json("place", "torus:100x100", "--nodes", 2113, "--policy", "min-aspl")
    assert (len(set(result["hosts"])), result["diameter"]) == (2113, 2 * 32 + 2)


def test_slurm_tree_on_a_large_direct_network(weft_json):
    words = ("--nodes", 39000, "--policy", "slurm-tree", "--free", "h[1-39999]")
    assert weft_json("place", "hypercube:13,hosts=5", *words)["hostlist"] == "h[5-39004]"


def test_a_job_stays_in_one_connected_part(run, weft_json, saved):
    islands = saved("SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-5]\n")
    assert weft_json("place", islands, "--nodes", 3, "--policy", "first-fit")["hosts"][0] == "n3"
    assert "connected part" in run("weft", "place", islands, "--nodes", 4, status=2).stderr
    assert weft_json("classify", islands, "ring:1MiB", "--ranks", 2)["fragmentation"] == 1
    pairs = saved("src,dst,bytes\n0,1,5\n2,3,5\n3,4,5\n", "traffic")
    assert sorted(weft_json("map", islands, pairs)["hosts"][:2]) == ["n1", "n2"]


JOBS = "h[0-1] sensitive\nh4 insensitive\nh5 insensitive\nh8 insensitive\n"


@pytest.mark.parametrize(
    "policy, kind, nodes, expected",
    [
        ("group", "sensitive", 2, "h[6-7]"),
        ("group", "insensitive", 2, "h[2-3]"),
        ("isolate", "sensitive", 2, "h[2-3]"),
        ("isolate", "insensitive", 2, "h[2-3]"),
        ("few-per-switch", "insensitive", 2, "h[12-13]"),
        ("few-per-switch", "insensitive", 9, "h[2-3,9-15]"),
    ],
)
def test_policies_that_use_the_class(weft_json, saved, policy, kind, nodes, expected):
    words = ["--policy", policy, "--class", kind, "--nodes", nodes, "--jobs", saved(JOBS)]
    assert weft_json("place", TREE, *words)["hostlist"] == expected


@pytest.mark.parametrize(
    "text",
    [
        "h[0,1] sensitive # the solver\n",
        '\ufeffHosts,Class\r\n\r\n"h0,h1",Sensitive\r\n,\r\n',
        "Running jobs\nclass;hosts\nSENSITIVE;h[0-1]",
        "h0 h1\tsensitive\n",
        "hosts,class,user\nh[0-1],sensitive,a\n",
        'Job;Class;User;Nodes\n7;sensitive;"Lee; Kim";h0,h1\n',
        "JOBID ST NODES NODELIST CLASS\n7 R 1 h0 sensitive\n8 R 1 h1 sensitive\n",
        "job,hosts,class\n# none,h8,sensitive\n#N/A,h[0-1],sensitive\n",
        "host list class\nh0 h1 sensitive\n",
    ],
)
def test_spellings_of_the_jobs(weft_json, saved, text):
    words = ["--policy", "group", "--class", "sensitive", "--nodes", 1, "--jobs", saved(text)]
    assert weft_json("place", TREE, *words)["hosts"] == ["h4"]


@pytest.mark.parametrize(
    "text",
    [
        "h[1,3] # idle\nh9\n",
        "NODELIST\nh[1,3,9]\n",
        '\ufeffIdle since Monday;\r\n;\r\n"Host";\r\n"h1";\r\n"h3";\r\n"h9";\r\n',
        "nodes\nh1\th3\nnodes\nh9",
        "host,kind\nh1.example.org,node\nh3.example.org,gpu\nh9.example.org,node\n",
        "Free nodes\nh1 h3\nh9\n",
        "h1 slots=4\nh3 slots=4 max_slots=8\nh9\n",
        'Rack,Host,Kind,Notes\n1,h1,node,\n1,h3,node,"new, fast"\n2,h9,node,h10 is broken\n',
        "PARTITION AVAIL NODES STATE NODELIST\nbatch* up 2 idle h[1,3]\ngpu up 1 idle h9\n",
    ],
)
def test_spellings_of_a_file_of_hosts(weft_json, saved, text):
    assert weft_json("place", TREE, "--nodes", 3, "--free", saved(text))["hostlist"] == "h[1,3,9]"


@pytest.mark.parametrize("text, line", [("g1\nh2\n", 1), ("h1\ng2\nhosts\nh3\n", 2)])
def test_an_unknown_host_is_not_taken_for_a_title(run, saved, text, line):
    result = run("weft", "place", TREE, "--nodes", 1, "--free", saved(text), status=2)
    assert f"input:{line}: unknown host 'g" in result.stderr


@pytest.mark.parametrize(
    "text, message",
    [
        ("NODELIST STATE\nh1 idle\nh2 alloc\n", "input:3: this row is 'alloc' and the first is"),
        ("host,slots\nh1,4\n", "input:2: list the hosts in the order of their ranks"),
        ("h1 slots=4\n", "slots=4"),
        ("host,user\nh1,h2,kim\n", "input:2: unknown host 'kim'"),
        ("host,kind\nh1,node\ng2,node\n", "input:3: unknown host 'g2'"),
    ],
)
def test_columns_that_could_matter_are_not_ignored(run, saved, text, message):
    assert message in run("weft", "map", TREE, "ring:1", "--hosts", saved(text), status=2).stderr


@pytest.mark.parametrize(
    "words, jobs, message",
    [
        ("--nodes 5 --free h[1-3],h9", "", "needs 5 hosts; 4 of 16 are free: h[1-3,9]"),
        ("--nodes 10 --policy group --class sensitive", JOBS, "group accepts no set of 10"),
        ("--nodes 10 --policy group --class sensitive", JOBS, "11 of 16 are free: h[2-3,6-7,9-15]"),
        ("--nodes 2 --policy best", "", "first-fit, slurm-tree"),
        ("--nodes 2 --class touchy", "", "'touchy' is not a class"),
        ("--nodes 2 --free h99", "", "h99"),
        ("--nodes 0", "", "--nodes"),
        ("", "", "--nodes"),
        ("--nodes 2", "h0 sensitive\nh1\n", "input:2: expected hosts and a class"),
        ("--nodes 2", "h0 sensitve\n", "input:1: 'sensitve' is not a class"),
        ("--nodes 2", "h0 sensitve\nhosts class\n", "input:1: 'sensitve' is not a class"),
        ("--nodes 2", "hosts,class,user\nh0,touchy,a\n", "input:2: 'touchy' is not a class"),
        ("--nodes 2", "\nn7 sensitive\n", "input:2: "),
    ],
)
def test_refusals(run, saved, words, jobs, message):
    result = run("weft", "place", TREE, *words.split(), "--jobs", saved(jobs), status=2)
    assert message in result.stderr and not result.stdout


def test_map_untangles_a_ring(weft_json, saved, tmp_path):
    order = random.Random(1).sample(range(16), 16)
    rows = "".join(f"{order[i - 1]},{order[i]},1000\n" for i in range(16))
    words = ["fat-tree:leaves=4,hosts=4,spines=1", saved(f"src,dst,bytes\n{rows}"), *SLOW]
    result = weft_json("map", *words, "--hostfile", tmp_path / "hosts")
    assert result["seconds"] == approx(1) and result["unmapped_seconds"] >= 3
    assert (tmp_path / "hosts").read_text().split() == result["hosts"]
    assert weft_json("simulate", *words, "--hosts", tmp_path / "hosts")["seconds"] == approx(1)
    assert weft_json("map", *words) == result


def test_map_keeps_the_ranks_on_each_host(weft_json):
    words = ["--hosts", "h[1,5,9]", "--ranks-per-host", 4]
    result = weft_json("map", TREE, "shift:1MiB,by=3", *words)
    assert Counter(result["hosts"]) == {"h1": 4, "h5": 4, "h9": 4}
    assert result["seconds"] == 0 < result["unmapped_seconds"]


@pytest.mark.parametrize("hosts", ["h3,h3,h3", "h0,h9,h9,h9,h9,h4,h4", "h0,h0,h0,h0,h0,h1"])
def test_map_keeps_uneven_numbers_of_ranks(weft_json, hosts):
    result = weft_json("map", TREE, "random:degree=2,bytes=1MiB", "--hosts", hosts)
    assert Counter(result["hosts"]) == Counter(hosts.split(","))


@pytest.mark.parametrize("ranks, traffic", [(1, "ring:1MiB"), (2, "ring:1MiB"), (3, "ring:0")])
def test_map_leaves_an_order_that_it_cannot_better(weft_json, ranks, traffic):
    result = weft_json("map", TREE, traffic, "--ranks", ranks)
    assert result["hosts"] == [f"h{rank}" for rank in range(ranks)]


@pytest.mark.parametrize("name", ["cg-64.bytes.csv", "netloc-app-64.mat"])
def test_map_of_real_programs(weft_json, shared_data, name):
    result = weft_json("map", "fat-tree:leaves=8,hosts=8,spines=2", shared_data / "matrix" / name)
    assert result["seconds"] <= min(0.7 * result["unmapped_seconds"], result["scotch_seconds"])
