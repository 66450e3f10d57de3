"""The default policy, and isolation by links."""

import pytest
from pytest import approx

SLIM = "fat-tree:leaves=16,hosts=8,spines=2"


@pytest.fixture
def place(weft_json, tmp_path):
    def choose(fabric, nodes, kind, jobs, *words):
        (tmp_path / "jobs").write_text(jobs)
        words += ("--jobs", tmp_path / "jobs") if jobs else ()
        return weft_json("place", fabric, "--nodes", nodes, "--class", kind, *words)

    return choose


def leaves(result, size):
    return {int(host[1:]) // size for host in result["hosts"]}


def test_the_default_is_used_when_none_is_named(place):
    unnamed = place(SLIM, 20, "sensitive", "")
    assert unnamed["policy"] == "default"
    assert unnamed == place(SLIM, 20, "sensitive", "", "--policy", "default")


def test_the_default_spreads_only_a_job_that_the_uplinks_would_slow(place):
    assert len(leaves(place(SLIM, 32, "sensitive", ""), 8)) > 8
    assert len(leaves(place(SLIM, 32, "insensitive", ""), 8)) == 4
    assert len(leaves(place("fat-tree:leaves=16,hosts=8,spines=8", 32, "sensitive", ""), 8)) == 4


def test_the_default_avoids_the_links_of_a_running_job(place):
    tree, free = "fat-tree:leaves=4,hosts=4,spines=1", ("--free", "h[2-3,6-7,10-11,14-15]")
    assert leaves(place(tree, 4, "sensitive", "h[0-1,4-5] sensitive\n", *free), 4) == {2, 3}
    assert leaves(place(tree, 4, "sensitive", "h[8-9,12-13] sensitive\n", *free), 4) == {0, 1}


@pytest.mark.parametrize("fabric", ["torus:100x100", "random:switches=10000,degree=6,seed=1"])
@pytest.mark.parametrize("policy, nodes", [("default", 256), ("default", 700), ("isolate", 16)])
def test_large_networks(place, fabric, policy, nodes):
    result = place(fabric, nodes, "sensitive", "h[0-9] sensitive\n", "--policy", policy)
    assert len(set(result["hosts"])) == nodes


def test_place_says_what_it_assumed(place, tmp_path):
    (path := tmp_path / "topology.conf").write_text(
        "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-4]\nSwitchName=top Switches=a,b\n"
    )
    assert "trunk" in place(path, 3, "sensitive", "")["assumed"][0]


def test_isolated_jobs_share_leaves_but_no_link(run, place, tmp_path):
    # Messages to even hosts cross one spine, and those to odd hosts the other.
    tree, isolate = "fat-tree:leaves=2,hosts=4,spines=2", ("--policy", "isolate")
    assert place(tree, 4, "sensitive", "h0,h4 insensitive\n", *isolate)["hostlist"] == "h[1,3,5,7]"
    assert place(tree, 3, "sensitive", "h[0-4] sensitive\n", *isolate)["hostlist"] == "h[5-7]"
    assert len(place(tree, 6, "insensitive", "h0,h4 insensitive\n", *isolate)["hosts"]) == 6
    words = ("--nodes", 4, "--class", "sensitive", "--jobs", tmp_path / "jobs", *isolate)
    refusal = run("weft", "place", tree + ",routing=hashed", *words, status=2)
    assert "isolate accepts no set of 4" in refusal.stderr


@pytest.mark.parametrize(
    "fabric", [SLIM, "torus:8x8", "random:switches=48,degree=4,seed=2", SLIM + ",routing=adaptive"]
)
def test_isolated_jobs_run_as_if_alone(weft_json, fabric):
    words = ("synthetic:jobs=200", "--seed", 1, "--policy", "first-fit,isolate")
    first, isolated = weft_json("replay", fabric, *words)["policies"]
    assert first["sensitive_interference"] > 1.001
    assert isolated["sensitive_interference"] == approx(1)


def test_the_default_beats_first_fit_where_min_aspl_does_not(weft_json):
    words = ("synthetic:jobs=500", "--seed", 5, "--policy", "default,first-fit,min-aspl")
    rows = weft_json("replay", "random:switches=128,degree=4,seed=5", *words)["policies"]
    ours, first, compact = (row["sensitive_stretch"] for row in rows)
    assert ours < first < compact
