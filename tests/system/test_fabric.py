"""`weft fabric`: the generators, the readers, and what they refuse."""

import ast
import csv

import pytest
from pytest import approx

TREE = (
    "SwitchName=s0 Nodes=n[01-04]\nSwitchName=s1 Nodes=n[05-06]\nSwitchName=top Switches=s[0-1]\n"
)
SIZES = ("hosts", "switches", "links", "diameter")


def sizes(result):
    return tuple(result[key] for key in SIZES)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="fabric"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.fixture
def samples(root):
    return root / "tests/fuzz/fabric"


@pytest.mark.parametrize(
    "recipe, expected, oversubscription",
    [
        ("fat-tree:leaves=32,hosts=32,spines=16", (1024, 48, 1536, 4), 2),
        ("fat-tree:k=16", (1024, 320, 3072, 6), 1),
        ("torus:8x8x8", (512, 512, 2048, 14), None),
        ("mesh:16x16,hosts=2", (512, 256, 992, 32), None),
        ("hypercube:8", (256, 256, 1280, 10), None),
        ("dragonfly:groups=9,routers=4,hosts=2", (72, 36, 162, 5), None),
        ("dragonfly:groups=3,routers=4,between=1", (12, 12, 33, 5), None),
        ("dragonfly:groups=3,routers=4", (12, 12, 42, 4), None),
        ("hyperx:3x2,cables=2,hosts=2", (12, 6, 30, 4), None),
        ("random:switches=6,degree=5,seed=3", (6, 6, 21, 3), None),
        ("Torus:1", (1, 1, 1, 0), None),
    ],
)
def test_generators(weft_json, recipe, expected, oversubscription):
    result = weft_json("fabric", recipe)
    assert sizes(result) == expected
    assert (result["oversubscription"], result["faults"]) == (oversubscription, [])


@pytest.mark.parametrize(
    "recipe, switches, degree, diameter",
    [
        # Besta and Hoefler: 2q^2 switches of degree (3q - d) / 2, for q = 4w + d.
        ("slimfly:q=5", 50, 7, 2),  # the graph of Hoffman and Singleton
        ("slimfly:q=19", 722, 29, 2),
        ("slimfly:q=8", 128, 12, 2),
        ("slimfly:q=9", 162, 13, 2),
        ("slimfly:q=27", 1458, 41, 2),
        # Ahn and others: a switch has S - 1 peers in each dimension, and a hop corrects one.
        ("hyperx:12x8", 96, 18, 2),
        ("hyperx:4x4x4", 64, 9, 3),
        # Kim and others: with a = 2h routers in each of ah + 1 groups, the degree is a - 1 + h.
        ("dragonfly:groups=33,routers=8", 264, 11, 3),
        ("dragonfly:groups=9,routers=8", 72, 11, 3),
    ],
)
def test_published_networks(weft_json, recipe, switches, degree, diameter):
    result = weft_json("fabric", recipe)
    assert (result["switches"], result["switch_diameter"]) == (switches, diameter)
    assert (result["most_ports"], result["switch_links"]) == (degree + 1, switches * degree // 2)


def test_a_million_hosts(weft_json, saved, unsanitized):
    leaves = "".join(f"SwitchName=s{i} Nodes=r{i}n[1-1024]\n" for i in range(1024))
    result = weft_json("fabric", saved(leaves + "SwitchName=top Switches=s[0-1023]"))
    assert sizes(result) == (2**20, 1025, 2**20 + 1024, 4)
    assert not result["estimated"]


def test_real_files_agree_with_their_facts(weft_json, shared_data):
    keys = {
        "channel_adapters": "adapters",
        "cables": "links",
        "switch_switch_cables": "switch_links",
        "host_diameter_links": "diameter",
        "host_aspl_links": "aspl",
        "most_pairs_on_one_directed_switch_link": "most_pairs_on_a_link",
        "ordered_pairs_by_links": "pairs_by_links",
        "vertices": "switches",
        "edges": "switch_links",
        "diameter": "switch_diameter",
        "aspl": "switch_aspl",
    }
    unreported = {"rings", "tables", "entries", "max_degree"}
    results, checked = {}, 0
    rows = csv.reader((shared_data / "FACTS.tsv").read_text().splitlines(), delimiter="\t")
    for name, fact, value in rows:
        if name.split("/")[0] not in ("slurm", "ib", "graphgolf") or fact in unreported:
            continue
        path = shared_data / name
        words = [path.with_suffix(".ibnetdiscover"), "--routes"] if path.suffix == ".lfts" else []
        results[name] = results.get(name) or weft_json("fabric", *words, path)
        faults = results[name]["faults"]
        results[name]["hosts_on_several_switches"] = sum("more than one" in f for f in faults)
        expected = ast.literal_eval(value.split("= ")[-1])
        if isinstance(expected, dict):
            expected = {str(length): pairs for length, pairs in expected.items()}
        assert results[name][keys.get(fact, fact)] == approx(expected, abs=1e-6), (name, fact)
        checked += 1
    assert checked > 70


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TREE.replace("\n", "\r\n\r\n"),
        TREE.lower().replace("=", " = "),
        TREE.replace(" ", "\u00a0"),
        TREE.replace("n[01-04]", "n01, n02,\\\n  n0[3-4] \\\n LinkSpeed=9 # Nodes=x"),
        TREE.replace("n[01-04]", '"r[1-2]n[8,10]"'),
        "SwitchName=s0 Level=0 LinkSpeed=1 Nodes=n[01-04]\n"
        "SwitchName=s1 Level=0 LinkSpeed=1 Nodes=n[05-06] Switches=(null)\n"
        "SwitchName=top Level=1 LinkSpeed=1 Nodes=n[01-06] Switches=s[0-1]\n",
        "-   topology: a\n    block:\n        blocks:\n"
        "        -   {block: a, nodes: 'n[1-4]'}\n        -   {block: b, nodes: 'n[5-6]'}\n",
        '[\n  {\n    "topology": "a",\n    "block": {"blocks": [\n'
        '{"block": "a", "nodes": "n[1-4]"}, {"block": "b", "nodes": "n[5-6]"}]}\n  }\n]\n',
        "BlockName=a BlockIndex=0 Nodes=n[1-4] BlockSize=4\nBlockName=b Nodes=n[5-6]\n"
        "AggregatedBlock=a,b BlockIndex=2 Nodes=n[1-6] BlockSize=8\n",
    ],
)
def test_spellings_of_one_tree(weft_json, saved, text):
    result = weft_json("fabric", saved(text))
    assert (sizes(result), result["aspl"]) == ((6, 3, 8, 4), approx(46 / 15))


