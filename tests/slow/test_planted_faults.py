"""The simulation must catch each of these faults, or its passing would mean little."""

import pytest

from neutron_lsn.nsx.network.identities import Identities
from neutron_lsn.rpc import network_pages
from tests.simulation.run import run

#: The rarest of the planted faults shows in about one seed of seven. The search ends at the first.
MOST_SEEDS_TO_CATCH = 100


@pytest.mark.parametrize(
    ("part", "stand_in", "complaint"),
    [
        ("kea.watcher.KeaWatcher.look", lambda self: None, "in the end"),
        ("kea.addresses.held_back.holds", lambda *_: {}, " offers "),
        ("kea.api.catalogue.Listing.overlapping", lambda *_, **__: [], ", over "),
        ("haproxy.ledger.Ledger.at_risk", lambda *_: set(), "despite"),
        ("haproxy.watcher.ProxyWatcher.look", lambda self: None, "proxy-"),
    ],
)
def test_a_broken_kea_back_end_is_caught(monkeypatch, part, stand_in, complaint):
    monkeypatch.setattr(f"neutron_lsn.{part}", stand_in)
    failures = (
        run(seed, operations=200, backend="kea").failure for seed in range(MOST_SEEDS_TO_CATCH)
    )
    assert any(complaint in failure for failure in failures if failure)


def test_a_digest_that_misses_a_lost_event_is_caught(monkeypatch):
    def of_the_ids_alone(digest, ports):
        return "".join([digest or "digest", *(port["id"] for port in ports)])

    monkeypatch.setattr(network_pages, "_digest", of_the_ids_alone)
    assert any(run(seed, operations=200).failure for seed in range(MOST_SEEDS_TO_CATCH))


@pytest.mark.parametrize("backend", ["nsx", "kea"])
@pytest.mark.parametrize(
    ("part", "stand_in", "complaints"),
    [
        ("cloud_id.CloudId.owns", lambda *_: True, ("foreign", "another cloud")),
        (
            "rules.deletions.needs_confirmation",
            lambda *_: False,
            ("emptied", "guests", "still has"),
        ),
        ("resources.Port.version", "any", ("changed since",)),
    ],
    ids=["stamps", "guard", "versions"],
)
def test_an_unsafe_agent_is_caught(monkeypatch, part, stand_in, complaints, backend):
    monkeypatch.setattr(f"neutron_lsn.model.{part}", stand_in)
    failures = (run(seed, 200, backend).failure for seed in range(MOST_SEEDS_TO_CATCH))
    assert any(words in failure for failure in failures if failure for words in complaints)


def test_an_agent_that_leaves_identities_to_its_passes_is_caught(monkeypatch):
    monkeypatch.setattr(Identities, "withdraw_stale", lambda self: None)
    failures = (run(seed, operations=200).failure for seed in range(MOST_SEEDS_TO_CATCH))
    assert any("after its end" in failure for failure in failures if failure)
