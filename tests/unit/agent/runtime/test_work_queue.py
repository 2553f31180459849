import pytest

from neutron_lsn.agent.runtime.work_queue import Backoff, WorkQueue


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def queue(clock):
    return WorkQueue(background_slots=1, backoff=Backoff(first=1, longest=8), clock=clock)


def test_a_burst_merges(queue):
    for key in "aaab":
        queue.add(key)
    assert [queue.poll(), queue.poll(), queue.poll()] == ["a", "b", None]


def test_a_key_added_while_it_runs_goes_to_nobody_else_and_runs_again(queue):
    queue.add("a")
    queue.poll()
    queue.add("a")
    assert queue.poll() is None
    queue.done("a")
    assert queue.poll() == "a"


def test_background_work_goes_last_and_takes_only_its_slots(queue):
    queue.add("x", background=True)
    queue.add("y", background=True)
    queue.add("a")
    assert [queue.poll(), queue.poll(), queue.poll()] == ["a", "x", None]
    queue.add("y")
    assert queue.poll() == "y"


def test_retries_come_later_each_time_up_to_a_limit(queue, clock):
    queue.add("a")
    assert queue.poll() == "a"
    for ceiling in (1, 2, 4, 8, 8):
        queue.failed("a")
        clock.now += ceiling * 0.49
        assert queue.poll() is None
        clock.now += ceiling * 0.52
        assert queue.poll() == "a"


def test_an_event_shortens_the_back_off_without_removing_it(queue, clock):
    queue.add("a")
    for _ in range(4):
        clock.now += 10
        queue.failed(queue.poll())
    queue.add("a")
    assert queue.poll() is None
    clock.now += 1
    assert queue.poll() == "a"


def test_a_closed_queue_hands_out_its_urgent_work_and_no_more(queue):
    queue.add("x", background=True)
    queue.add("a")
    queue.close()
    assert [queue.get(), queue.get()] == ["a", None]


def test_slow_keys_leave_workers_free_until_they_are_quick_again(queue, clock):
    for key in "ab":
        queue.add(key)
        queue.add(queue.poll())
    clock.now += 6
    assert queue.longest_run_seconds() == 6
    for key in "ab":
        queue.done(key)
    queue.add("c")
    assert [queue.poll(), queue.poll(), queue.poll()] == ["c", "a", None]
    queue.done("a")
    queue.add("a")
    assert [queue.poll(), queue.poll()] == ["a", "b"]


def test_delays_are_jittered():
    assert len({Backoff().delay(3) for _ in range(10)}) > 1
