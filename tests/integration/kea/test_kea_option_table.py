"""The table's rows for options, on a real Kea. What may differ from dnsmasq is listed here."""

import pprint
import re
from collections import defaultdict
from types import SimpleNamespace

import pytest

from neutron_lsn.model.lsn import Scope
from tests.dhcp_table import option_rows as rows
from tests.dhcp_table.cloud import extra_dhcp_opts
from tests.dhcp_table.compare import differences
from tests.dhcp_table.run import transcripts
from tests.dhcp_table.stock import Stock
from tests.support.kea.table import is_documented, kea_server

#: By row, the options that the report names, and the fields in which the replies then differ.
LEFT_OUT = {
    # Kea takes these from the subnet alone.
    "DHCPv4: netmask": (["netmask"], [1]),
    "DHCPv4: T1": (["T1"], [58]),
    "DHCPv4: T2": (["T2"], [59]),
    "DHCPv4: a tag on the host name": (["tag:ipxe,12"], [12]),
    "DHCPv4: no domain": (["domain-name"], [15]),
    # There is no such address, since Kea is not on the link.
    "DHCPv4: the server's own address": (["224", "ntp-server"], [42, 224]),
    "DHCPv6: the server's own address": (["sip-server", "sntp-server"], [22, 31]),
    # Kea cannot hold these values.
    "DHCPv4: 255 bytes": (["224"], [224]),
    "DHCPv4: 125 as text": (["125"], [125]),
    "DHCPv4: vendor:": (["tag:known,vendor:PXEClient,6"], [43, 60]),
    "DHCPv6: 94": (["94"], [94]),
    "DHCPv6: 96": (["96"], [96]),
    "DHCPv6: two NTP servers": (["ntp-server"], [56]),
    "DHCPv6: tags on NTP": (["tag:!ipxe6,56"], [56]),
    # dnsmasq drops some too, beginning at the other end.
    "DHCPv4: 1500 bytes, for more than fits": (["227", "228", "229"], range(224, 230)),
    # dnsmasq never sends these either.
    "DHCPv4: a blank router": (["router"], []),
    "DHCPv4: a name and its code": (["42"], []),
    "DHCPv4: not gpxe": (["67"], []),
    "DHCPv4: option:": (["option:ntp-server"], []),
    "DHCPv6: option6:": (["option6:sntp-server"], []),
    "DHCPv4: encap: without a tag": (["encap:175,190"], []),
    "DHCPv4: tags that exclude each other": (["tag:ipxe,tag:!ipxe,224"], []),
    "DHCPv4: tags that never hold": (["tag:!known,225", "tag:gpxe,224", "tag:ipxe6,226"], []),
}
#: By row and code, what Kea gives instead. None is no option.
INSTEAD = {
    # Text arrives as it was typed, where dnsmasq applies the syntax of its files.
    "DHCPv4: text within spaces": {17: b" a "},
    "DHCPv4: text with inner quotes": {17: b'a"b"c'},
    "DHCPv4: text with a comment": {17: b"a #b"},
    "DHCPv6: 16": {16: b"\0\0\1\x57\0\x0aHTTPClient"},
    # The same in meaning.
    "DHCPv4: blank routes": {121: None},
    "DHCPv4: blank routes on a subnet with routes": {121: None},
    "DHCPv4: domain-search": {119: b"\3one\7example\3org\0\3two\7example\3org\0"},
    # Each server drops one of two that do not fit together.
    "DHCPv4: 576 bytes, for both large options": {224: b"a" * 150, 225: None},
    "DHCPv4: 576 bytes, for every option": {224: b"a" * 150, 225: None},
}
#: Where the routes do not fit beside another option, Kea keeps them, and dnsmasq the other.
ROUTES_INSTEAD_OF = {
    "DHCPv4: 576 bytes, for the routes twice": 249,
    "DHCPv4: 576 bytes, for routes and more": 224,
}
#: By shape, the codes that dnsmasq ignores or garbles, where Kea sends what was meant.
_IN_HEXADECIMAL = {3, 6, 7, 9, 15, 16, 21, 28, 32, 33, 41, 42, 44, 45, 48, 49, 65, 68, 69, 70, 71}
MEANT = {
    "bytes": {*_IN_HEXADECIMAL, 74, 150},
    "many bytes": {*_IN_HEXADECIMAL, 74, 150},
    "a number": {28},
    "addresses": {121, 249},
}
HEADER = {66: "server name", 67: "file"}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    with Stock(tmp_path_factory.mktemp("stock")) as server:
        dnsmasq = transcripts(server, rows.ROWS)
    with kea_server(tmp_path_factory.mktemp("kea")) as server:
        kea = transcripts(server, rows.ROWS)
        ports = {k: p for n in server.networks.values() for k, p in n.snapshot.ports.items()}
        named = defaultdict(set)
        for each in (each for result in server.results.values() for each in result.unserved):
            if each.scope is Scope.PORT:
                found = re.match(r"its option '(.*?)' is left out", each.reason)
                options = ports[each.resource].dhcp_options
                key = frozenset((o.name, o.value, o.ip_version) for o in options)
                named[key].add(found[1] if found else each.reason)
        yield SimpleNamespace(dnsmasq=dnsmasq, kea=kea, named=named, server=server)


