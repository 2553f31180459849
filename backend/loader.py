"""Finding the back end that `[lsn] backend` names."""

from oslo_config import cfg

from ..conf import entry_points, lsn_options
from ..conf.loading import ConfigError, add_options
from ..db.database import Database
from ..model.sides import AgentMode
from .contract import Backend
from .null import NullBackend

NAMESPACE = "neutron_lsn.backends"


def load_backend_class(name: str) -> type[Backend]:
    try:
        return entry_points.load_class(NAMESPACE, name, Backend, "a back end")  # type: ignore[type-abstract]
    except entry_points.Unusable as error:
        raise ConfigError(f"[lsn] backend: {error}") from error


def open_backend(conf: cfg.ConfigOpts, database: Database) -> Backend:
    """Raises ConfigError. It does not touch the network."""
    is_unused = lsn_options.agent_mode(conf) is AgentMode.AGENT
    kind = NullBackend if is_unused else load_backend_class(conf.lsn.backend)
    add_options(conf, kind.list_opts())
    return kind.from_config(conf, database)
