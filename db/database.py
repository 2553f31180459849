"""Short transactions on SQLite, MariaDB or PostgreSQL, with errors classified by remedy."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar

import sqlalchemy as sa
import tenacity
from oslo_db import exception as oslo_errors

from . import engines

T = TypeVar("T")

_MYSQL_DEADLOCK = 1213  # Galera reports a lost certification this way too.
_POSTGRESQL_CONFLICTS = {"40001", "40P01"}
_SQLITE_LOCK_SECONDS = 30
_URL_OPTIONS = "connection or connection_parameters"
#: The option to correct, by MySQL's error number.
_MYSQL_REFUSALS = {
    # No such database; the account or its host is denied, blocked, locked or expired.
    **dict.fromkeys((1044, 1045, 1049, 1129, 1130, 1142, 1698), "connection"),
    **dict.fromkeys((1251, 1820, 1862, 2059, 3118, 4151), "connection"),
    # TLS is missing on one side; an unknown character set.
    **dict.fromkeys((1043, 2026, 3159, 1115), _URL_OPTIONS),
    1193: "mysql_wsrep_sync_wait",
    1231: "mysql_sql_mode",
}
#: The option to correct, by a pattern in the error text. This covers errors for which the driver
#: gives no number, or the same number as for an outage.
_REFUSAL_PHRASES = {
    "authentication failed": "connection",
    "no password supplied": "connection",
    "no pg_hba.conf entry": "connection",
    "permission denied": "connection",
    "does not exist": "connection",
    "unable to open database file": "connection",
    "file is not a database": "connection",
    "readonly database": "connection",
    "invalid response to": "connection",  # The port is not PostgreSQL's.
    "certificate verify failed": _URL_OPTIONS,
    "does not match host name": _URL_OPTIONS,
    "server does not support SSL": _URL_OPTIONS,
    r"invalid \S+ value": _URL_OPTIONS,
    "bad value for": _URL_OPTIONS,
    "invalid connection option": _URL_OPTIONS,
    "WRONG_VERSION_NUMBER": _URL_OPTIONS,
    "UNSUPPORTED_PROTOCOL": _URL_OPTIONS,
    " alert ": _URL_OPTIONS,
}


class DatabaseError(Exception):
    pass


class DatabaseUnreachable(DatabaseError):
    """The database is down or busy. A later retry may succeed."""


class DatabaseMisconfigured(DatabaseError):
    """The URL, the account or the schema is wrong."""

    #: The option in [database] to correct.
    option = "connection"


class Database(Protocol):
    def run(self, work: Callable[[sa.Connection], T]) -> T:
        """Call `work` in a transaction. It may be retried, so it must have no external effects."""


def _driver_error(error: BaseException) -> BaseException:
    """SQLAlchemy wraps the driver's exception, and oslo.db may replace that wrapper."""
    return getattr(error, "orig", None) or error.__cause__ or error


def _lost_a_race(error: BaseException) -> bool:
    if not isinstance(error, sa.exc.DBAPIError | oslo_errors.DBError):
        return False
    cause = _driver_error(error)
    state = getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)
    return state in _POSTGRESQL_CONFLICTS or cause.args[:1] == (_MYSQL_DEADLOCK,)


def _is_locked(error: BaseException) -> bool:
    return getattr(_driver_error(error), "sqlite_errorname", "").startswith("SQLITE_BUSY")


class EngineDatabase:
    """A database with a connection pool of its own. It connects on first use."""

    def __init__(self, url: str, options: Mapping[str, Any] | None = None) -> None:
        """`options` holds the [database] section, which is passed to oslo.db."""
        try:
            self._engine = engines.create(url, options or {})
        except engines.WrongParameter as error:
            raise _misconfigured(_URL_OPTIONS, str(error)) from None
        except engines.UnusableUrl as error:
            raise DatabaseMisconfigured(str(error)) from None

    @property
    def is_sqlite(self) -> bool:
        return self._engine.dialect.name == "sqlite"

    @property
    def file(self) -> Path | None:
        path = self._engine.url.database
        return Path(path) if self.is_sqlite and path else None

    @property
    def is_absent_file(self) -> bool:
        """Whether this is an SQLite file that does not exist yet. First use would create it."""
        return self.file is not None and not self.file.exists()

    @property
    def name(self) -> str:
        return self._engine.url.set(query={}).render_as_string(hide_password=True)

    def ping(self) -> None:
        self.run(lambda db: db.execute(sa.select(1)))

    def run(self, work: Callable[[sa.Connection], T]) -> T:
        # Retry in Python: SQLite's busy timeout waits in C, which stalls every green thread.
        is_sqlite = self.is_sqlite
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_locked if is_sqlite else _lost_a_race),
            wait=tenacity.wait_random_exponential(multiplier=0.01, max=0.1 if is_sqlite else 1),
            stop=(
                tenacity.stop_after_delay(_SQLITE_LOCK_SECONDS)
                if is_sqlite
                else tenacity.stop_after_attempt(20)
            ),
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
        except engines.WrongParameter as error:
            raise _misconfigured(_URL_OPTIONS, f"{self.name}: {error}") from None
        except (sa.exc.DBAPIError, oslo_errors.DBError) as error:
            raise _sorted(error, self.name) from error


def _sorted(error: Exception, name: str) -> DatabaseError:
    cause = _driver_error(error)
    text = " ".join(str(cause).split())
    number = next((arg for arg in cause.args[:1] if isinstance(arg, int)), 0)
    by_phrase = (option for phrase, option in _REFUSAL_PHRASES.items() if re.search(phrase, text))
    if option := _MYSQL_REFUSALS.get(number) or next(by_phrase, None):
        return _misconfigured(option, f"{name}: {text}")
    # oslo.db's names for a lost connection, and for a lock wait that timed out.
    passing = oslo_errors.DBConnectionError | oslo_errors.DBDeadlock
    if isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError | passing):
        return DatabaseUnreachable(f"{name}: {text}")
    return DatabaseError(f"{name}: {text}")


def _misconfigured(option: str, problem: str) -> DatabaseMisconfigured:
    error = DatabaseMisconfigured(problem)
    error.option = option
    return error
