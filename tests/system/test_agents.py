"""mpiexec on several hosts of the testbed: logins, the tree of agents, and how jobs end."""

import contextlib
import random
import re
import sys
import uuid
from pathlib import Path

import pytest
from conftest import environment

MIGRATE = ["WEFT_MIGRATE=0", "WEFT_MIGRATE=1"]


@pytest.fixture(scope="module")
def hello(program):
    return program("hello")


def lines(result):
    return sorted(result.stdout.splitlines())


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def marked_processes(mark):
    """By their ids outside the testbed."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            if mark.encode() in path.read_bytes():
                found.append(path.parent)
        except OSError:
            continue
    return found


class Job:
    """An mpiexec in the testbed, all of whose processes have `mark` in their environment."""

    def __init__(self, start, run, cluster, words, settings):
        self.mark = f"MARK={uuid.uuid4().hex}"
        self.run = lambda *words, **options: run(*cluster, *words, **options)
        launch = ["sh", "-c", 'echo $$; exec env "$@"', "sh", self.mark, *settings, "mpiexec"]
        self.process = start(*cluster, *launch, *words, timeout=120)
        self.launcher = self.line()

    def line(self):
        return self.process.stdout.readline().strip()

    def signal(self, name, process=None):
        self.run("kill", f"-{name}", process or self.launcher)

    def end(self):
        errors = self.process.communicate(timeout=100)[1]
        return self.process.returncode, errors

    def has_gone(self):
        return not marked_processes(self.mark + "\0")


@pytest.fixture
def launch(start, run, cluster):
    return lambda *words, settings=(): Job(start, run, cluster, words, settings)


@pytest.mark.parametrize("movable", MIGRATE)
@pytest.mark.parametrize(
    "mishap, status, message",
    [
        ("exec $0 abort 7", 7, "rank 2 aborted the job with status 7, on host"),
        ("exec $0 die", 137, r"rank 2 was killed by signal 9 \(Killed\), on host"),
        ("exec $0 exit 0", 1, "rank 2 exited with status 0 without calling MPI_Finalize, on host"),
        ("exit 5", 5, "rank 2 exited with status 5, on host"),
        ("exit 0", 1, "rank 2 has exited, but other ranks wait for it in MPI_Init; it ran on host"),
    ],
)
def test_failures_read_the_same_on_any_hosts(run, cluster, hello, movable, mishap, status, message):
    script = f"[ $PMI_RANK != 2 ] || {mishap}; exec $0"
    unwatchful = ["WEFT_TRANSPORT=udp", "WEFT_TIMEOUT=0"]  # or the other ranks might tell first
    for hosts in ["h0,h0,h0", "h0,h1,h2"]:
        job = ["mpiexec", "-hosts", hosts, "sh", "-c", script, hello]
        errors = run(*cluster, movable, *unwatchful, *job, status=status).stderr
        assert re.search(f"^mpiexec: {message} {hosts[-2:]}\n\\Z", errors, re.MULTILINE), errors


def test_a_crash_is_named_though_its_peers_tell_first(launch, hello):
    job = launch(
        "-hosts", "h1,h2", "sh", "-c", f"[ $PMI_RANK = 0 ] || echo $PPID; exec {hello} hang"
    )
    supervisor, rank = job.line(), job.line().split()[0]
    job.signal("STOP", supervisor)
    job.signal("KILL", rank)
    job.run("sh", "-c", "while ip netns pids h1 | xargs -r ps -o comm= | grep -q hello; do :; done")
    job.signal("CONT", supervisor)
    assert re.search("mpiexec: .*rank 1 was killed by signal 9", job.end()[1])


def test_a_host_is_made_like_mpiexecs(run, cluster, tmp_path):
    """The login starts afresh, as one by ssh does."""
    login = "cd /; umask 0; ulimit -Ss 2000; ulimit -Sn 99"
    rsh = write_script(
        tmp_path / "rsh", f'{login}; exec env -i PATH="$PATH" SSH_CLIENT=own /run/rsh "$@"'
    )
    show = 'echo "$WORD" $SSH_CLIENT $(pwd -P) $(umask) $(ulimit -Ss) $(ulimit -Sn) $TMPDIR'
    script = f'cd {tmp_path}; umask 027; ulimit -Ss 4000; ulimit -Sn 77; exec "$@"'
    job = ["sh", "-c", script, "sh", "mpiexec", "-hosts", "h1", "sh", "-c", show]
    settings = [f"WEFT_RSH={rsh}", "WORD=a 'b'", "SSH_CLIENT=other"]
    expected = f"a 'b' own {tmp_path} 0027 4000 77"
    assert run(*cluster, *settings, "TMPDIR=/run", *job).stdout == f"{expected} /run\n"
    assert run(*cluster, *settings, "TMPDIR=/absent", *job).stdout == f"{expected} /run/host\n"


def test_a_working_folder_that_a_host_lacks(run, cluster):
    script = 'mkdir -p /dev/shm/own && cd /dev/shm/own && exec mpiexec -hosts h1 "$@" pwd'
    errors = run(*cluster, "sh", "-c", script, status=127).stderr
    assert "cannot enter '/dev/shm/own'" in errors and "on host h1" in errors
    assert run(*cluster, "sh", "-c", script, "sh", "-wdir", "/run").stdout == "/run\n"


@pytest.mark.parametrize("hosts", ["h0,h1", "h1,h2"])
def test_one_warning_of_a_static_mpi(run, cluster, need, tmp_path, hosts):
    need("cc")
    source = 'int main() { puts("MPI_Init MPI_Comm_size PMI_FD"); }'
    run("cc", "-include", "stdio.h", "-static", "-xc", "-", "-o", tmp_path / "app", input=source)
    errors = run(*cluster, "mpiexec", "-hosts", hosts, tmp_path / "app").stderr
    assert errors.count("runs on its own MPI") == 1


def test_input_and_output_are_unchanged(run, cluster):
    data = random.Random(1).randbytes(3 << 20)
    job = ["mpiexec", "-hosts", "h1,h2", "-stdin", 1, "cat"]
    assert run(*cluster, *job, input=data, text=False).stdout == data


@pytest.mark.parametrize("movable", MIGRATE)
def test_lines_stay_whole(run, cluster, movable):
    script = """
