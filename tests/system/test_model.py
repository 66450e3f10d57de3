"""`weft simulate` and `weft schedule`."""

import csv
import sys
from pathlib import Path

import pytest
from pytest import approx

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
import oracle  # noqa: E402

TESTBED = "fat-tree:leaves=2,hosts=4,spines=2"
SLOW = ("--bandwidth", "8kbit")  # 1,000 bytes a second


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "traffic").write_bytes(text.encode())
        return tmp_path / "traffic"

    return save


@pytest.mark.parametrize(
    "fabric, routing",
    [
        ("fat-tree:leaves=6,hosts=6,spines=2", oracle.fat_tree(hosts=6, spines=2)),
        ("torus:6x6", oracle.torus(6)),
    ],
)
def test_finish_times_agree_with_simgrid(weft_json, need, tmp_path, fabric, routing):
    need("simgrid_update_xml")
    flows = oracle.random_flows(300, 36, seed=2, last_start=0.003)
    ours = weft_json("simulate", fabric, oracle.write_traffic(tmp_path / "flows.csv", flows))
    _, theirs = oracle.simulate(tmp_path, flows, routing, 12.5e9)
    assert ours["flows"] == approx(theirs, rel=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "src,dst,bytes\n0,2,1000\n1,2,3000\n",
        "\ufeffTraffic, as measured\r\n\r\nBytes;DST;Src\r\n1 000;2;0\r\n;;\r\n3000,0;2;1\r\n",
        '# share=0.3\n"src","dst","bytes","note"\n0,2,"1,000","a, b"\n1.0,2,3e3,\n',
        "src\tdst\tbytes\tmessages\tstart\n0\t2\t1kB\t4\t\n1\t2\t3000\t1\t0\n",
        "# src dst bytes\nh0  h2.example.org 1000\nh1 h2 3000",
        "0,0,1000\n0,0,3000\n0,0,0\n",
        "0 0 1000 \n0 0 3000 \n0 0 0 \n",
        "Traffic from rank to rank in bytes\nsrc,dst,bytes\n0,2,1000\n1,2,3000\n",
        "# bytes from row to column\n0 0 1000\n0 0 3000\n0 0 0\n",
        "# src, dst, bytes\nsrc;dst;bytes\n0;2;1000\n1;2;3000\n",
        "from to size\n0\t2\t1000\n1 \t2 3000\n",
        "src,dst,size,bytes\n0,2,8,1000\n1,2,8,3000\n",
        "\t0\t1\t2\n0\t0\t0\t1000\n1\t0\t0\t3000\n2\t0\t0\t0\n",
        "\t0\t0\t1000\n\t0\t0\t3000\n\t0\t0\t0\n",
        "rank,0,1,2\n0,0,0,1000\n1,0,0,3000\n2,0,0,0\n",
        ",0,1,2\n0,0,0,1000\n1,0,0,3000\n2,0,0,0\n",
    ],
)
def test_spellings_of_one_batch(weft_json, saved, text):
    result = weft_json("simulate", TESTBED, saved(text), *SLOW)
    assert (result["flows"], result["bound_seconds"]) == (approx([2, 4]), approx(4))


def test_starts_latency_and_empty_flows(weft_json, saved):
    traffic = saved("src,dst,bytes,start\n0,4,2000,0\n1,4,1000,1\n3,3,500,7\n2,1,0,0\n")
    result = weft_json("simulate", TESTBED, traffic, *SLOW, "--latency", "10ms")
    assert (result["flows"], result["seconds"]) == (approx([3.04, 3.04, 7, 0.02]), 7)
    assert weft_json("simulate", TESTBED, saved("src,dst,bytes\n"))["seconds"] == 0


