"""What a back end gets by composing services, and by writing to its servers side by side."""

import threading

import pytest

from neutron_lsn.agent.ownership.fence import WriteFence
from neutron_lsn.backend.contract import Checked, Lsn, Result
from neutron_lsn.backend.errors import BackendUnreachable, RetryLater
from neutron_lsn.backend.kit.services import ServiceBackend, ServiceLsn, holding_back
from neutron_lsn.backend.kit.threads import side_by_side
from neutron_lsn.backend.optional import Caching, Contested, Metadata, call
from neutron_lsn.model.findings import IN_THE_BACK_END
from neutron_lsn.model.lsn import Unserved
from neutron_lsn.model.resources import Port

A, B = (Port(name, "network", "fa:16:3e:00:00:01") for name in "AB")


class Part(Lsn):
    """It has only the contract's core."""

    def __init__(self, name, calls, outcome=None):
        self.name, self.calls, self.outcome = name, calls, outcome or holding_back([])

    def apply(self, desired):
        self.calls.append(self.name)
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome

    def diff(self, desired):
        return []

    def remove(self):
        return bool(self.apply(None))


def test_a_port_is_served_once_every_service_says_so():
    waiting = Unserved.of_port(A.id, "it waits")
    lsn = ServiceLsn(Part("dhcp", []), Part("dns", [], holding_back([waiting])))
    result = lsn.apply(None)
    assert (result.is_served(A), result.is_served(B), result.unserved) == (False, True, [waiting])
    assert ServiceLsn(Part("dhcp", [], Result()), Part("dns", [])).apply(None).is_served is None


@pytest.mark.parametrize("failing", ["dhcp", "metadata"])
def test_a_service_that_fails_holds_up_no_other(failing):
    calls, outage = [], {failing: BackendUnreachable(failing)}
    lsn = ServiceLsn(*(Part(name, calls, outage.get(name)) for name in ("dhcp", "metadata")))
    with pytest.raises(BackendUnreachable, match=failing):
        lsn.apply(None)
    with pytest.raises(BackendUnreachable, match=failing):
        lsn.remove()
    assert calls == ["dhcp", "metadata", "metadata", "dhcp"]


def test_an_optional_method_is_called_without_the_rest_of_its_protocol():
    class Withdrawing(Part):
        def withdraw_identities(self):
            self.calls.append(self.name)

    calls = []
    lsn = ServiceLsn(Part("dhcp", calls), Withdrawing("metadata", calls))
    call(lsn, Metadata.invalidate_identities)
    call(lsn, Metadata.withdraw_identities)
    assert (calls, call(lsn, Caching.may_exist)) == (["metadata"], True)


def test_only_the_first_service_is_inspected_by_default_and_all_prefetch():
    class Prefetching(Part):
        def prefetch(self, *, create):
            self.calls.append((self.name, create))

    calls = []
    lsn = ServiceLsn(Part("dhcp", calls), Prefetching("dns", calls))
    call(lsn, Contested.prefetch, create=True)
    assert calls == [("dns", True)]
    assert [finding.link for finding in lsn.inspect_port(None, A)] == list(IN_THE_BACK_END)


def test_a_back_end_answers_for_all_its_services():
    class Service:
        def __init__(self, checked):
            self.check, self.network_ids = lambda: checked, lambda: {checked.summary}

    class Composed(ServiceBackend):
        services = Service(Checked("a", ["old"])), Service(Checked("b", degraded="one is down"))
        from_config = lsn = None

    assert Composed().check() == Checked("a; b", ["old"], "one is down")
    assert (Composed().network_ids(), Composed().request_counts()) == ({"a", "b"}, {})


def test_servers_are_written_at_once_and_each_failure_is_returned():
    everyone, failure = threading.Barrier(3, timeout=30), BackendUnreachable()

    def write(server):
        everyone.wait()
        if server == "b":
            raise failure

    assert side_by_side(write, "abc") == {"b": failure}


def test_one_servers_wait_hides_no_bug_with_another():
    def write(server):
        raise {"a": RetryLater, "b": KeyError}[server]

    with pytest.raises(KeyError):
        side_by_side(write, "ab")


def test_no_writer_of_a_pass_may_write_once_its_term_has_ended():
    fence, written = WriteFence(60), []

    def write(server):
        fence.require()
        written.append(server)

    fence.begin_pass()
    fence.begin_term()
    with pytest.raises(RetryLater):
        side_by_side(write, "ab")
    assert written == []
