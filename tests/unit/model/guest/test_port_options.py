"""A port's `extra_dhcp_opts`, as any back end gets them."""

import pytest

from neutron_lsn.model.guest import port_options
from neutron_lsn.model.guest.option_names import Client
from neutron_lsn.model.guest.port_options import Limits
from neutron_lsn.model.resources import DhcpOption
from tests.dhcp_table.option_rows import IRONIC, SCRIPT


def read(options, version=4, **limits):
    typed = [DhcpOption(name, value, version) for name, value in options.items()]
    return port_options.read(typed, version, Limits(**limits))


def told(result, client=Client.NOT_IPXE):
    return {code: each[client].data for code, each in result.by_code.items() if client in each}


@pytest.mark.parametrize(
    ("name", "value", "code", "data"),
    [
        (" Root-Path ", r" a, \b ", 17, rb" a, \b "),
        ("17", r'"a \"b\\\n"', 17, b'a "b\\\n'),
        ("domain-name", "10.0.0.9", 15, b"10.0.0.9"),
        ("150", "10.0.0.9, 10.0.0.8", 150, bytes([10, 0, 0, 9, 10, 0, 0, 8])),
        ("mtu", "9000", 26, b"\x23\x28"),
        ("time-offset", "-1", 2, b"\xff" * 4),
        ("249", "10.1.2.3/9,0.0.0.0", 249, bytes([9, 10, 0, 0, 0, 0, 0])),
        ("domain-search", "a.b., c", 119, b"\1a\1b\0\1c\0"),
        ("sip-server", "a.b", 120, b"\0\1a\1b\0"),
        ("224", "70000", 224, (70000).to_bytes(4)),
        ("224", "1s", 224, b"\0\1"),
        ("224", "1:Ff", 224, b"\1\xff"),
        ("224", "1, 2", 224, b"1, 2"),
    ],
)
def test_a_value_is_read_as_dnsmasq_reads_it(name, value, code, data):
    assert told(read({name: value})) == {code: data}


@pytest.mark.parametrize(
    ("version", "name", "value", "reason"),
    [
        *(
            (4, code, "10.0.0.1", "only the server")
            for code in ("0", "52", "53", "54", "054", "82")
        ),
        (4, "tag:ipxe,61", "abc", "only the server"),
        *((6, code, "01:02", "only the server") for code in ("2", "3", "7", "12", "25")),
        (4, "256", "a", "no such option"),
        (4, "\N{ARABIC-INDIC DIGIT SIX}", "a", "no such option"),
        (4, "bootfile-url", "a", "no such option"),
        (4, "tag:ipxe6,67", "a", "only the tags"),
        (4, "tag:ipxe,tag:x,67", "a", "only the tags"),
        (4, "tag:!subnet-1,67", "a", "only the tags"),
        (4, "tag:known,encap:54,1", "a", "only the server"),
        (4, "tag:known,encap:x,1", "a", "no number"),
        (6, "tag:known,encap:175,1", "a", "cannot stand before"),
        (4, "tag:known,17,18", "a", "cannot stand before"),
        (4, "dns-server", "0.0.0.0", "dnsmasq's own address"),
        (4, "dns-server", ",", "no value"),
        (4, "router", "", "no value"),
        (4, "mtu", "70000", "16 bits"),
        (4, "121", "10.0.0.0/8", "needs a router"),
        (4, "domain-search", "a..b", "no domain name"),
        (4, "12", "a b", "no host name"),
        (4, "server-ip-address", "255.255.255.255", "broadcast"),
        (4, "client-id", "a", "3 to 128 bytes"),
    ],
)
def test_a_bad_option_is_left_out_with_its_reason(version, name, value, reason):
    result = read({name: value, "224": "kept"}, version)
    [(left_out, why)] = result.left_out
    assert (left_out, reason in why, told(result)) == (name, True, {224: b"kept"})


def test_an_option_that_is_given_by_name_and_by_code_is_sent_once():
    result = read({"17": "first", "root-path": "second"})
    assert told(result) == {17: b"second"}
    assert result.left_out == (("17", "'root-path' is the same option"),)


@pytest.mark.parametrize(
    ("client", "file"), [(Client.NOT_IPXE, "snponly.efi"), (Client.IPXE, SCRIPT)]
)
def test_firmware_and_ipxe_each_get_their_boot_fields(client, file):
    fields = read(IRONIC).boot_fields(client)
    assert fields == {67: file.encode(), 66: b"10.0.0.9", 255: bytes([10, 0, 0, 9])}


@pytest.mark.parametrize(("code", "longest"), [(66, 63), (67, 127)])
def test_a_name_that_is_too_long_for_the_header_is_only_an_option(code, longest):
    fitting, too_long = (read({str(code): "a" * size}) for size in (longest, longest + 1))
    assert code in fitting.boot_fields(Client.IPXE)
    assert (too_long.boot_fields(Client.IPXE), list(told(too_long))) == ({}, [code])


def test_the_untagged_host_name_serves_where_a_server_cannot_vary_it():
    options = {"12": "all", "tag:ipxe,12": "loader"}
    assert told(read(options), Client.IPXE) == {12: b"loader"}
    assert told(read(options, tagged_host_name=False), Client.IPXE) == {12: b"all"}


def test_suboptions_are_joined_if_they_fit():
    options = {"tag:known,encap:175,1": "a", "tag:known,encap:175,2": "b"}
    assert told(read(options)) == {175: b"\2\1b\1\1a\xff"}
    assert told(read(options, longest_option=5)) == {}


def test_a_client_id_is_no_option():
    result = read({"client-id": "01:02:03"})
    assert (result.client_id, told(result)) == (b"\1\2\3", {})