@pytest.mark.parametrize(
    "name, expected",
    [
        ("topology.yaml", (5, 3, 7, 4)),
        ("block.conf", (6, 6, 11, 6)),
        ("ring.conf", (5, 5, 10, 4)),
        ("small.edges", (4, 4, 8, 4)),
        ("small.edges,hosts=3", (12, 4, 16, 4)),
        ("records.ibnetdiscover", (2, 1, 4, 2)),
    ],
)
def test_formats(weft_json, samples, name, expected):
    assert sizes(weft_json("fabric", samples / name)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Source,Target\n0,1\n1,2\n",
        "node1,node2\n0,1\n1,2\n",
        "My network\n0 1\n1 2\n",
        "a b\n0 a\n",
        "0; 1\n1; 2\n",
        "0 1 {}\n1 0 {}\n1\t2",
        "0,0 0,1\n0,1 1,1",
        "0 1 100 Gbit\n1\t2\t12.5 GB/s",
    ],
)
def test_spellings_of_one_edge_list(weft_json, saved, text):
    assert sizes(weft_json("fabric", saved(text))) == (3, 3, 5, 4)


def test_a_speed_may_have_a_blank_before_its_unit(weft_json, saved):
    result = weft_json("simulate", saved("0,1,8 kbit\n"), "ring:1000")
    assert result["flows"] == approx([1, 1])


def test_faults_are_named(weft_json, saved, samples):
    def faults(path):
        return "\n".join(weft_json("fabric", path)["faults"])

    assert "no path joins n01 to n05" in faults(saved(TREE.rsplit("SwitchName", 1)[0]))
    assert "n04 is under more than one switch" in faults(samples / "tree.conf")
    assert "beta HCA-1 runs at 25 Gbit/s, not 100" in faults(samples / "records.ibnetdiscover")
    cut = (samples / "records.ibnetdiscover").read_text().split("\n\n")[0]
    assert "cut short" in faults(saved(cut))


