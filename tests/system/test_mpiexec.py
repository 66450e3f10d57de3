"""mpiexec with ordinary programs: options, input and output, signals, and cleaning up."""

import os
import pty
import random
import signal
import socket
import sys
import time
import uuid
from pathlib import Path

import pytest

CORES = len(os.sched_getaffinity(0))


def lines(result):
    return sorted(result.stdout.splitlines())


def shell(script):
    return ["sh", "-c", script]


def marked_processes(mark):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            if mark.encode() in path.read_bytes():
                found.append(int(path.parent.name))
        except OSError:
            continue
    return found


@pytest.mark.parametrize("flags", ["-n 3", "-np 3", "--np=3", "-c 3", "-n3", "-n 4 -soft 1:9:2"])
def test_rank_count(run, flags):
    result = run("mpirun", *flags.split(), *shell("echo $PMI_RANK/$PMI_SIZE"))
    assert lines(result) == ["0/3", "1/3", "2/3"]


def test_programs_have_their_own_environments(run):
    show = shell("echo $PMI_RANK $A $B $C $D.")
    first = ["-genv", "A", "all", "-x", "B=x", "-env", "C", "one", "-n", 2, *show]
    result = run("mpiexec", *first, ":", "-env", "A=own", "-envnone", *show, env={"D": "d"})
    assert lines(result) == ["0 all x one d.", "1 all x one d.", "2 own x ."]


def test_variables_that_flags_set_or_keep(run):
    flags = "-iface lo -initial-errhandler mpi_errors_return -genvlist A,PATH -x C -n 1"
    show = shell("echo $WEFT_INTERFACE $WEFT_INITIAL_ERRHANDLER $A $AB $C")
    result = run("mpiexec", *flags.split(), *show, env={"A": "a", "AB": "ab", "C": "c"})
    assert lines(result) == ["lo mpi_errors_return a c"]


def test_flags_that_tune_other_mpis_are_accepted(run):
    flags = "--oversubscribe --allow-run-as-root --mca btl self --map-by core -launcher fork"
    here = f"localhost:2,{socket.gethostname()}"
    assert lines(run("mpiexec", *flags.split(), "-hosts", here, "echo", "-n1")) == ["-n1"] * 3


def test_folder_and_search_path(run, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "tool").write_text("#!/bin/sh\npwd -P\n")
    (tmp_path / "tool").chmod(0o755)
    work = [str(tmp_path / "work")]
    assert lines(run("mpiexec", "-n", 1, "tool", cwd=tmp_path)) == [str(tmp_path)]
    assert lines(run("mpiexec", "-n", 1, "-wdir", "work", "./tool", cwd=tmp_path)) == work
    assert lines(run("mpiexec", "-n", 1, "-path", f"/no:{tmp_path}", "tool", cwd=work[0])) == work


@pytest.mark.parametrize(
    "text",
    [
        "localhost:2\nlocalhost\n",
        "\ufeff# my hosts\r\n\r\nLOCALHOST  Slots=2 max_slots=8\r\nlocalhost # last",
        "localhost\t2\rlocalhost\r",
        '"localhost","localhost";localhost\n',
    ],
)
def test_host_files_as_people_write_them(run, tmp_path, text):
    (tmp_path / "hosts").write_text(text, newline="")
    assert len(lines(run("mpiexec", "-hostfile", tmp_path / "hosts", "echo"))) == 3


@pytest.mark.parametrize(
    "text, expected",
    [
        ("n[08-09,11]:2,m", "n08:2 n09:2 n11:2 m:1"),
        ("n[1-2] slots=3\nm 2 all.q=1", "n1:3 n2:3 m:2"),
        ("a\nb,2", "hosts:2: '2' is not a host name"),
        ("a slots = 2", "a:2"),
        ("a slots 2", "hosts:1: 'slots' is not a host name"),
        ("n[1-", "hosts:1: "),
    ],
)
def test_ranges_and_counts_in_host_files(run, tmp_path, text, expected):
    (tmp_path / "hosts").write_text(text)
    (tmp_path / "rsh").write_text('#!/bin/sh\nexport THERE=$1; shift; exec sh -c "$*"\n')
    words = [
        "env",
        "WEFT_RSH=sh rsh",
        "WEFT_INTERFACE=lo",
        "mpiexec",
        "-f",
        "hosts",
        "printenv",
        "THERE",
    ]
    if expected.startswith("hosts:"):
        assert expected in run(*words, cwd=tmp_path, status=2).stderr
    else:
        hosts = lines(run(*words, cwd=tmp_path))
        assert {f"{host}:{hosts.count(host)}" for host in hosts} == set(expected.split())


def test_file_of_programs(run, tmp_path):
    (tmp_path / "job").write_text("# two programs\n-n 2 echo 'a  b'\n\n-n 1 echo c\n")
    assert lines(run("mpiexec", "-configfile", tmp_path / "job")) == ["a  b", "a  b", "c"]


