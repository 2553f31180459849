"""Finding the back end that `[lsn] backend` names."""

from importlib import metadata

from oslo_config import cfg

from ..conf import lsn_options
from ..conf.loading import ConfigError, add_options
from ..db.database import Database
from ..model.sides import AgentMode
from .contract import Backend
from .null import NullBackend

NAMESPACE = "neutron_lsn.backends"


def load_backend_class(name: str) -> type[Backend]:
    installed = metadata.entry_points(group=NAMESPACE)
    if name not in installed.names:
        known = ", ".join(sorted(installed.names))
        raise _unusable(name, f"is not a back end; the installed ones are: {known}")
    try:
        found = installed[name].load()
    except Exception as error:
        raise _unusable(name, f"is installed but does not load: {error!r}") from error
    if not (isinstance(found, type) and issubclass(found, Backend)):
        raise _unusable(name, "is not a subclass of Backend")
    return found


def open_backend(conf: cfg.ConfigOpts, database: Database) -> Backend:
    """Raises ConfigError. It does not touch the network."""
    is_unused = lsn_options.agent_mode(conf) is AgentMode.AGENT
    kind = NullBackend if is_unused else load_backend_class(conf.lsn.backend)
    add_options(conf, kind.list_opts())
    return kind.from_config(conf, database)


def _unusable(name: str, problem: str) -> ConfigError:
    return ConfigError(f"[lsn] backend: {name!r} {problem}")
