"""A library that has renamed something private stops the start, and is named."""

import pkgutil

import amqp
import oslo_messaging
import pytest
from oslo_config import cfg

from neutron_lsn.agent.service import Service
from neutron_lsn.conf.loading import ConfigError, load
from neutron_lsn.rpc.broker import hooks
from neutron_lsn.rpc.errors import BusMisconfigured


@pytest.mark.parametrize("hook", hooks._HOOKS)
def test_a_renamed_hook_stops_the_start(monkeypatch, tmp_path, hook):
    (file := tmp_path / "a.conf").write_text("[database]\nconnection = sqlite://")
    service = Service(load([f"--config-file={file}"]), "fake:")
    owner, _, name = hook.replace(":", ".").rpartition(".")
    owner = pkgutil.resolve_name(owner)
    for each in getattr(owner, "__mro__", [owner]):
        if name in vars(each):
            monkeypatch.delattr(each, name)
    with pytest.raises(ConfigError, match=rf"^(oslo.messaging|kombu) \d.*: it lacks .*\.{name};"):
        service.start()


def test_an_amqp_that_would_ignore_our_frame_handler_is_refused(monkeypatch):
    monkeypatch.setattr(amqp.Connection, "__init__", lambda self, **options: None)
    with pytest.raises(BusMisconfigured, match="frame_handler"):
        hooks.require_all()


def test_the_listener_hands_its_messages_to_our_handler(monkeypatch):
    transport = oslo_messaging.get_rpc_transport(cfg.ConfigOpts(), "fake:")
    target = oslo_messaging.Target(topic="hooks", server="a")
    server, handled, given = oslo_messaging.get_rpc_server(transport, target, []), [], []
    monkeypatch.setattr(server, "_process_incoming", handled.extend)
    monkeypatch.setattr("oslo_messaging._drivers.base.PollStyleListenerAdapter.start", given.append)
    hooks.handle_in_the_listener(server)
    server.start()
    given[0](["message"])
    assert handled == ["message"]