def test_flows_follow_the_forwarding_tables(weft_json, run, saved, samples):
    ports, tables = (samples / "ports-and-tables.txt").read_text().split("\f")
    traffic = saved("src,dst,bytes\nalpha,beta,1e9\nbeta,alpha,1e9\n", "traffic")
    words = ("simulate", saved(ports), traffic, "--routes")
    assert weft_json(*words, saved(tables, "tables"))["flows"] == approx([4, 0.25])
    for entry, cause in (("", "no entry for it at right"), ("0x0004 007", "cycle")):
        broken = saved(tables.replace("0x0004 001", entry), "tables")
        message = run("weft", *words, broken, status=2).stderr
        assert "from alpha to beta" in message and cause in message


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "describes no network"),
        ("SwitchName=s Nodes=n[0-99999999999]", ":1: 'n[0-99999999999]' takes the list over the"),
        ("SwitchName=s Nodes=a[1-9999]b[1-9999]", "over the limit"),
        ("\nSwitchName=s Nodes=n[4-1]", ":2: 'n[4-1]' has a bad range"),
        ("SwitchName=s Nodes=n[1-4", "bad range"),
        ("SwitchName=s Nodes=$(x)", "a name may have only"),
        ("SwitchName=s Node=n1", "unknown key 'Node'"),
        (TREE + "SwitchName=s0 Nodes=x", ":4: s0 is already defined, on line 1"),
        (TREE.replace("s[0-1]", "s[0-2]"), ":3: the switch s2 is not defined"),
        (TREE.replace("s[0-1]", "s0,top"), ":3: top lists top, which makes a cycle"),
        ("SwitchName=a Switches=b\nSwitchName=b Switches=c\nSwitchName=c Switches=a", "cycle"),
        ("SwitchName=a Switches=b\nSwitchName=b Switches=a", "cycle"),
        ("- topology: a\n  flat: true", "a flat one names neither"),
        ("- topology: a\n  tree: [", "bad YAML"),
        ("---\n" + "[" * 1000, "nested more than"),
        ("0 1\n1 1\n", ":2: 1 is joined to itself"),
        ("0 1 5\n", "is not a speed"),
        ("0 1\n2\n", ":2: expected two switches"),
        ("0\0 \x001\0", "UTF-8"),
    ],
)
def test_bad_files(run, saved, text, message):
    assert message in run("weft", "fabric", saved(text), status=2).stderr


@pytest.mark.parametrize(
    "recipe, message",
    [
        ("torus:0x4", "sides of 1 or more"),
        ("torus:99999x99999x99999", "over the limit"),
        ("fat-tree:k=5", "even"),
        ("fat-tree:leaves=2,spines=1", "give hosts="),
        ("mesh:4x4,host=2", "'host=2' is unknown"),
        ("random:switches=5,degree=3", "must be even"),
        ("slimfly:q=6", "a prime or a power of one"),
        ("dragonfly:groups=9,routers=2,global=3", "from 4 to"),
        ("torus:4,routing=clever", "static, hashed or adaptive"),
        ("torus:4,trunks=2", "are for Slurm's topologies"),
        ("torus:4,rails=0", "rails must be"),
        ("taurus:4x4", "nor is it a generator"),
    ],
)
def test_bad_recipes(run, recipe, message):
    assert message in run("weft", "fabric", recipe, status=2).stderr


def test_exports(weft_json, run, need, samples, tmp_path):
    conf, dot = tmp_path / "topology.conf", tmp_path / "fabric.dot"
    original = weft_json("fabric", "fat-tree:k=4", "--slurm-conf", conf)
    assert "SwitchName=leaf7 Nodes=h[14-15]\n" in conf.read_text()
    assert sizes(weft_json("fabric", conf)) == sizes(original)
    weft_json("fabric", "torus:3x3", "--slurm-conf", conf)
    assert sizes(weft_json("fabric", conf)) == (9, 10, 18, 4)
    weft_json("fabric", samples / "records.ibnetdiscover", "--slurm-conf", conf, "--dot", dot)
    assert conf.read_text() == "SwitchName=leaf__A_ Nodes=alpha,beta\n"
    need("dot")
    assert ">leaf &quot;A&quot;<" in run("dot", "-Tsvg", dot).stdout