def test_ranks_go_where_they_are_put(weft_json, saved):
    def seconds(*options):
        return weft_json("simulate", TESTBED, "shift:1000", *SLOW, *options)["seconds"]

    assert seconds() == approx(2)
    assert seconds("--hosts", "h[0-1],h[4-5],h[2-3],h[6-7]") == approx(1)
    assert seconds("--hosts", saved("h0\nh0\nh0\nh1\nh1\nh1\n")) == approx(3)
    assert seconds("--ranks-per-host", 4, "--ranks", 4) == 0


@pytest.mark.parametrize(
    "pattern, messages",
    [("alltoall:1K", 4032), ("stencil3d:1K", 384), ("stencil2d:1K", 256), ("ring:1K", 64)]
    + [("incast:1K", 63), ("random:degree=6,bytes=1K,seed=1", 384)],
)
def test_patterns(weft_json, pattern, messages):
    result = weft_json("simulate", "torus:4x4x4", pattern)
    assert (len(result["flows"]), result["bytes"]) == (messages, 1024 * messages)


def test_limiting_and_overflowing_links_are_named(weft_json):
    result = weft_json("simulate", TESTBED, "incast:64KiB", "--buffer", "16kB")
    assert [(link["from"], link["to"]) for link in result["bottlenecks"]] == [("leaf0", "h0")]
    assert [link["to"] for link in result["overflows"]] == ["h0", "spine0"]
    assert weft_json("simulate", TESTBED, "ring:1MiB", "--buffer", "16kB")["overflows"] == []


def test_real_matrices_agree_with_their_facts(weft_json, shared_data):
    rows = csv.reader((shared_data / "FACTS.tsv").read_text().splitlines(), delimiter="\t")
    keys = {"ranks": "ranks", "nonzero": "messages", "total": "bytes"}
    facts = [row for row in rows if row[0].startswith("matrix/") and row[1] in keys]
    assert len(facts) == 12
    for name, fact, value in facts:
        assert weft_json("simulate", "fat-tree:k=8", shared_data / name)[keys[fact]] == int(value)


@pytest.mark.parametrize(
    "text, message",
    [
        ("src,dst,bytes\n0,1,-5\n", ":2: the size '-5' is negative"),
        ("src,dst,bytes\n0,1,nan\n", "not a size"),
        ("src,dst,bytes\n0,1,1.000\n", "could be a fraction or thousands"),
        ("src,dst,bytes\n0,1,1,000\n", "4 cells, but the heading has 3"),
        ("src,dst,bytes\n#N/A,1,5\n", ":2: unknown host '#N/A'"),
        ("src,dst,bytes\n0,1\n", "needs src, dst and bytes"),
        ("src,dst,bytes\nh0,h9,1\n", ":2: unknown host 'h9'"),
        ("src,dst,bytes\nh0,1,1\n", "either ranks or hosts"),
        ("src,dst,bytes\n0,-1,1\n", "the rank '-1'"),
        ("src,dst,bytes\n0,8,1\n", "rank 8 has no host"),
        ("src,dst,bytes,start\n0,1,1,-2\n", "not a time"),
        ("src,dst,bytes,start_cycle\n0,1,1,2\n", ":1: give the column 'start_cycle' in s"),
        ("src,dst,bytes,Bytes\n0,1,1,2\n", ":1: the heading has two columns named bytes"),
        ("src,dst,volume\n0,1,1\n", "needs the columns"),
        ("# share=3\nsrc,dst,bytes\n", "from 0 to 1"),
        ("0,1,500\n1,0,500\n", "must be square"),
        ("0,x,1\n1,0,1\n1,1,0\n", ":1: 'x' is not a size"),
        (",7,5\n1,0,1\n1,1,0\n", ":1: '' is not a size"),
        ("", "neither the heading"),
    ],
)
def test_bad_traffic(run, saved, text, message):
    assert message in run("weft", "simulate", TESTBED, saved(text), status=2).stderr


def test_a_million_empty_rows_above_the_heading(weft_json, saved):
    table = "src,dst,bytes\n0,1,1000\n"
    clean = weft_json("simulate", TESTBED, saved(table))
    assert weft_json("simulate", TESTBED, saved("\n" * 1_500_000 + table)) == clean


