import types

import pytest

from neutron_lsn.backend.errors import BackendUnreachable, RetryLater
from neutron_lsn.kea.api.server import Server
from neutron_lsn.kea.api.working_copy import COPY, SPARE
from neutron_lsn.kea.settings import KeaSettings
from neutron_lsn.kea.upkeep.saving import savers
from tests.support.kea.model import KeaModel


class Saving:
    """Servers on a clock of our own. `writes` has the time, the server and the file of each."""

    def __init__(self, monkeypatch):
        self.now, self.writes, self.is_writer = 0, [], True
        #: Called in the middle of each write. It may return a reply.
        self.meanwhile = lambda number, file: None
        clock = types.SimpleNamespace(monotonic=lambda: self.now, sleep=self.wait)
        for module in ("upkeep.saving", "api.server"):
            monkeypatch.setattr(f"neutron_lsn.kea.{module}.time", clock)

    def start(self, persist, versions=(4,), *, on_copy=False):
        self.models = [KeaModel(v, f"/kea-{n}", lambda: self.now) for n, v in enumerate(versions)]
        settings = KeaSettings({}, (), persist=persist)
        self.servers = [
            Server(m.url, m.version, self._transport(n), settings, self._require_write_access)
            for n, m in enumerate(self.models)
        ]
        for model in self.models * on_copy:
            mark = {"name": COPY, "user-context": {SPARE: "spare"}}
            model.ask("network{}-add", {"shared-networks": [mark]})
        self.wait(100)
        self.savers = list(savers(self.servers, settings).values())
        return self.servers[0], self.savers[0]

    def wait(self, seconds):
        self.now += seconds

    def tick(self):
        self.wait(2)
        for server, saver in zip(self.servers, self.savers, strict=True):
            server.probe()
            saver.save_if_due()

    def files(self):
        """Those written since the last call."""
        writes, self.writes = self.writes, []
        return [file for _, _, file in writes]

    def _require_write_access(self):
        if not self.is_writer:
            raise RetryLater("another agent writes")

    def _transport(self, number):
        def send(request, timeout):
            if request["command"] != "config-write":
                return self.models[number].send(request, timeout)
            file = request.get("arguments", {}).get("filename", "main")
            self.writes.append((self.now, number, file))
            return self.meanwhile(number, file) or {"result": 0, "arguments": {"size": 900}}

        return types.SimpleNamespace(send=send)


@pytest.fixture
def saving(monkeypatch):
    return Saving(monkeypatch)


@pytest.mark.parametrize(
    ("persist", "on_copy", "files"),
    [
        (None, False, []),
        (None, True, ["spare", "main"]),
        (True, False, ["main"]),
        (True, True, ["spare", "main"]),
        (False, False, []),
        (False, True, []),
    ],
)
def test_an_agent_that_starts_saves_once_what_persist_allows(saving, persist, on_copy, files):
    server, saver = saving.start(persist, on_copy=on_copy)
    assert saver.covers(0) == (persist is False)
    server.probe()
    assert saver.covers(0) == (not files)
    for _ in range(5):
        saving.tick()
    assert (saving.files(), saver.covers(0)) == (files, True)
    server.revision += 1
    assert (saver.covers(0), saver.covers(1)) == (True, not files)
    saving.tick()
    assert (saving.files(), saver.covers(1)) == (files, True)


@pytest.mark.parametrize(("takes", "rest"), [(1, 20), (10, 200), (120, 300)])
def test_kea_rests_after_saving_but_not_for_ever(saving, takes, rest):
    server, saver = saving.start(True)
    saving.meanwhile = lambda *_: saving.wait(takes)
    while len(saving.writes) < 3:
        server.revision += 1
        saver.save_if_due()
        saving.wait(1)
    assert saving.writes[2][0] - saving.writes[1][0] == rest
    saving.files()
    saving.models[0].restart()
    saving.wait(takes)
    saving.tick()
    assert saving.files() == ["main"]


@pytest.mark.parametrize("is_cut_off", [False, True])
def test_one_save_that_stalls_does_not_delay_the_next(saving, is_cut_off):
    server, saver = saving.start(True)
    saving.tick()

    def stall(*_):
        saving.wait(120)
        if is_cut_off:
            raise BackendUnreachable("it has not answered")

    for saving.meanwhile in (stall, lambda *_: None):
        server.revision += 1
        saving.tick()
    assert (saver.covers(server.revision), saver.problem) == (True, None)


@pytest.mark.parametrize(
    ("persist", "on_copy", "expected"),
    [(True, False, True), (True, True, False), (None, False, False)],
)
def test_the_operators_file_is_written_only_without_a_working_copy(
    saving, persist, on_copy, expected
):
    _, saver = saving.start(persist, on_copy=on_copy)
    saving.tick()
    assert saver.writes_own_file is expected


def test_an_agent_that_becomes_the_writer_again_saves_what_its_peer_left(saving):
    _, saver = saving.start(True)
    saving.tick()
    saving.is_writer = False
    saving.tick()
    assert (saving.files(), saver.covers(0)) == (["main"], False)
    saving.is_writer = True
    saving.tick()
    assert (saving.files(), saver.covers(0)) == (["main"], True)


def test_a_save_during_which_the_server_restarts_covers_nothing(saving):
    _, saver = saving.start(True)
    saving.meanwhile = lambda *_: saving.models[0].restart()
    saving.tick()
    assert (saving.files(), saver.covers(0)) == (["main"], False)


@pytest.mark.parametrize(("stalls", "in_between"), [(1, [2]), (20, [1, 2])])
def test_a_pair_takes_turns_unless_one_of_them_hangs(saving, stalls, in_between):
    saving.start(True, (4, 4, 6))

    def let_the_others_try(number, _):
        if number == 0:
            saving.wait(stalls)
            for saver in saving.savers[1:]:
                saver.save_if_due()

    saving.meanwhile = let_the_others_try
    saving.savers[0].save_if_due()
    assert [number for _, number, _ in saving.writes] == [0, *in_between]
    saving.tick()
    assert sorted(number for _, number, _ in saving.writes) == [0, 1, 2]


def test_on_a_full_disk_the_one_whole_file_is_left_alone(saving):
    _, saver = saving.start(None, on_copy=True)
    broken_off = {"result": 0, "arguments": {"size": -1}}
    saving.meanwhile = lambda _, file: file == "main" and broken_off
    saving.tick()
    saving.tick()
    assert (saving.files(), saver.covers(0)) == (["spare", "main", "main"], False)
    assert "disk space" in saver.problem
    saving.meanwhile = lambda *_: None
    saving.tick()
    assert (saver.problem, saver.covers(0)) == (None, True)


@pytest.mark.parametrize(("takes", "spares"), [(0.01, 2), (1, 1)])
def test_a_quick_spare_file_catches_up_with_a_change_once(saving, takes, spares):
    server, _ = saving.start(None, on_copy=True)

    def change(*_):
        saving.wait(takes)
        server.revision += 1

    saving.meanwhile = change
    saving.tick()
    assert saving.files() == ["spare"] * spares + ["main"]
