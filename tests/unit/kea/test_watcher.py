import types

import pytest

from neutron_lsn.kea.catalogue import Catalogue
from neutron_lsn.kea.server import Server
from neutron_lsn.kea.settings import KeaSettings
from neutron_lsn.kea.watcher import Watcher
from neutron_lsn.model.cloud_id import CloudId
from tests.support.kea_model import KeaModel


@pytest.mark.parametrize(("takes", "next_save"), [(1, 20), (10, 200), (120, 300)])
def test_kea_rests_after_saving_but_not_for_ever(monkeypatch, takes, next_save):
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("neutron_lsn.kea.watcher.time", clock)
    kea, saves = KeaModel(4, "http://kea-1:8004/"), []

    def write_file(_):
        saves.append(clock.now)
        clock.now += takes

    kea._do_config_write = write_file
    settings = KeaSettings({4: [kea.url]}, ("rack1",))
    server = Server(kea.url, 4, kea, settings, lambda: None)
    agent = types.SimpleNamespace(audit_all=lambda: None)
    watcher = Watcher(Catalogue(server, settings, CloudId), agent, persist=True)
    while len(saves) < 2:
        server.is_unsaved = True
        watcher._look()
        clock.now += 1
    assert saves == [0, next_save]
