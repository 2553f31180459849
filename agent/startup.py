"""Opening what the agent depends on. What is down is waited for; what is wrong is named."""

import contextlib
import logging
from collections.abc import Callable, Iterator

import tenacity
from oslo_config import cfg

from ..conf.loading import ConfigError
from ..db import schema
from ..db.database import DatabaseMisconfigured, DatabaseUnreachable, EngineDatabase
from ..db.lsn_records import LsnRecords
from ..ipam_drivers.contract import DriverContext, IPAMDriver
from ..ipam_drivers.errors import DriverMisconfigured, UnknownDriver
from ..ipam_drivers.loader import load_driver_class
from ..nsx import errors as nsx_errors
from ..nsx.client import NsxClient
from ..nsx.manager import LsnManager
from ..nsx.persistent import PersistentLsnManager
from ..rpc.bus import Bus
from ..rpc.errors import BrokerUnreachable, BusMisconfigured
from . import settings

LOG = logging.getLogger(__name__)

#: The first match names the option.
_BLAME: list[tuple[type[Exception], str]] = [
    (UnknownDriver, "ipam_driver"),
    (nsx_errors.ClusterNotFound, "default_service_cluster_uuid"),
    (nsx_errors.LoginRefused, "nsx_user or nsx_password"),
    (nsx_errors.NsxUntrusted, "nsx_ca_file"),
    (nsx_errors.NotAController, "nsx_controllers"),
    (nsx_errors.UnsupportedVersion, "nsx_controllers"),
    (nsx_errors.NsxNotFound, "nsx_controllers"),
    (nsx_errors.NsxRefused, "nsx_user"),
]


class Outage(ConfigError):
    """The option may be right, and the server down. Another start may succeed."""


@contextlib.contextmanager
def naming_the_option() -> Iterator[None]:
    """Turn an error that only a change of configuration can cure into a ConfigError."""
    try:
        yield
    except BrokerUnreachable as error:
        raise Outage(f"{error.option}: {error}") from None
    except BusMisconfigured as error:
        raise ConfigError(f"{error.option}: {error}") from None
    except DatabaseMisconfigured as error:
        raise ConfigError(f"[database] {error.option}: {error}") from None
    except DriverMisconfigured as error:
        raise ConfigError(str(error)) from None
    except Exception as error:
        for kind, option in _BLAME:
            if isinstance(error, kind):
                raise ConfigError(f"{option}: {error}") from None
        raise


def open_database(conf: cfg.ConfigOpts) -> EngineDatabase:
    return EngineDatabase(conf.database.connection, conf.database)


def open_ipam(conf: cfg.ConfigOpts, database: EngineDatabase) -> IPAMDriver:
    return load_driver_class(conf.ipam_driver).get_instance(DriverContext(conf, database))


def open_lsns(conf: cfg.ConfigOpts, database: EngineDatabase) -> PersistentLsnManager:
    return PersistentLsnManager(
        NsxClient(settings.connection_settings(conf)),
        settings.placement(conf),
        LsnRecords(database),
        sync_on_missing_data=conf.nsx_lsn.sync_on_missing_data,
        host=conf.host,
    )


def prepare_schema(database: EngineDatabase) -> None:
    """An SQLite file is ours alone, so we upgrade it. A shared database is the operator's."""
    if database.is_sqlite:
        schema.upgrade(database)
    else:
        schema.require_current(database)


def wait_for_database(database: EngineDatabase) -> None:
    _wait_for("the database", lambda: prepare_schema(database))


def wait_for_broker(bus: Bus) -> None:
    """oslo.messaging would wait too, but also for a certificate that can never be accepted."""
    _wait_for("the broker", bus.probe)


def wait_for_nsx(manager: LsnManager) -> None:
    _wait_for("NSX", manager.check)
    if manager.client.version > (4, 1):
        LOG.warning("NSX is version %d.%d; LSNs are best known on 4.1", *manager.client.version)


def _is_outage(error: BaseException) -> bool:
    down = isinstance(error, BrokerUnreachable | DatabaseUnreachable | nsx_errors.NsxUnreachable)
    return down and not isinstance(error, nsx_errors.NotAController)


def _wait_for(name: str, check: Callable[[], object]) -> None:
    def log(state: tenacity.RetryCallState) -> None:
        LOG.warning("Waiting for %s: %s", name, state.outcome and state.outcome.exception())

    tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_outage),
        wait=tenacity.wait_random_exponential(min=0.5, max=15),
        before_sleep=log,
    )(check)
