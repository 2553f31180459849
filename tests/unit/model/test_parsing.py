import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neutron_lsn.model.messages.events import mentioned_ids, parse_events
from neutron_lsn.model.messages.fields import MalformedPayload
from tests.support.payloads import NET, network, port, subnet

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
BODIES = {"port": port(), "subnet": subnet(), "network": network()}
FIELDS = [(kind, field) for kind, body in BODIES.items() for field in body]


@pytest.mark.parametrize(
    ("method", "payload", "field"),
    [
        ("port.create.end", None, "payload"),
        ("port.create.end", {}, "payload.port"),
        ("port.create.end", {"port": port(mac_address="fa:16")}, "payload.port.mac_address"),
        ("port.create.end", {"port": port(fixed_ips=None)}, "payload.port.fixed_ips"),
        ("port.create.end", {"ports": [port(), port(id=7)]}, "payload.ports[1].id"),
        ("port.update.end", {"port": port(revision="2")}, "payload.port.revision_number"),
        ("port.delete.end", {"port_id": "../x"}, "payload.port_id"),
        ("subnet.update.end", {"subnet": subnet(cidr="10.0.0.0/33")}, "payload.subnet.cidr"),
        ("network.update.end", {"network": network(mtu=True)}, "payload.network.mtu"),
    ],
)
def test_the_bad_field_is_named(method, payload, field):
    with pytest.raises(MalformedPayload) as caught:
        parse_events(method, payload)
    assert caught.value.field == field


def test_unknown_fields_and_event_types_are_ignored():
    plain = parse_events("port.create.end", {"port": port()})
    assert parse_events("port.create.end", {"port": port(new=[1]), "priority": 5}) == plain
    assert parse_events("port.create.start", None) == []


def test_addresses_and_macs_become_canonical():
    body = port("A", "2001:DB8:0:0::0A", mac_address="FA-16-3E-00-00-0A")
    [event] = parse_events("port.create.end", {"port": body})
    assert event.port.mac_address == "fa:16:3e:00:00:0a"
    assert event.port.fixed_ips[0].ip_address == "2001:db8::a"


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.sampled_from(FIELDS), JSON)
def test_any_value_in_any_field_parses_or_is_named(place, value):
    kind, field = place
    payload = {kind: BODIES[kind] | {field: value}}
    try:
        blamed = None if parse_events(f"{kind}.update.end", payload) else "no event"
    except MalformedPayload as error:
        blamed = error.field
    assert blamed is None or blamed.startswith(f"payload.{kind}.{field}")
    assert NET in mentioned_ids(payload) or field in ("id", "network_id")
