"""Saves CPU in each Python process that tests/integration starts, which finds it on PYTHONPATH."""

import gc
import sys

gc.set_threshold(50_000)

if any(word.endswith(("/api_process.py", "/neutron-rpc-server")) for word in sys.orig_argv):
    import wrapt

    @wrapt.when_imported("neutron.plugins.ml2.ovo_rpc")
    def _push_nothing(module):
        """Only real L2 agents read these pushes, which take a third of each request."""
        module._ObjectChangeHandler.handle_event = lambda *arguments, **options: None