import os, random
rank = os.environ["PMI_RANK"]
choose = random.Random(rank)
for line in range(40):
    for piece in range(4):
        os.write(1 + line % 2, rank.encode() * choose.choice([1, 100, 50000]))
    os.write(1 + line % 2, b"\\n")
"""
    job = ["mpiexec", "-hosts", "h0,h1:2,h2", sys.executable, "-c", script]
    result = run(*cluster, movable, *job)
    for text in (result.stdout, result.stderr):
        assert sorted("".join(set(line)) for line in text.splitlines()) == sorted("0123" * 20)


def test_a_last_line_stays_whole_as_its_rank_exits(run):
    script = "import os; os.write(1, os.environb[b'PMI_RANK'] * 150000 + b'\\n')"
    for _ in range(8):
        result = run("mpiexec", "-n", 6, sys.executable, "-S", "-c", script)
        assert ["".join(set(line)) for line in lines(result)] == list("012345")


@pytest.mark.parametrize("movable", MIGRATE)
def test_a_reader_that_goes_ends_the_job(run, cluster, movable):
    result = run(*cluster, movable, "sh", "-c", "mpiexec -hosts h1,h2 yes | head -1")
    assert result.stdout == "y\n" and "Broken pipe" in result.stderr


def test_signals_reach_every_host(launch):
    script = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
print("ready", flush=True)
print(signal.sigwait([signal.SIGUSR1]).name, flush=True)
signal.pause()
"""
    job = launch("-hosts", "h1,h2", sys.executable, "-c", script)
    assert [job.line(), job.line()] == ["ready"] * 2
    job.signal("USR1")
    assert [job.line(), job.line()] == ["SIGUSR1"] * 2
    job.signal("TERM")
    assert job.end() == (143, "")


# Rank 1 names itself, its supervisor and its guard, once both ranks have a detached grandchild.
WAITER = """(setsid sleep 200 &)
    [ $PMI_RANK = 0 ] && echo || echo $$ $PPID $(ps -o ppid= $PPID); sleep 200"""


def start_waiters(launch, hosts, *settings):
    job = launch("-hosts", hosts, "sh", "-c", WAITER, settings=settings)
    names = ["rank", "supervisor", "guard"]
    return job, dict(zip(names, f"{job.line()} {job.line()}".split(), strict=True))


@pytest.mark.parametrize(
    "victim, signal, status, message",
    [
        ("rank", "KILL", 137, "rank 1 was killed by signal 9 (Killed), on host h2"),
        ("supervisor", "KILL", 1, "lost the agent on host h2: it was killed"),
        ("guard", "KILL", 1, "lost the agent on host h2: it was killed"),
        ("guard", "TERM", 143, "the agent on host h2 got signal 15"),
        ("mpiexec", "KILL", None, ""),
    ],
)
def test_nothing_survives_a_kill(launch, eventually, victim, signal, status, message):
    job, processes = start_waiters(launch, "h1,h2")
    job.signal(signal, processes.get(victim))
    ended, errors = job.end()
    assert ended == (status or ended) != 0 and message in errors
    eventually(job.has_gone, 30)


