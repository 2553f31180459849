"""Who may write to a network's LSN, and what.

`resolvers` gathers the facts, and `reconcile.actions` carries the decision out. Whatever is decided
here, `fence` stops a pass from writing while neutron-server has missed our heartbeats.
"""

import enum
from typing import NamedTuple

from ...backend.contract import Authority, Mode
from ...model.lsn import Unserved
from ...model.rules.eligibility import NO_LSN_UNDER_OVN
from ...model.sides import NetworkOwner, Side

NOT_OURS = Unserved.of_network("it is not scheduled to this agent", routine=True)
ADMIN_DOWN = Unserved.of_network("it is administratively down", routine=True)
ON_OVN = Unserved.of_network(NO_LSN_UNDER_OVN)


class Situation(NamedTuple):
    """The facts. The defaults describe an ordinary network that is ours."""

    #: None if only a listing, or our database, could tell.
    owner: NetworkOwner | None = NetworkOwner.OURS
    side: Side = Side.LSN
    admin_state_up: bool = True
    #: Neutron has deleted it. `owner` is then the one that it last had.
    deleted: bool = False
    #: Another agent is the only writer of our back end, or the network is migrating to other
    #: servers. This is set only if it is not ours.
    passive: bool = False
    #: It is external, and the back end serves no external networks.
    unsupported: bool = False
    #: It has guests on IPv4. This is set only for a network that is `unsupported`.
    has_guests: bool = False
    #: None if the back end has not been asked.
    has_lsn: bool | None = None
    #: Another agent, of either kind, holds one of its DHCP ports.
    others_hold_ports: bool = False
    #: The cache awaits a read, and may lack ports.
    stale: bool = False
    #: A cast, or a lapse of our heartbeats, suggests that `owner` is out of date.
    may_be_lost: bool = False

    # Only a stock server gives rise to these three.
    #: It has no subnet with DHCP, so Neutron schedules it to nobody. It may need metadata.
    never_scheduled: bool = False
    #: Other LSN agents may be running. This is set only for a network that is `never_scheduled`.
    has_peers: bool = False
    looks_like_ovn: bool = False


class Action(enum.Enum):
    #: Write nothing, and ask neutron-server which networks are scheduled to us.
    AWAIT_LISTING = enum.auto()
    #: Write nothing, not even to IPAM, and drop the network from the cache.
    RELEASE_TO_PEER = enum.auto()
    # Each of the rest also keeps IPAM in step.
    IPAM_ONLY = enum.auto()
    #: Ask the back end whether the LSN exists, and decide again.
    LOOK_UP_LSN = enum.auto()
    #: Delete the LSN and our DHCP port.
    REMOVE = enum.auto()
    # These four are the modes of the back-end contract.
    DISABLE = enum.auto()
    STAND_BY = enum.auto()
    CORRECT_IDENTITIES = enum.auto()
    SERVE = enum.auto()


MODES = {
    Action.SERVE: Mode.ACTIVE,
    Action.STAND_BY: Mode.STANDBY,
    Action.DISABLE: Mode.DISABLED,
    Action.CORRECT_IDENTITIES: Mode.IDENTITIES_ONLY,
}


class Decision(NamedTuple):
    action: Action
    #: Why this agent does not serve the network, if an operator should be told.
    why: Unserved | None
    #: Whether ports may be reported ready, once they are served or need no DHCP.
    reports_ready: bool
    #: Whether other agents may write at the same time, so that the pass must read before and after.
    contested: bool
    #: Which stale identities may be withdrawn between passes. None: the back end is left alone.
    authority: Authority | None


def decide(facts: Situation) -> Decision:
    action, why = _action(facts)
    is_ours = facts.owner is NetworkOwner.OURS
    # An external network without an LSN still has ports that need no DHCP.
    has_no_lsn_to_wait_for = action is Action.REMOVE and facts.side is not Side.RETURNED
    return Decision(
        action,
        why,
        reports_ready=is_ours and (action is Action.SERVE or has_no_lsn_to_wait_for),
        contested=not is_ours and _is_contested(facts, action),
        authority=_authority(facts),
    )


def _action(facts: Situation) -> tuple[Action, Unserved | None]:
    """The first rule that applies decides."""
    is_ours = facts.owner is NetworkOwner.OURS
    if facts.owner is None:
        return Action.AWAIT_LISTING, None
    if facts.owner is NetworkOwner.PEER:
        return Action.RELEASE_TO_PEER, None
    if facts.side is Side.LEGACY or facts.passive:
        return Action.IPAM_ONLY, None
    if facts.deleted:
        return Action.REMOVE, None
    if facts.owner is NetworkOwner.DHCP_AGENTS:
        return Action.REMOVE, NOT_OURS
    if facts.side is Side.RETURNED or (facts.unsupported and not facts.has_guests):
        return Action.REMOVE, None
    # Neither kind gets a new LSN. But one that serves guests stays: a network can turn external,
    # and a tenant can make a port that looks like OVN's.
    if (facts.unsupported or facts.looks_like_ovn) and not facts.has_lsn:
        if facts.has_lsn is None:
            return Action.LOOK_UP_LSN, None
        return (Action.REMOVE, None) if facts.unsupported else (Action.IPAM_ONLY, ON_OVN)
    if not facts.admin_state_up:
        return Action.DISABLE, ADMIN_DOWN
    # The standby ends with the last DHCP agent's port, even if the server then dies mid-move.
    if facts.side is Side.MIGRATING and (facts.others_hold_ports or not is_ours):
        return Action.STAND_BY, None
    # Until an agent takes the network over, a reused address must not keep its old identity.
    if facts.side is Side.LEAVING or not (is_ours or facts.never_scheduled):
        return Action.CORRECT_IDENTITIES, NOT_OURS
    return Action.SERVE, None


def _is_contested(facts: Situation, action: Action) -> bool:
    """For a network that is not ours. It may have become another agent's without an event."""
    if action in (Action.AWAIT_LISTING, Action.RELEASE_TO_PEER, Action.IPAM_ONLY):
        return False
    if facts.unsupported:
        return facts.has_guests and facts.has_lsn is not False
    if action is Action.REMOVE:
        return facts.has_lsn is not False
    return facts.has_peers or not facts.never_scheduled


def _authority(facts: Situation) -> Authority | None:
    if facts.side is Side.LEGACY:
        return None
    if facts.owner is not NetworkOwner.OURS or facts.may_be_lost:
        return Authority.BYSTANDER
    return Authority.STALE_OWNER if facts.stale else Authority.OWNER
