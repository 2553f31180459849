"""What the state of the proxies means for a pass that has written to Kea. No I/O."""

from dataclasses import replace

from ..backend.contract import Desired, Result
from ..model.lsn import Unserved
from .identities import Outcome


def with_identities(result: Result, outcome: Outcome, desired: Desired) -> Result:
    snapshot, has_dhcp = desired.snapshot, result.is_served
    result = replace(result, corrected=[*result.corrected, *outcome.corrected])
    if not (has_dhcp and outcome.at_risk):
        return result
    held_back = {
        port.id: f"{proxy} cannot be reached, and may hold an old identity for {address}"
        for address, proxy in sorted(outcome.at_risk.items())
        for subnet_id in snapshot.index.holders
        if (port := snapshot.index.holders[subnet_id].get(address)) and port.is_guest
    }
    lacks = (
        Unserved.of_port(port_id, f"it is not reported ready, since {why}", fault="kea")
        for port_id, why in held_back.items()
    )
    return replace(
        result,
        is_served=lambda port: port.id not in held_back and has_dhcp(port),
        unserved=[*result.unserved, *lacks],
    )
