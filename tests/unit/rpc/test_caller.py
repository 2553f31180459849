import time

import pytest

from neutron_lsn.rpc import caller
from neutron_lsn.rpc.errors import NeutronUnreachable
from tools.lab.neutron.server import transport_for


@pytest.mark.parametrize("method", ["report_state", "hold_writer"])
def test_a_lost_heartbeat_is_given_up_in_time_for_the_next(method, monkeypatch):
    monkeypatch.setattr(caller, "_SHORTEST_HEARTBEAT_SECONDS", 0)
    transport, began = transport_for("fake:/"), time.monotonic()
    with pytest.raises(NeutronUnreachable, match="in time"):
        caller.BusCaller(transport, report_interval=0.05).call("nobody", "1.0", method)
    assert time.monotonic() - began < transport.conf.rpc_response_timeout / 2