@pytest.mark.parametrize(
    "words, status, message",
    [
        ("", 2, "no program"),
        ("-n 0 true", 2, "'0' is not a whole number"),
        ("-n 99999999999 true", 2, "not a whole number"),
        ("-n", 2, "-n needs N"),
        ("-env A", 2, "-env needs NAME VALUE"),
        ("-l=1 true", 2, "-l takes no value"),
        ("-configfile job", 2, "job:1: -app cannot be used inside"),
        ("-n 1 true :", 2, "no program"),
        ("--frobnicate true", 2, "no option '--frobnicate'"),
        ("-bind-to moon true", 2, "'moon' is not"),
        ("-hosts -oProxyCommand true", 2, "not a host name"),
        ("-hostfile hosts true", 2, "hosts:2: b: 'many' is not"),
        ("-hostfile /dev/zero true", 2, "longer than"),
        ("-n 2 -stdin 2 true", 2, "no rank 2"),
        ("-n 8 ./absent", 127, "cannot run './absent': No such file"),
        ("-wdir /absent true", 127, "cannot enter '/absent'"),
    ],
)
def test_bad_usage(run, tmp_path, words, status, message):
    (tmp_path / "hosts").write_text("a\nb:many\n")
    (tmp_path / "job").write_text("-app job\n")
    result = run("mpiexec", *words.split(), status=status, cwd=tmp_path)
    assert message in result.stderr and len(result.stderr.splitlines()) == 1


def test_input_reaches_one_rank(run):
    text = "line\n" * 100000
    count = shell("echo $PMI_RANK $(wc -l)")
    assert lines(run("mpiexec", "-n", 2, *count, input=text)) == ["0 100000", "1 0"]
    assert lines(run("mpiexec", "-n", 2, "-stdin", 1, *count, input=text)) == ["0 0", "1 100000"]


def test_prompt_on_a_terminal(start):
    ours, theirs = pty.openpty()
    ask = shell("printf 'name? '; read name; echo hello $name")
    job = start("setsid", "--ctty", "mpiexec", "-n", 1, *ask, stdin=theirs)
    assert job.stdout.read(6) == "name? "
    os.write(ours, b"weft\n")
    assert job.communicate(timeout=10)[0] == "hello weft\n"


def test_typing_waits_until_the_job_is_in_the_foreground(start):
    ours, theirs = pty.openpty()
    job = "mpiexec -n 1 sh -c 'echo ready; read word; echo job $word'"
    script = f"set -m; {job} & read word; echo shell $word; fg >/dev/null"
    terminal = start("setsid", "--ctty", "bash", "-c", script, stdin=theirs, stderr=theirs)
    assert terminal.stdout.readline() == "ready\n"
    os.write(ours, b"first\nsecond\n")
    assert terminal.communicate(timeout=10)[0] == "shell first\njob second\n"


def test_lines_stay_whole(run):
    script = """
import os, random, time
rank = os.environ["PMI_RANK"]
choose = random.Random(rank)
for line in range(40):
    for piece in range(4):
        os.write(1 + line % 2, rank.encode() * choose.choice([1, 100, 50000]))
        time.sleep(0.15 if (line, piece) == (int(rank), 0) else 0)
    os.write(1 + line % 2, b"\\n")
"""
    result = run("mpiexec", "-n", 4, sys.executable, "-c", script)
    for text in (result.stdout, result.stderr):
        assert sorted("".join(set(line)) for line in text.splitlines()) == sorted("0123" * 20)


def test_bytes_are_unchanged(run):
    data = random.Random(1).randbytes(1 << 20)
    assert run("mpiexec", "-n", 1, "cat", input=data, text=False).stdout == data


def test_labels(run):
    result = run("mpiexec", "-l", "-n", 2, "printf", "a\\nb\\n")
    assert lines(result) == ["[0] a", "[0] b", "[1] a", "[1] b"]


def test_output_that_cannot_be_written(run):
    assert run(*shell("mpiexec -n 2 yes | head -1")).stdout == "y\n"
    assert "output was lost" in run(*shell("mpiexec -n 1 echo >/dev/full"), status=1).stderr


@pytest.mark.parametrize(
    "ending, status, message",
    [("exit 7", 7, "rank 1 exited with status 7"), ("kill -9 $$", 137, "killed by signal 9")],
)
def test_a_failed_rank_ends_the_job(run, ending, status, message):
    script = f"trap '' TERM; [ $PMI_RANK = 1 ] && {ending}; sleep 100"
    assert message in run("mpiexec", "-n", 3, *shell(script), status=status, timeout=10).stderr


def test_time_out(run):
    assert "time-out" in run("mpiexec", "-timeout", 1, "sleep", 100, status=124).stderr


