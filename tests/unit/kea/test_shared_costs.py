"""What networks share must not make each one's pass slower as networks are added."""

from unittest.mock import Mock

from neutron_lsn.kea.addresses import relays
from neutron_lsn.kea.api.classes import Classes
from neutron_lsn.kea.desired.auxiliary import Signpost
from neutron_lsn.model.rules.eligibility import OVERLAPS


def test_networks_share_a_listing_of_classes_until_one_is_written():
    server, since = Mock(version=4), object()
    classes = Classes(server, "cloud")
    names = {classes.prefix_of(key): classes.prefix_of(key) + "digest" for key in "ab"}
    server.read.return_value = {"client-classes": [{"name": each} for each in names.values()]}
    for prefix, name in names.items():
        assert classes.names(prefix, since) == {name}
    assert server.read.call_count == 1
    classes.delete(name)
    classes.names(prefix, since)
    classes.names(prefix, object())
    assert server.read.call_count == 3


def test_a_signpost_that_stands_is_not_compared_with_others_again(monkeypatch):
    attempt = Mock(is_fresh=False, **{"overlapping.return_value": []})
    shared = relays.Relays(Mock(**{"rival.return_value": None}), (), Mock())
    posts = [Signpost(f"10.{n}.0.0/24", "subnet", None, False, False) for n in range(2)]
    for n, post in enumerate(posts):
        shared.take(f"network {n}", [post], attempt)
    assert shared.take("late", posts[:1], attempt) == {posts[0]: OVERLAPS}
    monkeypatch.setattr(relays, "overlap", overlap := Mock())
    assert shared.take("network 0", posts[:1], attempt) == {posts[0]: None}
    overlap.assert_not_called()
