"""A back end that is missing or broken is named, with the option."""

from importlib import metadata

import pytest
import stevedore

from neutron_lsn.backend.loader import NAMESPACE, load_backend_class
from neutron_lsn.conf.loading import ConfigError


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("NSX", "is not a back end; the installed ones are: broken, other"),
        ("broken", "is installed but does not load: ModuleNotFoundError"),
        ("other", "is not a subclass of Backend"),
    ],
)
def test_an_unusable_back_end_is_named(monkeypatch, name, problem):
    targets = {"broken": "no_such_module:Backend", "other": "json:JSONDecoder"}
    points = [metadata.EntryPoint(*each, NAMESPACE) for each in targets.items()]
    monkeypatch.setitem(stevedore.ExtensionManager.ENTRY_POINT_CACHE, NAMESPACE, points)
    with pytest.raises(ConfigError, match=rf"^\[lsn\] backend: '{name}' {problem}"):
        load_backend_class(name)