def test_a_host_that_is_cut_off(launch, eventually):
    """Its agent must end its ranks by itself, so mpiexec stands still until it has."""
    job, processes = start_waiters(launch, "h1,h7", "WEFT_TIMEOUT=3")
    job.signal("STOP", job.run("pgrep", "--parent", job.launcher).stdout.strip())
    job.run("ip", "-n", "leaf1", "link", "set", "to-h7", "down")
    eventually(lambda: job.run("kill", "-0", processes["rank"], status=None).returncode, 60)
    job.signal("CONT", job.run("pgrep", "--parent", job.launcher).stdout.strip())
    status, errors = job.end()
    assert status == 1 and "host h7: the host has not answered within 3 s" in errors
    eventually(job.has_gone, 30)


@pytest.mark.parametrize(
    "login, message",
    [
        ("echo no entry >&2; exit 255", "the login to host h2 ended with status 255: no entry"),
        ("exec </dev/null", "WEFT_RSH must pass on standard input"),
        ('exec unshare --net sh -c "$2 $3 $4"', "cannot connect back to host h0"),
    ],
)
def test_a_login_that_fails(launch, eventually, tmp_path, login, message):
    rsh = write_script(tmp_path / "rsh", f'[ $1 != h2 ] || {{ {login}; }}\nexec /run/rsh "$@"')
    job = launch("-hosts", "h0,h1,h2", "echo", "started", settings=[f"WEFT_RSH={rsh}"])
    assert job.line() == ""
    status, errors = job.end()
    assert status == 1 and message in errors
    eventually(job.has_gone, 30)


def test_a_login_that_hangs(launch, eventually):
    settings = ["WEFT_RSH=sleep 200 #", "WEFT_START_TIMEOUT=0.1"]
    job = launch("-hosts", "h1,h2", "true", settings=settings)
    status, errors = job.end()
    assert status == 1 and "no agent has started on host h1" in errors
    eventually(job.has_gone, 30)


def test_a_login_that_sshd_drops_is_tried_again(run, cluster, tmp_path):
    drop = "echo kex_exchange_identification: Connection closed by remote host >&2; exit 255"
    rsh = write_script(
        tmp_path / "rsh", f'! mkdir {tmp_path}/once || {{ {drop}; }}\nexec /run/rsh "$@"'
    )
    assert run(*cluster, f"WEFT_RSH={rsh}", "mpiexec", "-hosts", "h1", "hostname").stdout == "h1\n"


STRANGERS = """
import os, socket, sys
address = ("h0", int(sys.argv[1]))
silent = [socket.create_connection(address) for _ in range(300)]
for size in (0, 1, 7, 400, 5000):
    with socket.create_connection(address) as stranger:
        stranger.sendall(os.urandom(size))
print(flush=True)
sys.stdin.read()
"""


def test_strangers_disturb_nothing(launch, start, run, cluster, build, eventually, hello, tmp_path):
    """They call while the port is open, which is until the last agent has joined."""
    invitation, gate = tmp_path / "invitation", tmp_path / "gate"
    wait = f"until [ -e {gate} ]; do sleep 0.02; done"
    rsh = write_script(
        tmp_path / "rsh", f'cat >{invitation}; {wait}; exec /run/rsh "$@" <{invitation}'
    )
    script = f"{hello}; [ $PMI_RANK = 1 ] || ss -Hltn"
    job = launch("-hosts", "h0,h1", "sh", "-c", script, settings=[f"WEFT_RSH={rsh}"])
    eventually(lambda: invitation.exists() and invitation.stat().st_size, 30)
    (port,) = re.findall(r":(\d+) ", job.run("ss", "-Hltn").stdout)
    strangers = start(*cluster, sys.executable, "-c", STRANGERS, port)
    assert strangers.stdout.readline() == "\n"

    wrong = bytearray(invitation.read_bytes())
    secret = bytes(wrong[16:32])
    wrong[16] ^= 1
    agent = [build / "bin/mpiexec", "--weft-agent", 1]
    refusal = job.run(*agent, input=bytes(wrong), text=False, status=1).stderr
    assert b"cannot connect back" in refusal
    for process in marked_processes(job.mark):
        with contextlib.suppress(OSError):  # it has ended
            shown = (process / "cmdline").read_bytes() + (process / "environ").read_bytes()
            assert secret not in shown and secret.hex().encode() not in shown

    gate.touch()
    assert sorted(job.process.stdout) == ["0/2 h0 0 Weft\n", "1/2 h1 0 Weft\n"]
    assert job.end() == (0, "")
    strangers.communicate(timeout=30)


