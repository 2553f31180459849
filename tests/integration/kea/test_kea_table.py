"""The table's clients, relays and histories on a real Kea. What may differ is listed here."""

import pprint

import pytest

from tests.dhcp_table.client_rows import ROWS
from tests.dhcp_table.compare import differences
from tests.dhcp_table.guest import is_granted
from tests.dhcp_table.run import transcripts
from tests.dhcp_table.stock import Stock
from tests.integration.kea.test_kea_option_table import HEADER, gives_the_same_name, routes
from tests.support.kea.table import as_released, is_documented, kea_server, with_a_pool

#: Kea cannot parse these clients' messages.
UNANSWERED = {
    "a stack with an empty parameter list",
    "a stack with an empty client id",
    "a stack with a client id of one byte",
    "BOOTP without a cookie",
}
#: These need lines of the supplied files, which `check` or the port's report names.
UNANSWERED_ON_OTHER_FILES = {
    "BOOTP",
    "a stack with an FQDN with odd bytes",
    "a stack with an FQDN in the wrong encoding",
    "a client id that firmware does not send",
    "a client id, and a reboot after a move",
    "a port that gains a client id",
}
#: Kea judges a Confirm by the relay's subnet alone, so it is kept silent. The guest carries on.
UNCONFIRMED = {
    "a DHCPv6 relay with the gateway of a SLAAC subnet",
    "a DHCPv6 relay with any address of a SLAAC subnet",
    "a guest on the link's second IPv6 subnet",
    "a guest on two IPv6 subnets",
}
FILES = {"supplied": lambda daemon: None, "released": as_released, "shared": with_a_pool}


@pytest.fixture(scope="module")
def from_dnsmasq(tmp_path_factory):
    with Stock(tmp_path_factory.mktemp("stock")) as server:
        return transcripts(server, ROWS)


def is_explained(difference):
    if is_documented(difference):
        return True
    is_ipv6 = "status" in difference.dnsmasq
    return (is_explained_6 if is_ipv6 else is_explained_4)(difference)


def is_explained_4(difference):
    row, step, field, old, new = *difference[:3], difference.old, difference.new
    if field == "kind":  # dnsmasq has forgotten the guest, and leaves it to time out.
        return (step, old, new) == ("with the old address", "silence", "NAK")
    if field in (67, HEADER[67]):
        return gives_the_same_name(67, difference.dnsmasq, difference.ours)
    if field in (121, 249) and old and new:
        return sorted(routes(old)) == sorted(routes(new))
    if field == 81:  # Kea's name has no domain, and its flags promise no update of the DNS.
        return new is None if "FQDN" in row and "empty" not in row else b"host-" in new
    if step == "inform":
        return field in (1, 12, 51) and new is None
    if field == 12 and (new is None or old is None):  # Kea gives 81 instead, and 12 in an offer.
        return 81 in difference.ours or old is None
    if field in (12, 15) and old and new:  # dnsmasq ends text as the client does.
        return old.rstrip(b"\0") == new
    return (
        (field in (6, 15, 61) and old is None)  # Kea sends these unasked.
        or (field == 56 and new is None)  # The reason for a NAK.
    )


def is_explained_6(difference):
    row, step, field, old, new = *difference[:3], difference.old, difference.new
    if step == "Confirm":
        is_silent = (field, new) == ("kind", "silence")
        return (is_silent and row in UNCONFIRMED) or (field in (23, 24) and old is None)
    if field == 39:  # dnsmasq's first answer has no domain.
        return new[1:].startswith(old[1:])
    if step.startswith("Release"):  # Kea lists each IA, with its success.
        return old is None and new in (0, {"status": 0, "addresses": {}})
    if (row, step) == ("a changed address, IPv6", "Renew"):  # dnsmasq has it solicit again.
        lifetimes = difference.ours["IA 1"]["addresses"].values()
        return sorted(valid for _, valid in lifetimes) == [0, 600]
    if row == "two IA_NAs":  # dnsmasq leaves the second out.
        return str(field).endswith("IA 2") and old is None and is_granted(difference.ours)
    # The supplied file gives each stage the same one.
    return row == "stages with four addresses" and field == "IA 1" and is_granted(difference.ours)


@pytest.mark.parametrize("files", FILES)
def test_kea_serves_whoever_dnsmasq_serves(files, from_dnsmasq, tmp_path):
    with kea_server(tmp_path, FILES[files]) as server:
        from_kea = transcripts(server, ROWS)
        reported = [each for result in server.results.values() for each in result.unserved]
    unanswered = UNANSWERED | (set() if files == "supplied" else UNANSWERED_ON_OTHER_FILES)
    faults = {}
    for row in ROWS:
        found = [d for d in differences(row, from_dnsmasq, from_kea) if not is_explained(d)]
        if row.name in unanswered:
            assert found, f"{row.name} is answered now"
            found = [each for each in found if each.new not in ("silence", "not asked")]
        faults |= {row.name: found} if found else {}
    assert not faults, pprint.pformat(faults)
    reasons = {each.reason for each in reported if "metadata" not in each.reason}
    assert [("ip-reservations-unique" in each) for each in reasons] == [True] * (
        files != "supplied"
    )
