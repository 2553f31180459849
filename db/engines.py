"""SQLAlchemy engines: oslo.db's for a server, and one of our own for an SQLite file."""

import inspect
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from oslo_db.sqlalchemy import engines as oslo_engines

#: Without the timeouts, a server that stops responding blocks its callers for ever. oslo.db's
#: default character set cannot hold all that our tables can. Operator settings take precedence.
_DRIVER_DEFAULTS: dict[str, dict[str, object]] = {
    "pymysql": {"read_timeout": 120, "write_timeout": 120, "charset": "utf8mb4"},
    "psycopg": {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 120_000},
}
_DEFAULT_DRIVERS = {
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
    "mariadb+pymysql": "mysql+pymysql",
    "postgresql": "postgresql+psycopg",
}


class UnusableUrl(Exception):
    """The database URL cannot be used. The message never quotes the password."""


class WrongParameter(UnusableUrl):
    """A parameter in the URL or in `connection_parameters` is wrong."""


def create(text: str, options: Mapping[str, Any]) -> sa.Engine:
    """Create an engine without connecting. Connecting later may also raise WrongParameter."""
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise UnusableUrl("it is not a database URL") from None
    if "@" in (url.host or ""):
        raise UnusableUrl("an @ in the password must be written as %40")
    url = url.set(drivername=_DEFAULT_DRIVERS.get(url.drivername, url.drivername))
    backend = url.get_backend_name()
    if backend not in {"sqlite", "mysql", "postgresql"}:
        raise UnusableUrl(f"{backend} is not one of sqlite, mysql and postgresql")
    try:
        return _sqlite_engine(url) if backend == "sqlite" else _server_engine(url, options)
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        if "sqlalchemy.plugins" in str(error):  # DevStack adds one.
            raise UnusableUrl(f"{error}: install it, or leave plugin= out") from None
        raise UnusableUrl(
            f"the driver for {url.drivername} is missing ({error}): "
            f"install neutron-lsn with the extra [{backend}]"
        ) from None
    except (TypeError, ValueError) as error:
        raise _wrong_parameter(error) from None


def _server_engine(url: sa.URL, options: Mapping[str, Any]) -> sa.Engine:
    # oslo.db's facade pairs options and arguments in the same way, but reads only cfg.CONF.
    accepted = inspect.signature(oslo_engines.create_engine).parameters
    arguments = {name: options[name] for name in options if name in accepted}
    # No connection retries here: each caller decides how to wait for a database that is down.
    arguments |= {"max_retries": 0, "thread_checkin": False}
    engine: sa.Engine = oslo_engines.create_engine(url, **arguments)
    defaults = _DRIVER_DEFAULTS.get(url.get_driver_name(), {})
    unset = {name: value for name, value in defaults.items() if name not in engine.url.query}

    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: Any, _record: object, values: Any, parameters: dict[str, Any]) -> Any:
        try:
            return dialect.connect(*values, **parameters | unset)
        except (AttributeError, OSError, TypeError, ValueError) as error:
            # Network failures raise the driver's exception types, so these mean a bad parameter.
            raise _wrong_parameter(error) from None

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        # Each query of the IP allocator must see what others have committed since the previous one.
        engine.dialect.set_isolation_level(connection, "READ COMMITTED")
        if engine.dialect.name == "mysql":
            _keep_up_with_galera(connection)

    return engine


def _wrong_parameter(error: Exception) -> WrongParameter:
    if isinstance(error, OSError):
        return WrongParameter(f"a certificate or key file that it names cannot be used ({error})")
    return WrongParameter(f"the driver refuses a parameter, or one is given twice ({error})")


def _keep_up_with_galera(connection: Any) -> None:
    """Make Galera catch up first. A lagging node would give a stale "not found" or "taken"."""
    with connection.cursor() as cursor:
        cursor.execute("SHOW VARIABLES LIKE 'wsrep_on'")
        if any(value == "ON" for _, value in cursor.fetchall()):
            cursor.execute("SET SESSION wsrep_sync_wait = @@wsrep_sync_wait | 7")


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    # One connection: threads then queue for it, instead of spinning on SQLite's own lock.
    engine = sa.create_engine(
        url,
        poolclass=sa.QueuePool,
        pool_size=1,
        max_overflow=0,
        connect_args={"timeout": 0, "check_same_thread": False, "isolation_level": None},
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA journal_mode = WAL")

    @sa.event.listens_for(engine, "begin")
    def take_the_write_lock(connection: sa.Connection) -> None:
        # A deferred transaction that reads and then writes fails at once if it cannot get the lock.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    return engine
