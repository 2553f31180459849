"""The agent's state as Prometheus metrics. A scrape asks nothing of any other service."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ...backend.optional import Running, call
from ...rpc.broker.intake import Intake
from ..core import Agent
from .health import Health
from .pool_use import PoolUse

#: One number, or numbers by their labels.
_Values = float | Mapping[Any, float]


class AgentMetrics(Collector):
    def __init__(self, agent: Agent, intake: Intake, health: Health) -> None:
        self._agent = agent
        self._intake = intake
        self._health = health
        self._pool_use = PoolUse(agent.cache)

    def collect(self) -> Iterator[Metric]:
        yield from self._events()
        yield from self._work()
        yield from self._networks()
        yield from self._agent.readiness.seconds.collect()
        well = {part: problem is None for part, problem in self._health.problems().items()}
        yield _gauge("healthy", "1 if the part answers, as on /health.", well, "part")

    def _events(self) -> Iterator[Metric]:
        feeds, intake = self._agent.notifier.feeds, self._intake
        handled = {name: feed.handled for name, feed in feeds.items()}
        malformed = {name: feed.malformed for name, feed in feeds.items()}
        yield _counter("events", "Messages taken from the broker.", handled, "feed")
        yield _counter("malformed_events", "Those that could not be read.", malformed, "feed")
        yield _counter("refused_messages", "Those beyond the limits.", intake.refused)
        yield _counter("resubscriptions", "Queues consumed anew.", intake.resubscriptions)

    def _work(self) -> Iterator[Metric]:
        agent = self._agent
        requests = f"{agent.backend.name}_requests"
        sent = call(agent.backend, Running.request_counts)
        depths = agent.triggers.passes.depths()
        yield _gauge("queue_depth", "Networks that need work.", depths, "lane")
        yield _gauge("unreported_ports", "Served, and not yet reported.", agent.readiness.backlog)
        yield _counter(requests, "Attempts, with retries.", sent, "method", "outcome")
        yield _counter("ipam_calls", "Calls to the driver.", agent.ipam.counts, "call", "outcome")
        yield _counter("resyncs", "Readings of the whole cloud.", agent.resyncs.completed)
        yield _counter("repairs", "Writes that no event asked for.", agent.status.repairs, "store")

    def _networks(self) -> Iterator[Metric]:
        cache, status = self._agent.cache, self._agent.status
        held_back = len(self._agent.orphans.held_back)
        yield _gauge("disabled", "1 if the agent is disabled in Neutron.", self._agent.is_disabled)
        yield _gauge("hosted_networks", "Scheduled to this agent.", cache.scheduled_count())
        yield _gauge("ports", "Ports that this agent follows.", cache.port_count())
        yield _gauge("waiting_networks", "Their last pass failed.", len(status.waiting))
        yield _gauge("unserved_networks", "They lack something.", status.unserved_count())
        yield _gauge("unserved_ports", "They are left out.", status.unserved_ports(), "fault")
        yield _gauge("unconfirmed_deletions", "Networks that await net-sync.", held_back)
        sizes, used = self._pool_use.measure()
        labels = ("network_id", "subnet_id", "cidr")
        yield _gauge("pool_size", "Addresses in a subnet's allocation pools.", sizes, *labels)
        yield _gauge("pool_used", "Those of them that ports hold.", used, *labels)


def _counter(name: str, meaning: str, values: _Values, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"neutron_lsn_{name}", meaning, labels=labels), values)


def _gauge(name: str, meaning: str, values: _Values, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"neutron_lsn_{name}", meaning, labels=labels), values)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: _Values) -> Metric:
    for key, value in (dict(values) if isinstance(values, Mapping) else {(): values}).items():
        family.add_metric([key] if isinstance(key, str) else key, value)
    return family
