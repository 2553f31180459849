"""Coroutines on a simulated clock, which stand in for the agent's threads and for `time`.

As under eventlet, a thread gives way only where it waits. The seed picks who goes next.
"""

import concurrent.futures._base
import contextlib
import heapq
import itertools
import sys
import threading
import time
import types
from unittest import mock

import greenlet
import tenacity.nap

#: No simulated agent uses HTTP, but an earlier test may have started the thread of its deadlines.
_ON_THE_REAL_CLOCK = ("neutron_lsn.nsx.simulator", "neutron_lsn.http_client")


class Killed(BaseException):
    pass


class Process:
    def __init__(self, name):
        self.name = name
        self.is_alive = True
        self.paused_until = 0
        self.fibers = []


class Fiber(greenlet.greenlet):
    #: Counts its waits, so that the timeout of one that has ended wakes no later one.
    waits = 0


class Scheduler:
    def __init__(self, chance):
        self.now = 0.0
        self.failure = None
        self._chance = chance
        self._timers = []
        self._order = itertools.count()
        self._hub = greenlet.getcurrent()

    def after(self, seconds, action):
        """`action` must not wait."""
        due = self.now + seconds, self._chance.random(), next(self._order), action
        heapq.heappush(self._timers, due)

    def spawn(self, process, function):
        def run():
            try:
                function()
            except Killed:
                pass
            except Exception as error:  # noqa: BLE001 (`run_for` raises it again)
                self.fail(error)
            process.fibers.remove(fiber)

        fiber = Fiber(run, parent=self._hub)
        fiber.process, fiber.locals = process, {}
        process.fibers.append(fiber)
        self.wake(fiber)
        return fiber

    def wake(self, fiber, delay=0):
        waits = fiber.waits

        def resume():
            if fiber.waits != waits or fiber.dead or not fiber.process.is_alive:
                return
            if fiber.process.paused_until > self.now:
                self.after(fiber.process.paused_until - self.now + 1e-6, resume)
            else:
                fiber.waits += 1
                fiber.switch()

        self.after(delay, resume)

    def wait(self, timeout=None):
        """Until `wake`, or the timeout."""
        fiber = greenlet.getcurrent()
        if not fiber.process.is_alive:
            raise Killed
        if timeout is not None:
            self.wake(fiber, max(timeout, 1e-6))  # Less might not move a float clock.
        self._hub.switch()

    def kill(self, process):
        process.is_alive = False
        for fiber in list(process.fibers):
            if fiber:
                fiber.throw(Killed)

    def fail(self, error):
        """The agent would catch an exception, so it is raised between two steps."""
        self.failure = self.failure or error

    def run_for(self, seconds):
        end = self.now + seconds
        while self._timers and self._timers[0][0] <= end and not self.failure:
            self.now, _, _, action = heapq.heappop(self._timers)
            action()
        if self.failure:
            raise self.failure
        self.now = end

    @contextlib.contextmanager
    def installed(self):
        """In the modules of the product that are loaded."""
        clock = types.SimpleNamespace(
            monotonic=lambda: self.now,
            time=lambda: self.now,
            clock_gettime=lambda _: self.now,
            CLOCK_BOOTTIME=None,
            sleep=self.wait,
        )
        stand_ins = {"time": (time, clock), "threading": (threading, _threading_on(self))}
        modules = [
            module
            for name, module in sys.modules.items()
            if name.startswith("neutron_lsn.") and not name.startswith(_ON_THE_REAL_CLOCK)
        ]
        with contextlib.ExitStack() as stack:
            for module in (*modules, tenacity.nap, concurrent.futures._base):
                for name, (real, stand_in) in stand_ins.items():
                    if vars(module).get(name) is real:
                        stack.enter_context(mock.patch.object(module, name, stand_in))
            for function in _with_the_real_clock_as_default(modules):
                stack.callback(setattr, function, "__defaults__", function.__defaults__)
                function.__defaults__ = tuple(
                    clock.monotonic if value is time.monotonic else value
                    for value in function.__defaults__
                )
            yield


def _with_the_real_clock_as_default(modules):
    classes = (value for m in modules for value in vars(m).values() if isinstance(value, type))
    functions = dict.fromkeys(vars(kind).get("__init__") for kind in classes)
    return [
        function
        for function in functions
        if any(value is time.monotonic for value in getattr(function, "__defaults__", None) or ())
    ]


def _threading_on(scheduler):
    class Condition:
        """It needs no lock: nobody gives way while holding one, other than in `wait`."""

        def __init__(self):
            self._waiting = []

        def __enter__(self):
            return self

        def __exit__(self, *exception):
            pass

        def wait(self, timeout=None):
            self._waiting.append(fiber := greenlet.getcurrent())
            scheduler.wait(timeout)
            if fiber in self._waiting:
                self._waiting.remove(fiber)

        def notify(self):
            if self._waiting:
                scheduler.wake(self._waiting.pop(0))

        def notify_all(self):
            while self._waiting:
                self.notify()

    class Lock:
        def __init__(self):
            self._is_held, self._released = False, Condition()

        def __enter__(self):
            while self._is_held:
                self._released.wait()
            self._is_held = True

        def __exit__(self, *exception):
            self._is_held = False
            self._released.notify()

        def locked(self):
            return self._is_held

    class Event:
        def __init__(self):
            self._is_set, self._changed = False, Condition()

        def is_set(self):
            return self._is_set

        def set(self):
            self._is_set = True
            self._changed.notify_all()

        def clear(self):
            self._is_set = False

        def wait(self, timeout=None):
            if not self._is_set:
                self._changed.wait(timeout)
            return self._is_set

    class Thread:
        def __init__(self, target, name, daemon):
            self._target, self._has_ended = target, Event()

        def start(self):
            scheduler.spawn(greenlet.getcurrent().process, self._run)

        def join(self, timeout=None):
            self._has_ended.wait(timeout)

        def _run(self):
            self._target()
            self._has_ended.set()

    class Local:
        def __getattr__(self, name):
            try:
                return greenlet.getcurrent().locals[self, name]
            except KeyError:
                raise AttributeError(name) from None

        def __setattr__(self, name, value):
            greenlet.getcurrent().locals[self, name] = value

    return types.SimpleNamespace(
        Condition=Condition, Lock=Lock, Event=Event, Thread=Thread, local=Local
    )