def test_too_much_traffic_is_refused(run):
    message = run("weft", "simulate", "torus:100x100", "alltoall:1", status=2).stderr
    assert "over the limit" in message
    message = run("weft", "simulate", TESTBED, "alltoall:1", "--ranks", 9999, status=2).stderr
    assert "rank 9998 has no host" in message


@pytest.mark.parametrize("spines, cables", [(1, 4), (2, 2), (2, 4)])
def test_parallel_cables_share_the_load(weft_json, tmp_path, spines, cables):
    hosts, lines = spines * cables, []  # each leaf has as many hosts as uplinks
    for number in range(4 * hosts):
        leaf, spine, port = number % 4, number // 4 % spines, number + 1  # names alternate leaves
        up = f"SW 1 {port} 0x{10 + leaf:x} 4x QDR"
        lines.append(f"{up} - SW 1 {port} 0x{20 + spine:x} ( 'leaf{leaf}' - 'spine{spine}' )")
        lines.append(
            f"CA 1 1 0x{100 + number:x} 4x QDR - SW 1 {100 + port} 0x{10 + leaf:x} "
            f"( 'h{number} hca' - 'leaf{leaf}' )"
        )
    (tmp_path / "fabric").write_text("\n".join(lines))
    result = weft_json("simulate", tmp_path / "fabric", "alltoall:4e9")
    assert result["bound_seconds"] == approx(4 * hosts - 1)  # what each host's own link needs


@pytest.mark.parametrize("method", ["none", "rounds", "paced", "local"])
def test_every_method_meets_the_bound_on_a_full_tree(weft_json, method):
    tree = "fat-tree:leaves=4,hosts=4,spines=4"
    result = weft_json("schedule", tree, "alltoall:1000", "--method", method, *SLOW)
    assert [result["seconds"], result["bound_seconds"]] == approx([15, 15])


def test_pacing_beats_fair_sharing(weft_json, saved):
    # h0's flows are held back at first by the others into h1 and h2, and then share its link.
    traffic = saved("src,dst,bytes\n0,1,2000\n0,2,2000\n3,1,1000\n4,1,1000\n5,2,1000\n6,2,1000\n")
    result = weft_json("schedule", TESTBED, traffic, "--method", "paced", *SLOW)
    assert [result["seconds"], result["unscheduled_seconds"]] == approx([4, 5])


def test_rounds_keep_the_uplinks_of_a_thin_tree_busy(weft_json):
    words = ("schedule", TESTBED, "alltoall:1000", "--method", "rounds", *SLOW)
    assert weft_json(*words)["seconds"] == approx(8)
    assert weft_json(*words, "--headroom", 0.25)["seconds"] == approx(10)


def test_written_rounds_take_the_predicted_time(weft_json, tmp_path):
    plan, skewed = tmp_path / "plan.csv", "alltoall:64KiB,spread=1"
    result = weft_json("schedule", TESTBED, skewed, "--method", "rounds", "--output", plan)
    replayed = weft_json("simulate", TESTBED, plan)
    assert result["pieces"] > 56 and result["seconds"] < 1.15 * result["bound_seconds"]
    assert replayed["seconds"] == approx(result["seconds"])
    assert replayed["bytes"] == weft_json("simulate", TESTBED, skewed)["bytes"]


TRUNKS = "SwitchName=a Nodes=n[0-7]\nSwitchName=b Nodes=n[8-15]\nSwitchName=top Switches=a,b\n"


@pytest.mark.parametrize(
    "settings, seconds, cables",
    [
        ("", 1, 32),
        (",trunks=1", 8, 18),
        (",trunks=4", 2, 24),
        (",oversubscription=4:1", 4, 20),
        (",oversubscription=2,rails=2", 1, 48),
    ],
)
def test_widths_of_trunks(weft_json, saved, settings, seconds, cables):
    fabric = f"{saved(TRUNKS)}{settings}"
    result = weft_json("schedule", fabric, "shift:1000", "--method", "rounds", *SLOW)
    assert [result["seconds"], result["unscheduled_seconds"]] == approx([seconds, seconds])
    assert ("never to block" in str(result.get("assumed"))) == (not settings)
    assert weft_json("fabric", fabric)["cables"] == cables


