"""Saves CPU in each Python process that tests/integration starts, which finds it on PYTHONPATH."""

import gc
import sys

from stack_room import make_room_below


def _is_running(*programs):
    return any(word.endswith(programs) for word in sys.orig_argv)


gc.set_threshold(50_000)

if _is_running("/api_process.py", "rpc-server", "rpc_server.py", "/neutron-dhcp-agent"):
    import threading

    make_room_below(threading.Thread._bootstrap_inner)

if _is_running("/gunicorn"):
    from gunicorn.arbiter import Arbiter

    make_room_below(Arbiter.run)

if _is_running("/api_process.py", "/neutron-rpc-server"):
    import wrapt

    @wrapt.when_imported("neutron.plugins.ml2.ovo_rpc")
    def _push_nothing(module):
        """Only real L2 agents read these pushes, which take a third of each request."""
        module._ObjectChangeHandler.handle_event = lambda *arguments, **options: None
