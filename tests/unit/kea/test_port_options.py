import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neutron_lsn.kea.desired.port_classes import MOST_CLASSES, Census
from neutron_lsn.kea.encoding.fixed_classes import IPXE, NOT_IPXE
from neutron_lsn.kea.encoding.port_options import translate
from neutron_lsn.kea.encoding.records import Identifier, Reservation
from neutron_lsn.model.guest.option_codes import CODES
from neutron_lsn.model.resources import DhcpOption
from tests.dhcp_table.option_rows import IRONIC

MAC = Identifier("hw-address", "fa:16:3e:00:00:01")


def translated(version=4, **options):
    return translate([DhcpOption(name, value, version) for name, value in options.items()], version)


def sent(result):
    return {(p.code, p.client_class): p.data for each in result.options for p in each.parts}


@pytest.mark.parametrize(
    ("version", "name", "value", "reason"),
    [
        (4, "tag:ipxe,12", "a", "depend on a tag"),
        (4, "tag:known,encap:175,1", "a" * 254, "longer than 253"),
        (4, "17", "é" * 127, "longer than 253"),
        (4, "122", "01:05:61", "consists of suboptions"),
        (4, "125", "00:00:00:00:03:01:01:61", "an enterprise's number"),
        (6, "ntp-server", "[2001:db8::1],[2001:db8::2]", "only one suboption"),
        (4, "mtu", "70000", "16 bits"),
    ],
)
def test_a_bad_option_is_left_out_with_its_reason(version, name, value, reason):
    result = translated(version, **{name: value, "224": "kept"})
    [(left_out, why)] = result.left_out
    assert (left_out, reason in why, sent(result)) == (name, True, {(224, ""): b"kept"})


def test_an_untagged_value_is_for_the_clients_that_no_tagged_one_is_for():
    result = translated(**{"tag:!ipxe,ntp-server": "1.1.1.1", "42": "2.2.2.2"})
    assert sent(result) == {(42, NOT_IPXE): b"\1" * 4, (42, IPXE): b"\2" * 4}


def test_the_order_of_the_options_does_not_matter():
    assert translated(**IRONIC) == translated(**dict(reversed(IRONIC.items())))


def test_a_reservation_is_read_as_it_was_written():
    result = translated(**IRONIC, **{"43": "text"})
    wanted = Reservation(MAC, "port", options=tuple(result.options), **result.fields)
    body = json.loads(json.dumps(wanted.as_json(4, 1, {})))
    assert wanted.is_held_as(Reservation.from_json(body), {})
    assert not wanted.is_held_as(Reservation.from_json(body | {"client-classes": []}), {})


def test_a_network_gets_the_classes_that_most_of_its_ports_need():
    def port(number, text):
        key = Identifier("hw-address", str(number))
        return key, Reservation(key, f"port {number}", **translated(**{"43": text}).fields)

    table = dict(port(n, f"text {n // 2}") for n in range(2 * MOST_CLASSES))
    census = Census()
    for more, named in (({}, []), (dict([port(-1, "a text")]), ["port -1"]), ({}, [])):
        census.update({"subnet": table | more}, {})
        assert list(census.crowded_out()) == named


def ports_of(project, options):
    keys = (Identifier("hw-address", f"{project} {n}") for n in range(len(options)))
    return {
        key: Reservation(key, key.value, project_id=project, **translated(**each).fields)
        for key, each in zip(keys, options, strict=True)
    }


def test_a_project_keeps_its_share_of_the_classes_whatever_came_first():
    greedy = ports_of("greedy", [{"43": f"a{n // 3}"} for n in range(3 * MOST_CLASSES)])
    modest = ports_of("modest", [{"17": "x" * 250}, *({"43": f"z{n}"} for n in range(31))])
    outcomes = []
    for first in (greedy, modest):
        census = Census()
        for table in (first, greedy | modest):
            census.update({"subnet": table}, {"subnet": frozenset()})
        outcomes.append((census.crowded_out(), sorted(map(str, census.bodies()["subnet"]))))
    named, bodies = outcomes[0]
    assert outcomes[1] == outcomes[0]
    assert ({port.split()[0] for port in named}, len(named), len(bodies)) == ({"greedy"}, 96, 64)


def test_a_port_is_named_if_it_loses_its_class_for_small_replies():
    options = [{"17": "x" * 250}, {"17": "fits"}, *({"43": f"a{n}"} for n in range(MOST_CLASSES))]
    census = Census()
    census.update({"subnet": ports_of("p", options)}, {})
    [(port, why)] = census.crowded_out().items()
    assert (port, "576 bytes" in why) == ("p 0", True)


def test_61_is_the_client_id_only_in_dhcpv4():
    assert translated(4, **{"61": "01:02:03"}).client_id == ("client-id", "01:02:03")
    assert sent(translated(6, **{"61": "00:07"})) == {(61, ""): b"\0\7"}


@given(
    st.sampled_from([4, 6]),
    st.sampled_from(["", "", "tag:ipxe,", "tag:!ipxe6,", "tag:!x,encap:43,", "tag:!x,vi-encap:9,"]),
    st.text() | st.integers(0, 300).map(str) | st.sampled_from([*CODES[4], *CODES[6], "client-id"]),
    st.text(st.characters()) | st.text('0123456789.,:/[]" af'),
)
def test_any_option_is_either_taken_or_left_out(version, before, name, value):
    result = translate([DhcpOption(before + name, value, version)], version)
    assert bool(result.options or result.fields or result.client_id) != bool(result.left_out)
