"""When a listener gives way to the workers."""

import pytest

from neutron_lsn.rpc.broker import pacing


class Clock:
    def __init__(self):
        self.now = 0.0
        self.pauses = []

    def monotonic(self):
        return self.now

    thread_time = monotonic

    def sleep(self, seconds):
        self.pauses.append(seconds)
        self.now += seconds


@pytest.fixture
def pauses_after(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(pacing, "time", clock)

    @pacing.Pacer().reading_a_message()
    def read(seconds):
        clock.now += seconds

    def read_all(costs):
        for seconds in costs:
            read(seconds)
        return clock.pauses

    return read_all


def test_a_burst_is_read_whole_so_that_its_events_are_written_together(pauses_after):
    assert pauses_after([0.0004] * 500) == []


def test_a_flood_of_cheap_messages_gives_way_four_times_a_second(pauses_after):
    assert pauses_after([1 / 1024] * 2048) == [0] * 8


def test_a_flood_of_costly_messages_takes_half_the_processor(pauses_after):
    assert pauses_after([0.125] * 4) == [0.125] * 4