def named_in(played, row):
    options = extra_dhcp_opts(row.ports[0].options, row.ports[0].options_6)
    return sorted(played.named[frozenset(tuple(each.values()) for each in options)])


def unexplained(played, row, codes):
    found = differences(row, played.dnsmasq, played.kea)
    return [each for each in found if each.field not in codes and not is_explained(each)]


def is_explained(difference):
    row, step, field, old, new = *difference[:3], difference.old, difference.new
    if is_documented(difference) or INSTEAD.get(row, {}).get(field, ...) == new:
        return True
    if row in ROUTES_INSTEAD_OF and field in (121, ROUTES_INSTEAD_OF[row]):
        return len(difference.ours[121]) > 18 * 8
    if row.startswith("DHCPv6"):
        if field in (17, 56) and old and new:  # Kea sorts suboptions, and splits option 56.
            return suboptions_6(field, old) == suboptions_6(field, new)
        return False
    if field == 125 and old and new:  # Kea sorts enterprises and suboptions.
        return suboptions_of_125(old) == suboptions_of_125(new)
    if field in (121, 249) and old and new:  # Routes to the link's other subnets, in any order.
        return sorted(routes(old)) == sorted(routes(new))
    if field == 12 and old and new:
        return old.lower() == new
    if field in (6, 12, 15, 26, 28) and old is None:  # Kea sends these unasked.
        return "not asking" in step
    for code, name in HEADER.items():
        if field in (code, name):
            return gives_the_same_name(code, difference.dnsmasq, difference.ours)
    return False


def gives_the_same_name(code, dnsmasq, kea):
    """It may stand in the header, the option or both. The next test says which a client needs."""
    meant = (dnsmasq.get(code) or dnsmasq[HEADER[code]]).rstrip(b"\0")
    given = {kea.get(code, b"").partition(b"\0")[0], kea[HEADER[code]]} - {b""}
    is_cut_off = code not in dnsmasq and len(meant) == 127
    return {each[:127] if is_cut_off else each for each in given} == {meant}


def routes(data):
    while data:
        end = 5 + (data[0] + 7) // 8
        yield data[:end]
        data = data[end:]


def suboptions(data, width):
    found = []
    while data:
        end = 2 * width + int.from_bytes(data[width : 2 * width])
        found, data = [*found, data[:end]], data[end:]
    return sorted(found)


def suboptions_6(code, data):
    data = b"".join(data) if isinstance(data, list) else data
    return (data[:4], suboptions(data[4:], 2)) if code == 17 else suboptions(data, 2)


def suboptions_of_125(data):
    found = {}
    while data:
        found[data[:4]], data = suboptions(data[5 : 5 + data[4]], 1), data[5 + data[4] :]
    return found


@pytest.mark.parametrize("group", ["BY_SUBNET", "BY_OPTION", "BY_VALUE", "BY_TAG", "BY_SIZE"])
def test_kea_sends_what_dnsmasq_sends(played, group):
    faults = {}
    for row in getattr(rows, group):
        names, codes = LEFT_OUT.get(row.name, ([], []))
        found = named_in(played, row), unexplained(played, row, codes)
        faults |= {row.name: found} if found != (names, []) else {}
    assert not faults, pprint.pformat(faults)


def test_any_value_for_any_code_is_sent_alike_or_is_named(played):
    faults = {}
    for row in rows.BY_SHAPE:
        shape = re.fullmatch(r"DHCPv.: (.*) for \d+ to \d+", row.name)[1]
        codes = {*map(int, named_in(played, row)), *MEANT.get(shape, ())}
        codes |= {HEADER[code] for code in HEADER.keys() & codes}
        faults |= {row.name: found} if (found := unexplained(played, row, codes)) else {}
    assert not faults, pprint.pformat(faults)


def test_each_kind_of_client_finds_its_boot_file(played):
    booting = [name for name, steps in played.dnsmasq.items() if 67 in steps.get("system", ())]
    assert len(booting) > 5
    for name in booting:
        fits = "too long" not in name
        for step, reply in played.kea[name].items():
            old = played.dnsmasq[name][step]
            meant, option = (old.get(67) or old["file"]).rstrip(b"\0"), reply.get(67)
            if step.startswith("iPXE"):  # It prefers the header.
                assert (reply["file"] or option) == meant, (name, step)
                continue
            assert reply["file"] == meant or not fits, (name, step)
            if step.startswith("firmware"):  # It may read the option up to a zero byte.
                assert option is None if fits else b"\0" in option, (name, step)
            elif 67 in old:
                assert option == meant, (name, step)


def test_a_saved_configuration_holds_it_all(played):
    played.server.stop()  # Or it would refill them.
    for daemon in played.server.daemons.values():
        daemon.ask("config-write")
        daemon.restart()
    for server in played.server.backend.dhcp.shared.servers:
        server.probe()  # As the watcher would have.
    for key, network in played.server.networks.items():
        assert list(network.lsn.diff(played.server.desired(key))) == []