def test_a_real_sshd_with_its_default_limits(start, run, cluster, need, eventually, tmp_path):
    need("sshd", "ssh", "ssh-keygen")
    key, log = tmp_path / "key", tmp_path / "log"
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    server = f"HostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\nPidFile none\n"
    (tmp_path / "server").write_text(server)
    (tmp_path / "known").write_text(f"* {Path(f'{key}.pub').read_text()}")
    client = f"IdentityFile {key}\nUserKnownHostsFile {tmp_path}/known\n"
    (tmp_path / "client").write_text(client)
    sshd = f"mkdir -p /run/sshd; /usr/sbin/sshd -D -f {tmp_path}/server -E {log} & cat; kill $!"
    servers = [start(*cluster, "/run/rsh", host, sshd) for host in ("h1", "h2")]
    eventually(lambda: log.exists() and log.read_text().count("listening on 0.0.0.0") == 2, 30)
    rsh = f"WEFT_RSH=ssh -F {tmp_path}/client"
    result = run(*cluster, rsh, "mpiexec", "-n", 64, "-hosts", "h1,h2", "hostname")
    assert lines(result) == ["h1"] * 32 + ["h2"] * 32
    assert log.read_text().count("Accepted publickey") == 2
    for process in servers:
        process.communicate(timeout=30)


# Stand-ins for the batch systems' commands, from their manuals. Each knows only the job's hosts.
IN_JOB = 'case $1 in h[1-3]) ;; *) echo "$1 is not in the job" >&2; exit 255 ;; esac'
BATCH_SYSTEMS = {
    # It gives no input, none of the caller's variables, and no shell.
    "pbs_tmrsh": (
        {"PBS_JOBID": "1.h0", "PBS_ENVIRONMENT": "PBS_BATCH", "PBS_NODEFILE": "h1\nh1\nh3\n"},
        f'{IN_JOB}; exec env -i PATH="$PATH" /run/enter "$@" </dev/null',
    ),
    "blaunch": (
        {"LSB_JOBID": "1", "LSB_MCPU_HOSTS": "h1 2 h3 1"},
        f'{IN_JOB}; exec /run/rsh "$@"',
    ),
    "qrsh": (
        {"JOB_ID": "1", "PE_HOSTFILE": "h1 2 all.q@h1 UNDEFINED\nh3 1 all.q@h3 UNDEFINED\n"},
        f'[ $1 = -inherit ] || exit 1; shift; {IN_JOB}; exec env -i PATH="$PATH" /run/rsh "$@"',
    ),
}


def allocate(tmp_path, command, variables, script):
    """The settings for a job of that batch system."""
    write_script(tmp_path / command, f'echo "$@" >>{tmp_path}/calls\n{script}')
    settings = ["WEFT_RSH=", f"HOME={tmp_path}"]
    for name, value in variables.items():
        (tmp_path / name).write_text(value)
        settings.append(f"{name}={tmp_path / name if name.endswith('FILE') else value}")
    return [*settings, "sh", "-c", f'PATH={tmp_path}:$PATH exec "$@"', "sh"]


@pytest.mark.parametrize("command", BATCH_SYSTEMS)
def test_a_batch_systems_own_command(run, cluster, hello, tmp_path, command):
    within = allocate(tmp_path, command, *BATCH_SYSTEMS[command])
    result = run(*cluster, *within, "mpiexec", hello)
    assert lines(result) == ["0/3 h1 0 Weft", "1/3 h1 0 Weft", "2/3 h3 0 Weft"]
    assert len((tmp_path / "calls").read_text().splitlines()) == 2
    assert not list(tmp_path.glob(".weft*"))


@pytest.mark.parametrize("victim", ["guard", "supervisor"])
def test_the_invitation_for_pbs_is_private_and_outlasts_no_kill(
    start, run, cluster, eventually, tmp_path, victim
):
    within = allocate(tmp_path, "pbs_tmrsh", BATCH_SYSTEMS["pbs_tmrsh"][0], "exec sleep 200")
    job = start(*cluster, *within, "sh", "-c", "echo $$; exec mpiexec true")
    guard = job.stdout.readline().strip()
    eventually((tmp_path / "calls").exists, 30)
    (invitation,) = tmp_path.glob(".weft*")
    assert invitation.stat().st_mode & 0o77 == 0
    supervisor = run(*cluster, "pgrep", "--parent", guard).stdout.strip()
    run(*cluster, "kill", "-KILL", guard if victim == "guard" else supervisor)
    eventually(lambda: not invitation.exists(), 30)


