"""The suite of calls, which calls.py, host.py and tcp.py run."""
