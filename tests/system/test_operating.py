"""`weft compare`, `outage`, `contention` and `classify`, against small cases worked out here."""

import itertools
import random
from collections import Counter

import pytest
from pytest import approx

TREE = "fat-tree:leaves=4,hosts=4,spines=2"
THIN = "fat-tree:leaves=2,hosts=4,spines=1"
TWIN = "fat-tree:leaves=2,hosts=4,spines=2"
SLOW = ("--bandwidth", "8kbit")  # 1,000 bytes a second
MESSAGE_SECONDS = 2**20 / 12.5e9


@pytest.fixture
def saved(tmp_path):
    def save(text, name="input"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def swf(jobs):
    """Each job is a time of submission, a run time and a number of hosts."""
    return "".join(
        f"{number} {submit} -1 {run} {hosts} -1 -1 {hosts} {run} -1 1 1 1 1 1 1 -1 -1\n"
        for number, (submit, run, hosts) in enumerate(jobs, 1)
    )


def test_networks_compared_by_hand(weft_json, saved):
    # 16 messages cross each way, where an adapter sends 7; half of the time is spent on them.
    full = "fat-tree:leaves=2,hosts=4,spines=4"
    words = ["--sensitive", 1, "--pattern", "alltoall", "--share", 0.5, "--latency", 0]
    words += ["--prices", "switch=1000,port=10, Cable=5,host_cable=2,adapter=100"]
    result = weft_json(
        "compare", THIN, TWIN, full, f"{THIN},rails=1", saved(swf([(0, 700, 8)])), *words
    )
    rows = result["networks"][:3]
    assert [row["mean_turnaround"] for row in rows] == approx([1150, 750, 700], rel=0.01)
    counts = [(row["switches"], row["ports"], row["most_ports"], row["cables"]) for row in rows]
    assert counts == [(3, 12, 5, 10), (4, 16, 6, 12), (6, 24, 8, 16)]
    assert [row["price"] for row in rows] == [3946, 4996, 7096]
    assert rows[2]["turnaround_change"] == approx(700 / 1150 - 1, abs=0.01)
    assert rows[2]["price_change"] == approx(7096 / 3946 - 1)
    assert (result["quickest"], result["cheapest"]) == (full, THIN)
    assert not any(row["beaten_by"] for row in result["networks"])


def test_a_change_has_its_spread_over_seeds(weft_json):
    words = [TWIN, THIN, "synthetic:jobs=200,largest=8", "--policy", "first-fit"]
    alone = [weft_json("compare", *words, "--seed", seed)["networks"][1] for seed in (1, 2, 3)]
    row = weft_json("compare", *words, "--seeds", 3)["networks"][1]
    changes = [one["turnaround_change"] for one in alone]
    assert (row["least_change"], row["greatest_change"]) == approx((min(changes), max(changes)))
    assert row["mean_turnaround"] == approx(sum(one["mean_turnaround"] for one in alone) / 3)


def test_a_dearer_network_that_is_no_quicker_is_beaten(weft_json, saved):
    result = weft_json("compare", TWIN, THIN, saved(swf([(0, 100, 1)])))
    assert [row["beaten_by"] for row in result["networks"]] == [THIN, None]
    assert result["quickest"] == THIN and result["networks"][0]["price"] is None


@pytest.mark.parametrize("prices", ["switch=9,000", "swich=1", "port=-1", "port=1,port=2", ""])
def test_bad_prices_are_refused(run, prices):
    words = ["compare", THIN, "synthetic:jobs=5", "--prices", prices]
    assert "--prices" in run("weft", *words, status=2).stderr


def test_losses_in_a_tree_by_hand(weft_json, run):
    # Each of a leaf's two cables carries 8 messages each way.
    cable = weft_json("outage", TWIN, "--cable", "spine1,leaf0")
    assert cable["usual_seconds"] == approx(8 * MESSAGE_SECONDS)
    assert (cable["slowdown"], cable["rerouted_share"]) == approx((2, 16 / 56))
    leaf = weft_json("outage", TREE, "--switch", "leaf2")
    assert (leaf["cut_off"], leaf["dropped_share"]) == ("h[8-11]", approx(1 - 12 * 11 / (16 * 15)))
    assert weft_json("outage", TREE, "--cable", "h5,leaf1")["cut_off"] == "h5"
    assert (
        weft_json("outage", TWIN, "ring:1MiB", "--ranks", 4, "--switch", "spine0")["slowdown"] == 1
    )
    for words in ("--cable", "leaf0,leaf1"), ("--cable", "leaf0"), ("--switch", "h0"):
        refusal = run("weft", "outage", TWIN, *words, status=2)
        assert words[0] in refusal.stderr and not refusal.stdout


def test_a_second_rail_or_cable_keeps_hosts_joined(weft_json, saved):
    conf = saved(
        "SwitchName=a Nodes=n[1-4]\nSwitchName=b Nodes=n[5-8]\nSwitchName=t Switches=a,b\n"
    )
    assert weft_json("outage", conf, "--trunks", 1, "--cable", "a,t")["hosts_cut_off"] == 4
    doubled = weft_json("outage", conf, "--trunks", 2, "--cable", "a,t")
    assert (doubled["hosts_cut_off"], doubled["slowdown"]) == (0, approx(2))
    railed = weft_json("outage", TWIN, "--rails", 2, "--cable", "h0,leaf0")
    assert (railed["hosts_cut_off"], railed["dropped_share"]) == (0, 0)


def paths_from(edges, source):
    paths, queue = {source: [source]}, [source]
    for at in queue:
        for edge in edges:
            if at in edge and (to := edge[0] + edge[1] - at) not in paths:
                paths[to] = [*paths[at], to]
                queue.append(to)
    return paths


def cost_by_search(edges, switches):
    """The hosts in the largest piece, and the most messages that one link has for them."""
    piece = max((paths_from(edges, switch) for switch in switches), key=len)
    loads = Counter(
        link
        for source in piece
        for path in paths_from(edges, source).values()
        for link in itertools.pairwise(path)
    )
    return len(piece), max(len(piece) - 1, *loads.values())


@pytest.mark.parametrize("seed", range(6))
def test_every_loss_against_a_search(weft_json, saved, seed):
    # Trees on a ring of odd length have one shortest path for each pair, whatever is lost.
    draw, size = random.Random(seed), 15
    ring = draw.choice([3, 5, 7])
    edges = [(i, (i + 1) % ring) for i in range(ring)]
    edges += [(draw.randrange(i), i) for i in range(ring, size)]
    result = weft_json("outage", saved("".join(f"s{a} s{b}\n" for a, b in edges)), "--top", 99)
    assert result["complete"] and len(result["cables"]) == len(result["leaves"]) == size
    for row in result["cables"] + result["leaves"]:
        ends = {int(name[1:]) for name in row["lost"].split(",")}
        left = [edge for edge in edges if not ends <= set(edge)]
        switches = [switch for switch in range(size) if {switch} != ends]
        joined, messages = cost_by_search(left, switches)
        assert row["hosts_cut_off"] == size - joined
        if joined > size / 2:  # else two pieces may be equally large
            assert row["seconds"] == approx(messages * MESSAGE_SECONDS)
    costs = [(row["hosts_cut_off"], round(row["seconds"], 9)) for row in result["cables"]]
    assert costs == sorted(costs, reverse=True)


def test_the_worst_of_a_large_network_is_found_without_examining_all(weft_json, saved):
    side = 40
    edges = [(i, (i + step) % side**2) for i in range(side**2) for step in (1, side)]
    tail = "s700 far\nfar farther\nfar farthest\nfarther farthest\n"
    net = saved("".join(f"s{a} s{b}\n" for a, b in edges) + tail)
    result = weft_json("outage", net, "ring:1MiB", "--top", 1)
    assert not result["complete"] and result["examined"]["cables"] < result["parts"]["cables"]
    assert set(result["cables"][0]["lost"].split(",")) == {"s700", "far"}
    assert (result["leaves"][0]["lost"], result["leaves"][0]["hosts_cut_off"]) == ("s700", 4)


SQUEUE = """JOBID PARTITION NAME USER ST TIME NODES NODELIST(REASON)
   11       all    a  ann  R 0:01     4 h[0-1,4-5]
   12       all    b  bob  R 0:01     4 h[2-3,6-7]
   13       all    c  bob PD 0:00     4 (Resources)
"""


def test_contention_by_hand(weft_json, saved):
    # Each job sends 4 messages over the cable for 3 from an adapter.
    result = weft_json("contention", THIN, "--jobs", saved(SQUEUE), "--share", 0.3)
    load, alone = 4 / 3, 1 + 0.3 * (4 / 3 - 1)
    together = 1 + 0.3 * (load * (1 + 0.3 * load / alone) - 1)
    assert (result["running"], result["slowed"], result["contended_links"]) == (2, 2, 4)
    for row, other in zip(result["jobs"], ["12", "11"], strict=True):
        assert (row["slowdown"], row["stretch_alone"]) == approx((together / alone, alone))
        assert row["slowed_by"] == [other]
    assert {(link["from"], link["to"]) for link in result["links"]} == {
        ends for leaf in ("leaf0", "leaf1") for ends in ((leaf, "spine0"), ("spine0", leaf))
    }
    assert all(link["jobs"] == ["11", "12"] for link in result["links"])


def test_only_jobs_on_the_same_links_are_blamed(weft_json, saved):
    jobs = (
        "h[0,4] sensitive\nh[1,8] insensitive\nh[2,9] sensitive\nh[5-7] sensitive\nh12 sensitive\n"
    )
    result = weft_json("contention", "fat-tree:leaves=4,hosts=4,spines=1", "--jobs", saved(jobs))
    slowdowns = {row["job"]: row["slowdown"] for row in result["jobs"]}
    assert slowdowns == approx({"1": 1.099, "2": 1.018, "3": 1.099, "4": 1})
    first = [(row["slowed_by"], row["slowdown"]) for row in result["pairs"] if row["job"] == "1"]
    assert first == [("3", approx(1.09)), ("2", approx(1.009))]


def test_slowdowns_of_traffic_by_hand(weft_json, saved):
    # Four flows cross one cable, and take twice as long if it has half the speed.
    rows = "".join(f"{rank},{rank + 4},1000\n" for rank in range(4))
    result = weft_json("classify", THIN, saved(f"src,dst,bytes\n# share=0.4\n{rows}"), *SLOW)
    assert (result["seconds"], result["connectivity"]) == (approx(4), approx(1.4))
    assert (result["class"], result["share_source"]) == ("sensitive", "recorded")
    assert result["sensitive_from_share"] == approx(0.1)

    # A pair is parted in four draws of seven, which costs it nothing until the cable is shared.
    result = weft_json("classify", THIN, saved("src,dst,bytes\n0,1,1000\n"), "--share", 1)
    assert (result["connectivity"], result["fragmentation"]) == (1, 1)
    assert result["neighbours"] == approx(1 + 4 / 7, abs=0.08)


@pytest.mark.parametrize("traffic", ["ring:1MiB", "stencil2d:1MiB", "alltoall:1MiB"])
def test_without_a_share_there_is_a_limit_and_no_class(weft_json, traffic):
    result = weft_json("classify", TREE, traffic)
    assert (result["class"], result["share"], result["neighbours"]) == ("unknown", None, None)
    for factor, expected in (0.99, "insensitive"), (1.01, "sensitive"):
        given = weft_json(
            "classify", TREE, traffic, "--share", result["sensitive_from_share"] * factor
        )
        assert (given["class"], given["share_source"]) == (expected, "given")
        assert (max(given["connectivity"], given["neighbours"]) > 1.1) == (factor > 1)


@pytest.mark.parametrize(
    "words", ["stencil2d:1MiB --threshold 50", "ring:1MiB --ranks 4 --ranks-per-host 4", "ring:0"]
)
def test_traffic_that_is_insensitive_at_every_share(weft_json, words):
    result = weft_json("classify", TREE, *words.split())
    assert (result["class"], result["sensitive_from_share"]) == ("insensitive", None)


def test_classify_says_when_it_has_nothing_to_go_by(run, saved):
    result = run("weft", "classify", TREE, saved("```\nsrc,dst,bytes\n3,3,50\n```\n"))
    assert "none of this traffic" in result.stderr and "insensitive" in result.stdout
