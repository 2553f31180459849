"""Who may write to a network, case by case."""

import itertools

import pytest

from neutron_lsn.agent.ownership.decision import (
    ADMIN_DOWN,
    NOT_OURS,
    ON_OVN,
    Action,
    Situation,
    decide,
)
from neutron_lsn.backend.contract import Authority
from neutron_lsn.model.sides import NetworkOwner, Side

PEER, DHCP_AGENTS, NOBODY = NetworkOwner.PEER, NetworkOwner.DHCP_AGENTS, NetworkOwner.NOBODY
TURNED_EXTERNAL = {"unsupported": True, "has_guests": True}
READY, CONTESTED = "reports_ready", "contested"

#: The facts that differ from an ordinary network of ours; the action; whatever else is decided.
CASES = {
    "ours": ({}, Action.SERVE, READY),
    "ours, beside another agent's port": ({"others_hold_ports": True}, Action.SERVE, READY),
    "ours, and down": ({"admin_state_up": False}, Action.DISABLE, ADMIN_DOWN),
    "a cast says ours, and another agent has the port": ({"owner": None}, Action.AWAIT_LISTING),
    "a peer's": ({"owner": PEER}, Action.RELEASE_TO_PEER),
    "a peer's, and down": ({"owner": PEER, "admin_state_up": False}, Action.RELEASE_TO_PEER),
    "nobody's": ({"owner": NOBODY}, Action.CORRECT_IDENTITIES, NOT_OURS, CONTESTED),
    "nobody's, and down": (
        {"owner": NOBODY, "admin_state_up": False},
        *(Action.DISABLE, ADMIN_DOWN, CONTESTED),
    ),
    "never scheduled, and we are alone": ({"owner": NOBODY, "never_scheduled": True}, Action.SERVE),
    "never scheduled, among peers": (
        {"owner": NOBODY, "never_scheduled": True, "has_peers": True},
        *(Action.SERVE, CONTESTED),
    ),
    "taken over by DHCP agents": ({"owner": DHCP_AGENTS}, Action.REMOVE, NOT_OURS, CONTESTED),
    "taken over, and already removed": (
        {"owner": DHCP_AGENTS, "has_lsn": False},
        *(Action.REMOVE, NOT_OURS),
    ),
    "never moved": ({"owner": NOBODY, "side": Side.LEGACY}, Action.IPAM_ONLY),
    "nobody's, while we are passive": ({"owner": NOBODY, "passive": True}, Action.IPAM_ONLY),
    "deleted": ({"owner": NOBODY, "deleted": True}, Action.REMOVE, CONTESTED),
    "deleted, while we are passive": (
        {"owner": NOBODY, "deleted": True, "passive": True},
        Action.IPAM_ONLY,
    ),
    "migrating, before we are bound": (
        {"owner": NOBODY, "side": Side.MIGRATING},
        *(Action.STAND_BY, CONTESTED),
    ),
    "migrating, while a DHCP agent has its port": (
        {"side": Side.MIGRATING, "others_hold_ports": True},
        Action.STAND_BY,
    ),
    "migrating, after the last DHCP agent": ({"side": Side.MIGRATING}, Action.SERVE, READY),
    "leaving, while we are bound": ({"side": Side.LEAVING}, Action.CORRECT_IDENTITIES, NOT_OURS),
    "returned": ({"owner": NOBODY, "side": Side.RETURNED}, Action.REMOVE, CONTESTED),
    "returned, while we are bound": ({"side": Side.RETURNED}, Action.REMOVE),
    "external, without guests": ({"unsupported": True}, Action.REMOVE, READY),
    "external, without guests or an agent": ({"owner": NOBODY, "unsupported": True}, Action.REMOVE),
    "external, with guests": (TURNED_EXTERNAL, Action.LOOK_UP_LSN),
    "external, with guests and no agent": (
        {**TURNED_EXTERNAL, "owner": NOBODY},
        *(Action.LOOK_UP_LSN, CONTESTED),
    ),
    "external, with guests on its LSN": ({**TURNED_EXTERNAL, "has_lsn": True}, Action.SERVE, READY),
    "external, with guests and no LSN": (
        {**TURNED_EXTERNAL, "has_lsn": False},
        *(Action.REMOVE, READY),
    ),
    "like OVN's": ({"looks_like_ovn": True}, Action.LOOK_UP_LSN),
    "like OVN's, with an LSN": ({"looks_like_ovn": True, "has_lsn": True}, Action.SERVE, READY),
    "like OVN's, without one": (
        {"looks_like_ovn": True, "has_lsn": False},
        *(Action.IPAM_ONLY, ON_OVN),
    ),
}

WITHDRAWALS = {
    "ours": ({}, Authority.OWNER),
    "ours, awaiting a read": ({"stale": True}, Authority.STALE_OWNER),
    "ours before our heartbeats lapsed": (
        {"stale": True, "may_be_lost": True},
        Authority.BYSTANDER,
    ),
    "nobody's": ({"owner": NOBODY}, Authority.BYSTANDER),
    "unknown without the database": ({"owner": None}, Authority.BYSTANDER),
    "never moved": ({"side": Side.LEGACY}, None),
}


@pytest.mark.parametrize("case", CASES)
def test_a_network_that_is(case):
    facts, action, *expected = CASES[case]
    decision = decide(Situation(**facts))
    flags = {flag for flag in (READY, CONTESTED) if getattr(decision, flag)}
    assert (decision.action, flags | {decision.why} - {None}) == (action, set(expected))


@pytest.mark.parametrize("case", WITHDRAWALS)
def test_withdrawals_on_a_network_that_is(case):
    facts, authority = WITHDRAWALS[case]
    assert decide(Situation(**facts)).authority is authority


def test_the_table_has_every_action():
    assert {action for _, action, *_ in CASES.values()} == set(Action)


def test_what_holds_for_all_facts():
    choices = {"owner": [None, *NetworkOwner], "side": Side, "has_lsn": [None, False, True]}
    fields = [choices.get(name, [False, True]) for name in Situation._fields]
    for facts in itertools.starmap(Situation, itertools.product(*fields)):
        decision, is_ours = decide(facts), facts.owner is NetworkOwner.OURS
        assert is_ours or not decision.reports_ready
        assert is_ours or decision.authority in (None, Authority.BYSTANDER)
        assert facts.has_lsn is None or decision.action is not Action.LOOK_UP_LSN
        if decision.action is Action.SERVE:
            assert is_ours or (facts.owner is NOBODY and facts.never_scheduled)
            assert facts.side.takes_lsn_agent