# Makes host nN under the first leaf switch, for as long as the command runs.
NEW_HOST = r"""n=${1#n}; shift
exec nsenter --net=/run/netns/h0 unshare --net --uts sh -c '
    hostname n$0 &&
    printf "%s\n" "link set lo up" "link add eth0 up type veth peer name $1 netns leaf0" \
        "address add 10.78.250.$0 peer 10.78.251.1 dev eth0" | ip -batch - &&
    printf "%s\n" "link set $1 up" "address add 10.78.251.1 peer 10.78.250.$0 dev $1" |
        ip -n leaf0 -batch - &&
    ip route add 10.78.0.0/16 via 10.78.251.1 && exec sh -c "$2"' "$n" "to-$$" "$*"
"""


def test_two_hundred_hosts(launch, build, tmp_path):
    """Every rank fetches values from others, and then the job stands still to be looked at."""
    rsh = write_script(tmp_path / "rsh", f"echo $1 $(hostname) >>{tmp_path}/logins\n{NEW_HOST}")
    script = f"{build}/tests/system_boot >/dev/null && hostname && exec sleep 200"
    job = launch("-hosts", "n[1-200]", "sh", "-c", script, settings=[f"WEFT_RSH={rsh}"])
    hosts = sorted(f"n{number}" for number in range(1, 201))
    assert sorted(job.line() for _ in hosts) == hosts, job.end()

    def is_supervisor(process):
        with contextlib.suppress(OSError):  # it has ended
            return "weft" in (process / "comm").read_text()

    def is_socket(descriptor):
        with contextlib.suppress(OSError):  # it has been closed
            return str(descriptor.readlink()).startswith("socket:")

    supervisors = list(filter(is_supervisor, marked_processes(job.mark)))
    sockets = [list(filter(is_socket, (process / "fd").iterdir())) for process in supervisors]
    assert len(supervisors) == 201 and 32 <= max(map(len, sockets)) <= 40
    logins = [line.split() for line in (tmp_path / "logins").read_text().splitlines()]
    assert sorted(host for host, _ in logins) == hosts
    assert sum(caller == "h0" for _, caller in logins) == 32
    job.signal("TERM")
    assert job.end() == (143, "")


def test_hosts_that_cannot_log_in_to_each_other(run, cluster, program, tmp_path):
    """These hosts are only names, which is enough for ranks to use the network."""
    refusal = "[ $(hostname) = h0 ] || exit 255"
    login = 'exec unshare --uts sh -c "hostname $1; exec $2 $3 $4"'
    rsh = write_script(tmp_path / "rsh", f"{refusal}\n{login}")
    result = run(*cluster, f"WEFT_RSH={rsh}", "mpiexec", "-hosts", "n[1-36]", program("hello"))
    assert lines(result) == sorted(f"{rank}/36 n{rank + 1} 0 Weft" for rank in range(36))


def test_a_batch_systems_agents_form_a_tree_too(launch, eventually, tmp_path):
    """All call before any is ready, since each reads its host's layout from a slow pipe."""
    hosts = [f"n{number}" for number in range(50)]
    gate = tmp_path / "gate"
    wait = f"until [ -e {gate} ]; do sleep 0.5; done"
    agent = 'HWLOC_XMLFILE=/dev/fd/8 unshare --uts sh -c "hostname $1; exec $2 $3 $4"'
    write_script(tmp_path / "blaunch", f"exec 9<&0; {wait} | {agent} 8<&0 <&9")
    path = f"PATH={tmp_path}:{environment({})['PATH']}"
    settings = ["WEFT_RSH=", path, "LSB_JOBID=1", f"LSB_HOSTS={' '.join(hosts)}"]
    job = launch("sh", "-c", "hostname; exec sleep 200", settings=settings)
    search = ["pgrep", "--parent", job.launcher, "weft-supervisor"]
    supervisor = eventually(lambda: job.run(*search, status=None).stdout.strip(), 60)

    def connections():
        return job.run("ss", "-Htnp").stdout.count(f"pid={supervisor},")

    eventually(lambda: connections() == len(hosts), 60)
    gate.touch()
    assert sorted(job.line() for _ in hosts) == sorted(hosts)
    eventually(lambda: connections() == 32, 60)
    job.signal("TERM")
    assert job.end() == (143, "")