def test_signals_reach_the_ranks(start):
    script = "trap 'echo usr1' USR1; trap 'exit 5' TERM; echo ready; while :; do sleep 9; done"
    job = start("mpiexec", "-n", 2, *shell(script))
    assert [job.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
    time.sleep(0.05)
    job.send_signal(signal.SIGUSR1)
    assert [job.stdout.readline() for _ in range(2)] == ["usr1\n"] * 2
    time.sleep(0.05)
    job.terminate()
    assert job.wait(10) == 5


def test_ranks_that_ignore_a_signal_are_killed(start):
    job = start("mpiexec", "-n", 1, *shell("trap '' INT; echo; sleep 99"), env={"WEFT_GRACE": 0.1})
    job.stdout.readline()
    job.send_signal(signal.SIGINT)
    assert job.wait(10) == 137


@pytest.mark.parametrize("victim", ["rank", "supervisor", "launcher", "launcher's group"])
def test_nothing_survives_a_kill(start, eventually, kill_within, victim):
    """Each rank leaves a detached grandchild, and one fills an output pipe that nobody reads."""
    mark = uuid.uuid4().hex
    script = "(setsid sleep 100 &); echo $$ $PPID; read go && yes; sleep 100"
    job = start("mpiexec", "-n", 3, *shell(script), env={"MARK": mark}, start_new_session=True)
    rank, supervisor = [job.stdout.readline() for _ in range(3)][0].split()
    print("go", file=job.stdin, flush=True)
    assert job.stdout.readline() == "y\n"
    if victim == "launcher's group":
        os.killpg(job.pid, signal.SIGKILL)
    else:
        kill_within(job, {"rank": rank, "supervisor": supervisor, "launcher": job.pid}[victim])
    eventually(lambda: set(marked_processes(mark)) <= {job.pid, int(supervisor)}, seconds=2)
    job.communicate(timeout=10)
    assert job.returncode != 0
    eventually(lambda: not marked_processes(mark), seconds=2)


@pytest.mark.parametrize("victim", ["supervisor", "launcher"])
def test_a_child_from_before_mpiexec_is_spared(start, eventually, kill_within, victim):
    mark = uuid.uuid4().hex
    script = f"""exec 3<&0; (read word <&3; echo $word) &
        export MARK={mark}
        exec mpiexec -stdin none -n 1 sh -c '(setsid sleep 99 &); echo $PPID; sleep 99'"""
    job = start(*shell(script))
    supervisor = job.stdout.readline()
    kill_within(job, supervisor if victim == "supervisor" else job.pid)
    eventually(lambda: not marked_processes(f"MARK={mark}"), seconds=2)
    assert job.communicate("alive\n", timeout=10)[0] == "alive\n" and job.returncode


def test_the_proc_of_another_namespace_misleads_nobody(run, testbed, unsanitized, tmp_path):
    """In the outer namespace 3 to 22 are children of 2. In the inner they are bystanders of 2."""
    inner = """(read word <go; exec mpiexec -n 1 sh -c '[ $PPID -gt 2 ] && kill -9 $PPID') &
        job=$!; for i in $(seq 20); do sleep 99 & others="$others $!"; done
        echo >go; wait $job; for other in $others; do kill $other; wait $other; echo $?; done"""
    outer = 'for i in $(seq 20); do sleep 99 & done; unshare --pid --fork sh -c "$0"'
    os.mkfifo(tmp_path / "go")
    private = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    result = run(*private, *shell('sh -c "$0" "$1"; :'), outer, inner, cwd=tmp_path)
    assert lines(result) == [str(128 + signal.SIGTERM)] * 20


def test_many_ranks_under_a_low_file_limit(run):
    result = run(*shell("ulimit -Sn 64; mpiexec -n 100 sh -c 'ulimit -Sn'"))
    assert lines(result) == ["64"] * 100
    assert "ulimit -Hn" in run(*shell("ulimit -n 64; mpiexec -n 100 true"), status=1).stderr


@pytest.mark.skipif(CORES < 2, reason="needs two processors")
def test_binding(run):
    def processors(*flags):
        script = "import os; print(os.environ['WEFT_CORES'], *os.sched_getaffinity(0))"
        rows = [row.split() for row in lines(run("mpiexec", *flags, sys.executable, "-c", script))]
        assert {row[0] for row in rows} == {str(CORES)}
        return [set(map(int, row[1:])) for row in rows]

    everything = os.sched_getaffinity(0)
    first, second = processors("-n", 2)
    assert not first & second and first | second == everything
    assert processors("-n", 1) == [everything]
    assert processors("-n", CORES + 1) == [everything] * (CORES + 1)
    assert processors("-n", 2, "-bind-to", "none") == [everything] * 2
    assert len(processors("-n", 1, "-bind-to", "hwthread")[0]) == 1


@pytest.mark.parametrize("request_", ["nonsense", "cmd=put key=a", "x" * 5000])
def test_bad_pmi_requests_end_the_job(run, request_):
    script = f"echo '{request_}' >&$PMI_FD; sleep 100"
    result = run("mpiexec", "-n", 1, "bash", "-c", script, status=1, timeout=10)
    assert "rank 0 sent a bad PMI request" in result.stderr
