import pytest
from hypothesis import given
from hypothesis import strategies as st

from neutron_lsn.kea.option_codes import CODES
from neutron_lsn.kea.port_options import translate
from neutron_lsn.model.resources import DhcpOption


def translated(version=4, **options):
    return translate([DhcpOption(name, value, version) for name, value in options.items()], version)


def sent(result):
    return {(p.code, p.client_class): p.data for each in result.options for p in each.parts}


@pytest.mark.parametrize(
    ("name", "value", "code", "data"),
    [
        (" Bootfile-Name ", r" a, \b ", 67, rb" a, \b "),
        ("67", '"a b"', 67, b"a b"),
        ("tftp-server", "10.0.0.9", 66, b"10.0.0.9"),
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
    assert sent(translated(**{name: value})) == {(code, ""): data}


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
        (4, "tag:ipxe,server-ip-address", "10.0.0.1", "depend on a tag"),
        (4, "dns-server", "0.0.0.0", "dnsmasq's own address"),
        (4, "dns-server", ",", "no value"),
        (4, "router", "", "no value"),
        (4, "mtu", "70000", "16 bits"),
        (4, "121", "10.0.0.0/8", "needs a router"),
        (4, "domain-search", "a..b", "no domain name"),
        (4, "12", "a b", "no host name"),
        (4, "17", "é" * 127, "longer than 253"),
        (4, "server-ip-address", "255.255.255.255", "broadcast"),
        (4, "43", "01:05:61", "consists of suboptions"),
        (4, "client-id", "a", "3 to 128 bytes"),
        (6, "ntp-server", "[2001:db8::1],[2001:db8::2]", "only one suboption"),
    ],
)
def test_a_bad_option_is_left_out_with_its_reason(version, name, value, reason):
    result = translated(version, **{name: value, "224": "kept"})
    [(left_out, why)] = result.left_out
    assert (left_out, reason in why, sent(result)) == (name, True, {(224, ""): b"kept"})


def test_an_untagged_value_is_for_the_clients_that_no_tagged_one_is_for():
    result = translated(**{"tag:!ipxe,67": "undionly.kpxe", "bootfile-name": "script"})
    expected = {(67, "neutron-lsn-not-ipxe"): b"undionly.kpxe", (67, "neutron-lsn-ipxe"): b"script"}
    assert (sent(result), result.fields) == (expected, {})


def test_an_option_with_suboptions_has_one_value_for_all_tags():
    result = translated(**{"tag:ipxe,43": "01:01:61", "tag:!ipxe,43": "01:01:62"})
    assert sent(result) == {(43, "neutron-lsn-ipxe"): b"", (1, "neutron-lsn-ipxe"): b"a"}
    assert [name for name, _ in result.left_out] == ["tag:!ipxe,43"]


def test_61_is_the_client_id_only_in_dhcpv4():
    assert translated(4, **{"61": "01:02:03"}).client_id == ("client-id", "01:02:03")
    assert sent(translated(6, **{"61": "00:07"})) == {(61, ""): b"\0\7"}


def test_an_option_that_is_given_by_name_and_by_code_is_sent_once():
    result = translated(**{"67": "first", "bootfile-name": "second"})
    assert (sent(result), len(result.left_out)) == ({(67, ""): b"first"}, 1)


@given(
    st.sampled_from([4, 6]),
    st.text() | st.integers(0, 300).map(str) | st.sampled_from([*CODES[4], *CODES[6], "client-id"]),
    st.text(st.characters()) | st.text('0123456789.,:/[]" af'),
)
def test_any_option_is_either_taken_or_left_out(version, name, value):
    result = translate([DhcpOption(name, value, version)], version)
    assert bool(result.options or result.fields or result.client_id) != bool(result.left_out)
