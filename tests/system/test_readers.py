"""Other tools' files: Slurm's listings, iblinkinfo, graphs, and recorded traffic."""

import json

import pytest
from pytest import approx

TREE = "fat-tree:leaves=2,hosts=4,spines=2"
SLOW = ("--bandwidth", "8kbit")  # 1,000 bytes a second


def sizes(result):
    return tuple(result[key] for key in ("hosts", "switches", "links", "diameter"))


@pytest.fixture
def saved(tmp_path):
    def save(text, name="input"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.fixture
def samples(root):
    return root / "tests/fuzz/fabric"


def test_aggregated_blocks_are_levels(weft_json, saved):
    blocks = [f"BlockName=b{i} Nodes=n{i}x[1-2]" for i in range(8)]
    shown = [f"{block} BlockIndex={i} BlockSize=2" for i, block in enumerate(blocks)]
    shown += [f"AggregatedBlock=b[{i}-{i + 1}] BlockIndex=8 BlockSize=4" for i in (0, 2, 4, 6)]
    shown += [f"AggregatedBlock=b[{i}-{i + 3}] BlockIndex=9 BlockSize=8" for i in (0, 4)]
    for lines in (blocks + ["BlockSizes=2,4,8"], shown):
        assert sizes(weft_json("fabric", saved("\n".join(lines)))) == (16, 15, 30, 8)


@pytest.mark.parametrize(
    "text",
    [
        "$ scontrol show topology\nSwitchName=a Nodes=n[1,2]\nSwitchName=b Nodes=n3\n"
        "SwitchName=t Switches=a,b\n",
        '"SwitchName=a Nodes=n[1,2]",,\n,,\nSwitchName=b Nodes=n3,,\n"SwitchName=t Switches=a,b",,',
        'SwitchName=a,"Nodes=n[1,2]"\nSwitchName=b;Nodes=n3\n2,SwitchName=t,"Switches=a,b"\n',
        ',SwitchName,Level,Nodes,Switches\n0,a,0,"n[1,2]",\n1,b,0,n3,\n2,t,1,n[1-3],"a,b"\n',
        "Our tree\n\tSwitchName\tNodes\tSwitches\n0\ta\tn1,n2\n1\tb\tn3\n2\tt\t\ta,b\n",
        "- {topology: all, cluster_default: true, flat: true}\n- topology: ib\n  block: {}\n"
        "  tree:\n    switches: [{switch: a, nodes: 'n[1-2]'}, {switch: b, nodes: n3},\n"
        "      {switch: t, children: 'a,b'}]\n",
    ],
)
def test_a_topology_as_people_save_it(weft_json, saved, text):
    assert sizes(weft_json("fabric", saved(text))) == (3, 3, 5, 4)


def test_slurms_tori_and_rings(weft_json, saved, samples):
    shown = saved(
        "TorusName=p Dims=4x3x2 Nodes=h[0-23]\n  TorusName=p PlacementDims=2x1x1(2) Anchors=12\n"
    )
    for command in (("fabric",), ("simulate", "alltoall:1MB")):
        ours, generated = (weft_json(command[0], f, *command[1:]) for f in (shown, "torus:4x3x2"))
        for key in ("aspl", "links", "flows"):
            assert ours.get(key) == generated.get(key)
    assert sizes(weft_json("fabric", samples / "torus.yaml")) == (4, 8, 16, 5)
    ring = weft_json("fabric", f"{samples}/torus.yaml,topology=loop")
    assert sizes(ring) == sizes(weft_json("fabric", saved("RingName=r Nodes=n[1-3] RingSize=3")))


def block(name, nodes, size):
    return {"name": name, "nodes": nodes, "block_size": size, "aggregated": "[" in name}


@pytest.mark.parametrize(
    "kind, records, expected",
    [
        (
            "tree",
            [
                {"name": "top", "level": 1, "nodes": "n[1-4]", "switches": "s[0-1]"},
                {"name": "s0", "level": 0, "nodes": "n[1-2]", "switches": ""},
                {"name": "s1", "level": 0, "nodes": "n[3-4]", "switches": None},
            ],
            (4, 3, 6, 4),
        ),
        (
            "block",
            [block(f"b{i}", f"n{i}[0-1]", 2) for i in range(4)]
            + [block("b[0-1]", "n[0-1][0-1]", 4), block("b[2-3]", "n[2-3][0-1]", 4)],
            (8, 7, 14, 6),
        ),
        ("ring", [{"name": "r", "nodes": "n[1-4]", "size": 4}], (4, 4, 8, 4)),
        (
            "torus3d",
            [{"name": "t", "nodes": "n[1-8]", "dims": {"x": 2, "y": 2, "z": 2}}],
            (8, 8, 20, 5),
        ),
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_scontrols_topology_in_json(weft_json, saved, kind, records, expected, indent):
    shown = {"meta": {}, "topology": {"flat": {}, "tree": [], kind: records}}
    assert sizes(weft_json("fabric", saved(json.dumps(shown, indent=indent)))) == expected


def test_edge_lists_of_networkx_and_pandas(weft_json, run, saved):
    result = weft_json("fabric", saved("0 1 {}\n1 2 {'weight': 3}\n"))
    assert result["switch_links"] == 2
    assert "the attributes in braces are ignored" in result["assumed"]
    assert weft_json("fabric", saved("from,to,cables\na,b,2.0\nb,c,\n"))["switch_links"] == 3
    broken = saved("from,to,cables\na,b,#N/A\n")
    assert ":2: '#N/A' is not a number" in run("weft", "fabric", broken, status=2).stderr


@pytest.mark.parametrize(
    "layout", ["a -- c [style=invis]", '{ rank=same; edge [style="invis"]; a -- c }']
)
def test_an_invisible_edge_is_no_cable(weft_json, saved, layout):
    result = weft_json("fabric", saved(f"graph {{ {layout}; a -- b -- c }}"))
    assert (result["switch_links"], result["switch_diameter"]) == (2, 2)


def test_iblinkinfo(weft_json, saved, samples):
    text = (samples / "iblinkinfo.txt").read_text()
    only_switches = text[text.index("Switch:") :]
    for path in (samples / "iblinkinfo.txt", samples / "iblinkinfo-line.txt", saved(only_switches)):
        assert sizes(weft_json("fabric", path)) == (2, 2, 4, 3)
        # The cables between the switches are QDR, which carries 32 Gbit/s.
        assert weft_json("simulate", path, "ring:4e9")["flows"] == approx([1, 1])


def test_unnamed_adapters_are_never_chosen_or_exported(weft_json, run, saved, samples, tmp_path):
    text = (samples / "iblinkinfo.txt").read_text()
    text = text.replace("alpha HCA-1", "MT4129 ConnectX7   Mellanox Technologies")
    conf = tmp_path / "topology.conf"
    result = weft_json("fabric", saved(text), "--slurm-conf", conf)
    assert (result["hosts"], result["adapters"]) == (1, 2)
    assert "0x0000000000000011 names no host" in result["faults"][0]
    assert conf.read_text() == "SwitchName=right Nodes=beta\n"
    assert weft_json("place", saved(text), "--nodes", 1)["hosts"] == ["beta"]
    nameless = saved(text.replace("beta HCA-1", "localhost HCA-1"))
    assert weft_json("simulate", nameless, "ring:4e9")["seconds"] == approx(1)
    for words in (("place", "--nodes", 1), ("map", "ring:1"), ("fabric", "--slurm-conf", conf)):
        assert "--node-name-map" in run("weft", words[0], nameless, *words[1:], status=2).stderr


@pytest.mark.parametrize(
    "heading, row",
    [
        ("from_switch,to_switch", "{0},{1}"),
        ("Cables of hall 2\n\nSwitch A;Switch B", None),
        ("u v", "{0} {1}"),
        ("node1\tnode2", "{0}\t{1}"),
        (",source,target", "7,{0},{1}"),
        ("Our cables, by hall\nLocal switch;Local port;Remote switch;Remote port", "{0};1;{1};2"),
        ("first,second,Speed (Gbit/s)", "{0},{1},100"),
    ],
)
def test_a_heading_is_no_cable(weft_json, saved, heading, row):
    rows = [(row or "{0};{1}").format(*pair) for pair in ("ab", "bc", "ca")]
    assert sizes(weft_json("fabric", saved("\n".join([heading, *rows])))) == (3, 3, 6, 3)


def test_columns_of_an_edge_list(weft_json, saved):
    path = saved("from,to,cables,weight\n0,1,3,9\n")
    result = weft_json("fabric", path)
    assert (result["switch_links"], result["assumed"]) == (3, ["the column 'weight' is ignored"])


@pytest.mark.parametrize(
    "more, settings, hosts",
    [
        ("", ",leaves=l[0-1],hosts=2", "h[0-3]"),
        ("l0 hosts=n[1-3]\nl1 hosts=n7\n", "", "n[1-3,7]"),
        ("l0 hosts=1\nl1 hosts=3\n", "", "h[0-3]"),
        ("n1 l0\nn2 l0\nn3 l1\nl1 n4\n", ",hosts=n[1-2],n3,n4", "n[1-4]"),
    ],
)
def test_an_edge_list_says_where_its_hosts_are(weft_json, saved, more, settings, hosts):
    path = saved("l0 core\nl0 core\nl1 core\nl1 core\n" + more)
    result = weft_json("fabric", f"{path}{settings}")
    assert (sizes(result), "assumed" in result) == ((4, 3, 8, 4), False)
    chosen = weft_json("place", f"{path}{settings}", "--nodes", 4, "--policy", "first-fit")
    assert chosen["hostlist"] == hosts


@pytest.mark.parametrize(
    "text",
    [
        'graph { top -- {"a (L1)" b}; "a (L1)" -- cn1; "a (L1)" -- cn2; cn3 -- b }',
        "/* x */ strict digraph G {\nrankdir=LR\n# y\na -> top -> b; b -> top; a -> top // z\n"
        'subgraph cluster_0 { node [type=host]; p; q r }\n{p q} -> a:"swp1":n; r -> b [a=b]}',
        "digraph { a -> top -> a; b -> top -> b; a [hosts=2]; b [hosts=x, label=<<b/>>] }",
    ],
)
def test_spellings_of_one_graph(weft_json, saved, text):
    assert sizes(weft_json("fabric", saved(text))) == (3, 3, 5, 4)


def test_a_graph_has_speeds_rails_and_a_management_network(weft_json, samples):
    result = weft_json("fabric", samples / "lab.dot")
    assert (result["hosts"], result["adapters"], result["switches"]) == (2, 4, 2)
    assert "mgmt is left out" in result["assumed"][0]
    assert weft_json("simulate", samples / "lab.dot", "ring:1e9")["flows"] == approx([0.8, 0.8])


@pytest.mark.parametrize("fabric", ["fat-tree:k=4,rails=2", "torus:3x3"])
def test_an_exported_graph_is_read_back(weft_json, tmp_path, fabric):
    original = weft_json("fabric", fabric, "--dot", tmp_path / "graph")
    again = weft_json("fabric", tmp_path / "graph")
    assert (sizes(again), again["aspl"]) == (sizes(original), approx(original["aspl"]))


@pytest.mark.parametrize(
    "text, message",
    [
        ("graph {\na -- b\nc -- }", ":3: expected a vertex"),
        ("graph { a -- b", "expected a vertex or '}'"),
        ("graph " + "{" * 999, "nested more than"),
        ("graph { node [type=host]; a -- b }", "joined with no switch"),
        ("TorusName=p Dims=2x2 Nodes=n[1-4]", "as in Dims=4x4x2"),
        ("TorusName=p Dims=2x2x1 Nodes=n[1-5]", "more nodes than the 4 places"),
        ("TorusName=p Dims=9999x9999x9999", "over the limit"),
        ("Include other.conf\nSwitchName=s Nodes=n1", ":1: Include is not followed"),
        ("a b\na hosts=n[1-", ":2: 'n[1-' has a bad range"),
        ('1 1[  ] ==( 4X 10.0 Gbps Active/ LinkUp)==> 2 1[  ] "s"', "below a line 'Switch:'"),
    ],
)
def test_bad_networks(run, saved, text, message):
    assert message in run("weft", "fabric", saved(text), status=2).stderr


SQUEUE = """\
             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)
          21_[1-4]       all      h7      kim PD       0:00      1 (ReqNodeNotAvail, Nodes:h[6-7])
                17       all  my R run     kim  R       0:01      3 h[0,2-3]
                18       all   job.sh     lee CG       0:01      1 h4
                19       all   job.sh     lee  R       0:01      2 h4,elsewhere
                12       all   job.sh     lee CD       0:09      1 h5
"""
SINFO = """\
PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST
all*         up   infinite      2  alloc h[0,2]
all*         up   infinite      1  idle* h3
all*         up   infinite      1    mix h4
all*         up   infinite      3   idle h[1,5-6]
all*         up   infinite      1  idle~ h7
old        down   infinite      1   idle h3
new          up   infinite      0    n/a
"""
JOBS = [("h[0,2-3]", "RUNNING"), ("h4", "SUSPENDED"), ("h5", "COMPLETED"), ("", "PENDING")]
NODES = [("h0", ["MIXED"]), ("h2", ["IDLE", "DRAIN"]), ("h1", ["IDLE", "CLOUD"])]
NODES += [(f"h{i}", ["IDLE"]) for i in (5, 6, 7)]


@pytest.mark.parametrize(
    "option, text",
    [
        ("--jobs", SQUEUE),
        ("--jobs", "Mon Mar 02 10:00:00 2026\nCLUSTER: one\n" + SQUEUE),
        ("--jobs", SQUEUE.split("\n", 1)[1]),
        ("--jobs", ',JOBID,ST,NODELIST(REASON)\n0,1,R,"h[0,2-4]"\n1,2,PD,(Priority)\n'),
        ("--jobs", "JOBID,STATE,NODELIST\n1,RUNNING,h[0,2],h3,h4\n2,PENDING,\n"),
        ("--jobs", "NAME|NODELIST|STATE|COMMENT|JOBID\na|b|h[0,2-4]|RUNNING|c|d|1\n"),
        (
            "--jobs",
            "".join(
                f"JobId=1 JobName=x\n   JobState={state} Reason=None\n   ReqNodeList=h7\n"
                f"   NodeList={hosts or '(null)'}\n\n"
                for hosts, state in JOBS
            ),
        ),
        ("--jobs", json.dumps({"jobs": [{"nodes": h, "job_state": s} for h, s in JOBS]})),
        ("--jobs", json.dumps({"jobs": [{"nodes": h, "job_state": [s]} for h, s in JOBS]})),
        ("--jobs", "%YAML 1.1\n---\njobs:\n- job_state: [!!str RUNNING]\n  nodes: h[0,2-4]\n"),
        ("--jobs", "JOBID STATE NODELIST\n1 COMPLETI h0\n2 SUSPENDE h[2-4]\n3 COMPLETE h5\n"),
        ("--jobs", "JOBID NODELIST ST\n1 h[0,2-4] R\n2  PD\n"),
        ("--jobs", "JOBID NODELIST(REASON) NAME ST\n1 h[0,2-4] a R\n2 (held by h1) b PD\n"),
        ("--jobs", "JOBID NODELIST NAME ST\n1 h[0,2-4] PD R\n"),
        ("--free", "NODELIST STATELONG\nh[1,5-7] idle\nh0 allocat\n"),
        ("--free", "NODELIST CPUS(A/I/O/T)\nh[1,5-7] 0/16/0/16\nh0 1/3/0/4\nh[2-3] 4/0/4/8\n"),
        (
            "--free",
            json.dumps(
                {
                    "sinfo": [
                        {
                            "node": {"state": ["IDLE"]},
                            "nodes": {"nodes": hosts},
                            "partition": {"partition": {"state": [state]}},
                        }
                        for hosts, state in [(["h1", "h5", "h6", "h7"], "UP"), (["h0"], "DOWN")]
                    ]
                }
            ),
        ),
        ("--free", SINFO),
        ("--free", SINFO.split("\n", 1)[1]),
        ("--free", "STATE RESERVATION NODELIST\nidle   h[1,5-7]\nreserved class h0\n"),
        ("--free", "```\nNODELIST STATE\nh[1,5-7] \x1b[32midle\x1b[0m\nh0 mix\n```\n"),
        ("--free", "NODELIST STATE REASON\nh0 drained bad disk\nh[1,5-7] idle none\n"),
        ("--free", "".join(f"NodeName={h} Arch=x\n   State={'+'.join(s)} A=1\n" for h, s in NODES)),
        ("--free", json.dumps({"nodes": [{"name": h, "state": s} for h, s in NODES]})),
        (
            "--free",
            json.dumps(
                {"nodes": [dict(name=h, state=s[0].lower(), state_flags=s[1:]) for h, s in NODES]}
            ),
        ),
        (
            "--free",
            json.dumps(
                {"sinfo": [dict(node={"state": s}, nodes={"nodes": [h]}) for h, s in NODES]}
            ),
        ),
    ],
)
def test_slurms_listings(run, saved, option, text):
    result = run("weft", "place", TREE, "--nodes", 8, option, saved(text), status=2)
    assert "4 of 8 are free: h[1,5-7]" in result.stderr


def test_a_suspended_job_slows_no_other(weft_json, saved):
    def contention(state):
        jobs = saved(f"JOBID ST NODELIST\n1 R h[0-1,4-5]\n2 {state} h[2-3,6-7]\n")
        result = weft_json("contention", "fat-tree:leaves=2,hosts=4,spines=1", "--jobs", jobs)
        return result["running"], result["slowed"]

    assert contention("R") == (2, 2)
    assert contention("S") == contention("CG") == (1, 0)


def test_parallel_cables_are_ranked_once(weft_json, saved):
    result = weft_json("outage", saved("a b\na b\na b\nb c\nb c\n"))
    assert sorted(row["lost"] for row in result["cables"]) == ["a,b", "b,c"]
    assert result["examined"]["cables"] == 5


def test_a_log_with_its_columns_renamed(weft_json, saved):
    log = saved("job_id,submit_time,start_time,end_time,num_nodes\n1,1000,1060,4660,2\n")
    result = weft_json("replay", TREE, log, "--seed", 1)
    assert (result["host_seconds"], result["logged"]["mean_wait"]) == (7200, 60)


def test_a_core_is_not_taken_for_a_host_in_silence(weft_json, saved):
    log = saved("JobID|Submit|Elapsed|NCPUS\n1|1000|01:00:00|4\n")
    assert "a host for each" in str(weft_json("replay", TREE, log)["assumed"])
    told = weft_json("replay", TREE, log, "--cores-per-host", 2)
    assert told["host_seconds"] == 7200
    assert not told.get("assumed")


def test_clusters_are_not_merged_in_silence(weft_json, saved):
    log = "JobID|Cluster|Submit|Elapsed|NNodes\n1|east|1000|01:00:00|4\n2|{}|1000|01:00:00|4\n"
    assert "several clusters" in str(
        weft_json("replay", TREE, saved(log.format("west")))["assumed"]
    )
    assert not weft_json("replay", TREE, saved(log.format("east"))).get("assumed")


def test_a_comment_gives_a_jobs_class(weft_json, saved):
    words = ("place", TREE, "--policy", "group", "--class", "sensitive", "--nodes", 2, "--jobs")
    jobs = saved("JOBID ST NODELIST COMMENT\n1 R h[0-1] urgent weft:sensitive\n")
    assert weft_json(*words, jobs) == weft_json(*words, saved("h[0-1] sensitive", "plain"))
    assert weft_json(*words, jobs) != weft_json(*words, saved("h[0-1] insensitive", "plain"))


@pytest.mark.parametrize(
    "option, text, message",
    [
        ("--free", SQUEUE, "lists jobs"),
        ("--jobs", SINFO, "lists nodes"),
        (
            "--free",
            "PARTITION NODES(A/I/O/T) NODELIST\nall 1/1/0/2 h[0-1]\n",
            "which nodes are idle",
        ),
        ("--free", "NODELIST CPUS(A/I/O/T)\nh[0-1] 4/4/0/8\n", "which nodes are idle"),
        ("--jobs", "JOBID ST NODELIST\n1 R g1\n", "unknown host 'g1'"),
        ("--jobs", "JOBID,ST,NODELIST\n1,R,\n", ":2: this job is running, but"),
        ("--jobs", "JOBID ST NODELIST\n1 X h1\n", ":2: 'X' is not the state"),
        ("--jobs", "JOBID NAME ST NODELIST COMMENT\n1 a R b R h1 c\n", ":2: free text has shifted"),
    ],
)
def test_listings_that_would_mislead(run, saved, option, text, message):
    assert message in run("weft", "place", TREE, "--nodes", 1, option, saved(text), status=2).stderr


@pytest.mark.parametrize(
    "text, flows",
    [
        ("coordinate integer general\n% a note\n3 3 2\n1 2 1000\n2 3 2000\n", [1, 2]),
        ("coordinate real symmetric\n3 3 1\n3 1 2e3\n", [2, 2]),
        ("array integer general\n2 2\n0\n1000\n3000\n0\n", [1, 3]),
    ],
)
def test_matrix_market(weft_json, saved, text, flows):
    path = saved("%%MatrixMarket matrix " + text)
    assert weft_json("simulate", TREE, path, *SLOW)["flows"] == approx(flows)


@pytest.mark.parametrize(
    "text, message",
    [
        ("coordinate pattern general\n2 2 1\n1 2\n", "needs a matrix of bytes"),
        ("coordinate real general\n2 2 2\n1 2 5\n", "cut short"),
        ("coordinate real general\n2 2 1\n1 2 5\n2 1 5\n", ":4: the matrix has more entries"),
        ("coordinate real general\n2 2 1\n0 1 5\n", ":3: rows and columns run from 1 to 2"),
    ],
)
def test_bad_matrices(run, saved, text, message):
    path = saved("%%MatrixMarket matrix " + text)
    assert message in run("weft", "simulate", TREE, path, status=2).stderr


@pytest.mark.parametrize(
    "heading, value",
    [
        ("start_time", "2"),
        ("Begin (ms)", "2000"),
        ("timestamp", "2"),
        ("t_us", "2s"),
        ("start_ns", "2e9"),
    ],
)
def test_other_names_for_start(weft_json, saved, heading, value):
    path = saved(f"src,dst,bytes,end time,{heading}\n0,1,1000,9,{value}\n")
    result = weft_json("simulate", TREE, path, *SLOW)
    assert result["seconds"] == approx(3)
    assert heading in result["assumed"][0] and "'end time' is ignored" in result["assumed"][1]


def test_open_mpis_monitoring(weft_json, saved, tmp_path):
    def profile(rank, lines):
        return saved(f"# POINT TO POINT\n{lines}".replace(" | ", "\t"), f"job.{rank}.prof")

    first = profile(
        0,
        "E | 0 | 1 | 1000 bytes | 1 msgs sent | 0,1,0\n# COLLECTIVES\n"
        "C | 0 | 1 | 1000 bytes | 1 msgs sent\nD | WORLD | procs: 0,1\n"
        "A2A | 0 | 9 bytes | 1 msgs sent",
    )
    alone = weft_json("simulate", TREE, first)
    assert alone["bytes"] == 1000 and "only 1 have a file" in alone["assumed"][0]
    profile(1, "I | 1 | 0 | 2000 bytes | 1 msgs sent\n# OSC\nR | 1 | 0 | 3000 bytes | 1 msgs sent")
    for name in (first, tmp_path / "job", tmp_path / "job.*.prof", tmp_path):
        assert weft_json("simulate", TREE, name, *SLOW)["flows"] == approx([2, 2, 4])


def test_partial_traffic_is_called_so(run, saved):
    heading = "src,dst,bytes,messages\n# partial: job 1 has not reached its end\n"
    for command in ("simulate", "schedule", "map"):
        result = run("weft", command, TREE, saved(heading + "0,1,   1000,   5\n"), "--json")
        assert json.loads(result.stdout)["partial"] and "is partial" in result.stderr
    assert "partial, and has no messages" in run("weft", "simulate", TREE, saved(heading)).stderr
