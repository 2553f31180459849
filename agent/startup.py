"""Opening the agent's dependencies: an outage is waited out, and a wrong option is named."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator
from typing import TypeVar

import tenacity
from oslo_config import cfg

from ..backend.contract import Backend
from ..backend.errors import BackendError, BackendUnreachable
from ..conf.loading import ConfigError
from ..db import schema
from ..db.cloud_records import CloudRecords
from ..db.database import DatabaseMisconfigured, DatabaseUnreachable, EngineDatabase
from ..ipam_drivers.contract import DriverContext, IPAMDriver
from ..ipam_drivers.errors import DriverMisconfigured, UnknownDriver
from ..ipam_drivers.loader import load_driver_class
from ..model.cloud_id import CloudId
from ..rpc.errors import BrokerUnreachable, BusMisconfigured

LOG = logging.getLogger(__name__)

T = TypeVar("T")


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
    except UnknownDriver as error:
        raise ConfigError(f"ipam_driver: {error}") from None
    except BackendError as error:
        if error.option is None:
            raise
        raise ConfigError(f"{error.option}: {error}") from None


def open_database(conf: cfg.ConfigOpts) -> EngineDatabase:
    return EngineDatabase(conf.database.connection, conf.database)


def open_ipam(
    conf: cfg.ConfigOpts, database: EngineDatabase, cloud_id: Callable[[], CloudId] | None = None
) -> IPAMDriver:
    cloud_id = cloud_id or functools.cache(CloudRecords(database).served)
    context = DriverContext(conf, database, cloud_id=cloud_id)
    return load_driver_class(conf.ipam_driver).get_instance(context)


def prepare_schema(database: EngineDatabase) -> None:
    """An SQLite file is ours alone, so we upgrade it. A shared database is the operator's."""
    if database.is_sqlite:
        schema.upgrade(database)
    else:
        schema.require_current(database)


def wait_for_backend(backend: Backend) -> None:
    checked = wait_for(backend.name.upper(), backend.check)
    for warning in filter(None, (*checked.warnings, checked.degraded)):
        LOG.warning(warning)


def _is_outage(error: BaseException) -> bool:
    if isinstance(error, BackendUnreachable):
        return error.option is None
    return isinstance(error, BrokerUnreachable | DatabaseUnreachable)


def wait_for(name: str, check: Callable[[], T]) -> T:
    """Repeat `check` for as long as it fails with an outage."""

    def log(state: tenacity.RetryCallState) -> None:
        LOG.warning("Waiting for %s: %s", name, state.outcome and state.outcome.exception())

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_outage),
        wait=tenacity.wait_random_exponential(min=0.5, max=15),
        before_sleep=log,
    )(check)
