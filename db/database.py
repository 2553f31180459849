"""Short transactions on SQLite, MariaDB or PostgreSQL, with errors sorted by remedy."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol, TypeVar

import sqlalchemy as sa
import tenacity

T = TypeVar("T")

_MYSQL_DEADLOCK = 1213  # Galera reports a lost certification this way too.
_MYSQL_ACCESS_DENIED_OR_NO_DATABASE = {1044, 1045, 1049, 1142, 1698}
_POSTGRESQL_CONFLICTS = {"40001", "40P01"}
# These drivers give no code for a failed connection.
_MISCONFIGURATION_PHRASES = (
    "authentication failed",
    "does not exist",
    "no password supplied",
    "no pg_hba.conf entry",
    "permission denied",
    "unable to open database file",
    "file is not a database",
    "readonly database",
)
#: Without these, a server that falls silent holds its callers for ever. The URL's own values win.
_TIMEOUTS = {
    "pymysql": {"read_timeout": "120", "write_timeout": "120"},
    "psycopg": {"connect_timeout": "10", "keepalives_idle": "30", "tcp_user_timeout": "120000"},
}
_DEFAULT_DRIVERS = {
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
    "mariadb+pymysql": "mysql+pymysql",
    "postgresql": "postgresql+psycopg",
}


class DatabaseError(Exception):
    pass


class DatabaseUnreachable(DatabaseError):
    """Waiting may help."""


class DatabaseMisconfigured(DatabaseError):
    """The URL, the account or the schema is wrong."""


class Database(Protocol):
    def run(self, work: Callable[[sa.Connection], T]) -> T:
        """Call `work` in a transaction. It may be called again, so it calls nothing outside."""


def _lost_a_race(error: BaseException) -> bool:
    if not isinstance(error, sa.exc.DBAPIError) or error.orig is None:
        return False
    state = getattr(error.orig, "sqlstate", None) or getattr(error.orig, "pgcode", None)
    return state in _POSTGRESQL_CONFLICTS or error.orig.args[:1] == (_MYSQL_DEADLOCK,)


class EngineDatabase:
    """A database with a connection pool of its own. It connects on first use."""

    def __init__(self, url: str) -> None:
        self._engine = _create_engine(url)

    @property
    def is_sqlite(self) -> bool:
        return self._engine.dialect.name == "sqlite"

    @property
    def file(self) -> Path | None:
        path = self._engine.url.database
        return Path(path) if self.is_sqlite and path else None

    @property
    def is_absent_file(self) -> bool:
        """The first use would create it."""
        return self.file is not None and not self.file.exists()

    @property
    def name(self) -> str:
        return self._engine.url.set(query={}).render_as_string(hide_password=True)

    def ping(self) -> None:
        self.run(lambda db: db.execute(sa.select(1)))

    def run(self, work: Callable[[sa.Connection], T]) -> T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_lost_a_race),
            wait=tenacity.wait_random_exponential(multiplier=0.01, max=1),
            stop=tenacity.stop_after_attempt(20),
            reraise=True,
        )
        with self._sorted_errors():
            result: T = retrying(self._run, work)
        return result

    def close(self) -> None:
        self._engine.dispose()

    def _run(self, work: Callable[[sa.Connection], T]) -> T:
        with self._engine.begin() as connection:
            return work(connection)

    @contextlib.contextmanager
    def _sorted_errors(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.TimeoutError as error:
            raise DatabaseUnreachable("no database connection came free in time") from error
        except sa.exc.DBAPIError as error:
            cause = " ".join(str(error.orig).split())
            raise _kind_of(error, cause)(f"{self.name}: {cause}") from error


def _kind_of(error: sa.exc.DBAPIError, cause: str) -> type[DatabaseError]:
    code = error.orig.args[0] if error.orig and error.orig.args else None
    if code in _MYSQL_ACCESS_DENIED_OR_NO_DATABASE or any(
        phrase in cause for phrase in _MISCONFIGURATION_PHRASES
    ):
        return DatabaseMisconfigured
    if isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError):
        return DatabaseUnreachable
    return DatabaseError


def _create_engine(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise DatabaseMisconfigured("it is not a database URL") from None
    if "@" in (url.host or ""):
        raise DatabaseMisconfigured("an @ in the password must be written as %40")
    url = url.set(drivername=_DEFAULT_DRIVERS.get(url.drivername, url.drivername))
    backend = url.get_backend_name()
    if backend not in {"sqlite", "mysql", "postgresql"}:
        raise DatabaseMisconfigured(f"{backend} is not one of sqlite, mysql and postgresql")
    try:
        if backend == "sqlite":
            return _sqlite_engine(url)
        return _server_engine(url)
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        raise DatabaseMisconfigured(
            f"the driver for {url.drivername} is missing ({error}): "
            f"install neutron-lsn with the extra [{backend}]"
        ) from None


def _server_engine(url: sa.URL) -> sa.Engine:
    url = url.set(query=_TIMEOUTS.get(url.get_driver_name(), {}) | dict(url.query))
    # The allocator's next look must see what others have committed since its last.
    engine = sa.create_engine(
        url, isolation_level="READ COMMITTED", pool_pre_ping=True, pool_recycle=3600
    )
    if engine.dialect.name == "mysql":
        sa.event.listen(engine, "connect", _keep_up_with_galera)
    return engine


def _keep_up_with_galera(connection: Any, _record: object) -> None:
    """Otherwise a node that lags would say "not found" or "taken" of the past."""
    with connection.cursor() as cursor:
        cursor.execute("SHOW VARIABLES LIKE 'wsrep_on'")
        if any(value == "ON" for _, value in cursor.fetchall()):
            cursor.execute("SET SESSION wsrep_sync_wait = 7")


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    # One connection: threads then queue for it, instead of spinning on SQLite's own lock.
    engine = sa.create_engine(
        url,
        poolclass=sa.QueuePool,
        pool_size=1,
        max_overflow=0,
        connect_args={"timeout": 30, "check_same_thread": False, "isolation_level": None},
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA journal_mode = WAL")

    @sa.event.listens_for(engine, "begin")
    def take_the_write_lock(connection: sa.Connection) -> None:
        # A deferred transaction fails at once, rather than waits, when it starts to write late.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    return engine
