import types

import pytest

from neutron_lsn.kea.saving import Saver
from neutron_lsn.kea.server import Server
from neutron_lsn.kea.settings import KeaSettings
from tests.support.kea_model import KeaModel


@pytest.mark.parametrize(("takes", "next_save"), [(1, 20), (10, 200), (120, 300)])
def test_kea_rests_after_saving_but_not_for_ever(monkeypatch, takes, next_save):
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("neutron_lsn.kea.saving.time", clock)
    kea, saves = KeaModel(4, "http://kea-1:8004/"), []

    def write_file(_):
        saves.append(clock.now)
        clock.now += takes

    kea._do_config_write = write_file
    settings = KeaSettings({4: [kea.url]}, ("rack1",))
    server = Server(kea.url, 4, kea, settings, lambda: None)
    saver = Saver(server, persist=True)
    while len(saves) < 2:
        server.is_unsaved = True
        saver.save_if_due()
        clock.now += 1
    assert saves == [0, next_save]
