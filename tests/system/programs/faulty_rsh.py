"""faulty_rsh.py HOST COMMAND...: the testbed's remote shell, with one fault in it.

FAULT is "HOST VERB ACTION". When the first request with that verb is on its way to that host:

    cut        the connection breaks, and the request is lost
    deaf       the request arrives, and then the connection breaks
    hold       the request and the hang-up are held back until FAULT_FOLDER/release exists
    mute       the request arrives, but the answer and the hang-up are held back in the same way
    INT, KILL  the command gets that signal, and the request arrives

The held connection outlives the command, as one on another host would. FAULT_FOLDER/struck says
that the fault has happened, and FAULT_FOLDER/over that a held connection has ended.
"""

import os
import select
import signal
import sys
import time

host, verb, action = os.environ["FAULT"].split()
folder = os.environ["FAULT_FOLDER"]
shell = ["/run/rsh", *sys.argv[1:]]
if sys.argv[1] != host or sys.argv[-1] == "relay" or os.path.exists(f"{folder}/struck"):
    os.execv(shell[0], shell)

command = os.getppid()
os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
if os.fork():
    os._exit(0)
relay_input, to_relay = os.pipe()
from_relay, relay_output = os.pipe()
redirections = [(os.POSIX_SPAWN_DUP2, relay_input, 0), (os.POSIX_SPAWN_DUP2, relay_output, 1)]
relay = os.posix_spawn(shell[0], shell, os.environ, file_actions=redirections)
os.close(relay_output)


def touch(name):
    os.close(os.open(f"{folder}/{name}", os.O_CREAT))


def strike(request):
    """Says whether the connection goes on."""
    touch("struck")
    if action in ("INT", "KILL"):
        os.kill(command, signal.Signals[f"SIG{action}"])
    if action not in ("cut", "hold"):
        os.write(to_relay, request)
    if action in ("hold", "mute"):
        give_up = time.monotonic() + 60
        while not os.path.exists(f"{folder}/release") and time.monotonic() < give_up:
            time.sleep(0.01)
    if action == "hold":
        os.write(to_relay, request)
    return action in ("INT", "KILL")


def pass_on():
    while True:
        source = select.select([0, from_relay], [], [])[0][0]
        data = os.read(source, 1 << 16)
        if not data:
            return
        if source == from_relay:
            os.write(1, data)
        elif f" {verb} ".encode() not in data or os.path.exists(f"{folder}/struck"):
            os.write(to_relay, data)
        elif not strike(data):
            return


try:
    pass_on()
finally:
    os.close(to_relay)
    os.waitpid(relay, 0)
    touch("over")