def test_trunks_by_level(weft_json, saved):
    upper = "SwitchName=c Nodes=m[0-15]\nSwitchName=root Switches=top,c Nodes=login\n"
    path = saved(TRUNKS + upper)
    assert weft_json("fabric", path, "--trunks", "2/5")["switch_links"] == 3 * 2 + 5
    hosts = ("--hosts", "n[0-15],m[0-15]")
    assert weft_json("simulate", path, "shift:1000", *hosts, *SLOW)["seconds"] == approx(1)


def test_the_messages_of_two_hosts_take_the_rails_in_turn(weft_json):
    words = ("torus:1,rails=4,hosts=2", "shift:1000,by=4", "--ranks-per-host", 4, *SLOW)
    assert weft_json("simulate", *words)["seconds"] == approx(1)


def test_hosts_do_not_forward(weft_json, run, saved):
    path = saved("SwitchName=s0 Nodes=n[1-3]\nSwitchName=s1 Nodes=n[3-5]\n")
    assert weft_json("fabric", path)["components"] == 2
    assert weft_json("simulate", path, "ring:1000", "--hosts", "n3,n5", *SLOW)["seconds"] == 1
    assert "no route" in run("weft", "simulate", path, "ring:1", status=2).stderr


def test_kinds_of_routing(weft_json, saved):
    def seconds(fabric, traffic, routing):
        return weft_json("simulate", fabric, traffic, "--routing", routing, *SLOW)["seconds"]

    # A shift suits static routes, and a hash makes collisions.
    tree = "fat-tree:leaves=8,hosts=8,spines=8"
    assert seconds(tree, "shift:1000", "static") == approx(1)
    assert seconds(tree, "shift:1000", "hashed") >= 2
    assert seconds(tree, "shift:1000", "adaptive") == approx(1)
    # In a transpose, all the static routes from a leaf want one spine.
    rows = "".join(f"{i},{i % 8 * 8 + i // 8},1000\n" for i in range(64))
    transpose = saved("src,dst,bytes\n" + rows)
    assert seconds(tree, transpose, "static") == approx(7)
    assert seconds(tree, transpose, "hashed") < 7
    assert seconds(tree, transpose, "adaptive") < 1.2
    # Only detours relieve the one cable between two groups of a dragonfly.
    dragonfly = "dragonfly:groups=9,routers=4,hosts=2"
    assert seconds(dragonfly, "shift:1000,by=8", "static") == approx(8)
    assert seconds(dragonfly, "shift:1000,by=8", "adaptive") < 4


@pytest.mark.parametrize("fabric", ["fat-tree:leaves=66,hosts=16,spines=4", "torus:11x10x10"])
def test_a_large_job_is_mapped_leaf_by_leaf(weft_json, saved, unsanitized, fabric):
    hosts = [f"h{i * 389 % 1056}" for i in range(1056)]
    words = ("--hosts", saved("\n".join(hosts)), "--ranks-per-host", 2)
    result = weft_json("map", fabric, "stencil2d:1MiB", *words)
    assert sorted(result["hosts"]) == sorted(2 * hosts)
    assert result["seconds"] < 0.8 * result["unmapped_seconds"]


def test_map_spares_trunks_of_unknown_width(weft_json, saved):
    alternating = ",".join(f"n{i},n{i + 8}" for i in range(8))
    hosts = weft_json("map", saved(TRUNKS), "ring:1MiB", "--hosts", alternating)["hosts"]
    leaves = [int(host[1:]) // 8 for host in hosts]
    assert sum(leaves[i] != leaves[i - 1] for i in range(16)) == 2
