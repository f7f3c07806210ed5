"""A record on a PostgreSQL server, under the study's name. The folder holds only a pointer to it."""

import hashlib
import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlalchemy
from optuna.storages import RDBStorage
from sqlalchemy import Connection, Engine, NullPool, text

from fairfront.errors import StudyError
from fairfront.store.backends import pointer
from fairfront.store.backends.base import Backend, this_process
from fairfront.system.credentials import with_encoded_login, without_password
from fairfront_train.errors import InputError, missing_extra

_DIALECT = "postgresql+psycopg://"
_PREFIX = "fairfront/"
_CONNECT_SECONDS = 5
# A machine that vanishes closes no connection. With these, either end notices within 10 s.
_KEEPALIVE = {"keepalives_idle": 4, "keepalives_interval": 2, "keepalives_count": 3}
_SERVER_KEEPALIVE = {f"tcp_{name}": value for name, value in _KEEPALIVE.items()} | {
    "tcp_user_timeout": 10_000
}
_LOCK_PATIENCE_SECONDS = 12
# Those that this version of PostgreSQL has, and only until the transaction ends.
_NO_TIMEOUTS = text(
    "SELECT set_config(name, '0', true) FROM pg_settings "
    "WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout')"
)
_HOLDER = text(
    "SELECT application_name FROM pg_locks LEFT JOIN pg_stat_activity USING (pid) "
    "WHERE locktype = 'advisory' AND granted AND objsubid = 1 "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) "
    "AND (classid::bigint << 32 | objid::bigint) = :key"
)


class PostgresBackend(Backend):
    outlives_folder = True

    def __init__(self, folder: Path, url: str, name: str) -> None:
        if not url.startswith(("postgresql://", "postgres://", _DIALECT)):
            raise InputError(
                f"A database is written postgresql://USER@HOST/NAME, not {without_password(url)}."
            )
        self.folder = folder
        self.study_name = _PREFIX + name
        self._name = name
        self._url = url
        self._lock_connection: Connection | None = None

    def __str__(self) -> str:
        return f"{without_password(self._url)} (named {self._name!r})"

    def exists(self) -> bool:
        return pointer.exists(self.folder)

    def has_tables(self) -> bool:
        with self.errors():
            return sqlalchemy.inspect(self._engine).has_table("version_info")

    def rows(self, statement: str, **values: Any) -> list[Any]:
        with self.errors(), self._reading_engine.connect() as connection:
            return list(connection.execute(text(statement), values))

    def study_names(self) -> list[str]:
        """Those of all fairfront's studies on this server, oldest first."""
        query = "SELECT study_name FROM studies WHERE study_name LIKE :ours ORDER BY study_id"
        found = self.rows(query, ours=f"{_PREFIX}%") if self.has_tables() else []
        return [name.removeprefix(_PREFIX) for (name,) in found]

    def _unchecked_storage(self) -> RDBStorage:
        return self._storage(create=False)

    def _upgrade(self) -> None:
        url = _DIALECT + without_password(self._url).partition("://")[2]
        raise InputError(
            f"The tables in {self} are an older Optuna's. Other studies may share them, so stop those, back "
            f"the database up, and run: optuna storage upgrade --storage {shlex.quote(url)}"
        )

    @contextmanager
    def creating(self) -> Iterator[RDBStorage]:
        # Two studies may be the first on a new server.
        with self._transaction() as connection:
            connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _key("fairfront tables")})
            tables = sqlalchemy.inspect(connection).get_table_names()
            if "alembic_version" in tables and "version_info" not in tables:
                raise InputError(
                    f"{self} holds another program's tables. Optuna needs a database of its own."
                )
            storage = self.connect() if "alembic_version" in tables else self._storage(create=True)
        yield storage
        storage.engine.dispose()

    @contextmanager
    def lock(self) -> Iterator[None]:
        with ExitStack() as held:
            with self.errors():
                connection = held.enter_context(self._transaction())
                self._acquire(connection)
            pointer.write(self.folder, self._url, self._name)
            self._lock_connection = connection
            try:
                yield
            finally:
                self._lock_connection = None

    def is_locked(self) -> bool:
        if self._lock_connection is not None:
            return True
        with self.errors(), self._engine.connect() as connection:
            return connection.execute(_HOLDER, {"key": _key(self.study_name)}).first() is not None

    def confirm_lock(self) -> None:
        if self._lock_connection is not None:
            with self.errors():
                self._lock_connection.execute(text("SELECT 1"))

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        """Holds locks. Between transactions a pooler lends a session to others, locks and all."""
        # At this level it keeps no snapshot between statements, so it never holds up a vacuum.
        connection = self._engine.connect().execution_options(isolation_level="READ COMMITTED")
        try:
            _watch_for_loss(connection)
            connection.execute(_NO_TIMEOUTS)
            yield connection
        finally:
            # Dropping the connection frees the lock, and works when the server is gone too.
            connection.invalidate()

    def _acquire(self, connection: Connection) -> None:
        connection.execute(
            text("SELECT set_config('application_name', :name, true)"), {"name": this_process()}
        )
        key, deadline = {"key": _key(self.study_name)}, time.monotonic() + _LOCK_PATIENCE_SECONDS
        while not connection.scalar(text("SELECT pg_try_advisory_xact_lock(:key)"), key):
            if time.monotonic() > deadline:
                holder = connection.scalar(_HOLDER, key) or "another process"
                raise StudyError(f"The study in {self} is already being run by {holder}.")
            time.sleep(0.2)
        # A statement with values keeps its snapshot until the next one.
        connection.execute(text("SELECT 1"))

    @cached_property
    def _engine(self) -> Engine:
        return self._new_engine(poolclass=NullPool)

    @cached_property
    def _reading_engine(self) -> Engine:
        """Keeps its connection, since a driver reads several times for each trial."""
        return self._new_engine(pool_pre_ping=True)

    def _new_engine(self, **pool: Any) -> Engine:
        try:
            return sqlalchemy.create_engine(
                _DIALECT, creator=self._connection, isolation_level="AUTOCOMMIT", **pool
            )
        except ImportError:
            raise missing_extra("A study on PostgreSQL needs psycopg", "postgres") from None

    def _storage(self, *, create: bool) -> RDBStorage:
        options = {"creator": self._connection, "pool_pre_ping": True}
        storage = RDBStorage(_DIALECT, options, skip_compatibility_check=True, skip_table_creation=not create)
        sqlalchemy.event.listen(storage.engine, "begin", _watch_for_loss)
        return storage

    def _connection(self) -> Any:
        import psycopg

        # Behind a pooler, a prepared statement would be left in a session that we no longer have.
        options: dict[str, Any] = {
            "connect_timeout": _CONNECT_SECONDS,
            "prepare_threshold": None,
            **_KEEPALIVE,
        }
        # libpq reads the address itself, so that it reaches neither Optuna's messages nor its templates.
        return psycopg.connect(with_encoded_login(self._url).replace(_DIALECT, "postgresql://", 1), **options)


def _watch_for_loss(connection: Connection) -> None:
    """Until the transaction ends. A lost machine's locks, on rows too, would else stand for two hours."""
    calls = (f"set_config('{name}', '{value}', true)" for name, value in _SERVER_KEEPALIVE.items())
    connection.exec_driver_sql(f"SELECT {', '.join(calls)}")


def _key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) >> 1
