"""The SQLite file behind stores and saved results. docs/clusters.md describes its format."""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from likefree import __version__
from likefree.errors import InputError, StoreError

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"lkfr")
_TABLES = (
    "about (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "runs (id INTEGER PRIMARY KEY, part TEXT UNIQUE NOT NULL, identity TEXT, progress TEXT)",
    "blocks (id INTEGER PRIMARY KEY, run INTEGER, stage INTEGER, size INTEGER, checksum INTEGER,"
    " notes TEXT, theta BLOB, results BLOB)",
    "arrays (number INTEGER, start INTEGER, checksum INTEGER, bytes BLOB,"
    " PRIMARY KEY (number, start))",
)
_BUSY_SECONDS = 60
# Long enough to outlast a reader that holds the lock for an instant, to see if it is free.
_LOCK_SECONDS = 0.2


class Store:
    """An open file. Every change is one transaction, so a crash leaves the state before it.

    The rollback journal is used, because write-ahead logging is unsafe on network file systems.
    """

    def __init__(self, path: str | os.PathLike[str], *, create: bool = False) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise InputError(f"a store or saved result needs a file's path, not {path!r}")
        self.name = os.fspath(path)
        self._path = Path(os.path.realpath(os.path.expanduser(self.name)))
        self._lock = FileLock(f"{self._path}.lock", thread_local=False)
        self._turn = threading.RLock()
        self._is_new = not self._path.exists()
        self.is_blank: bool = True
        if self._is_new and not (create and self._path.parent.is_dir()):
            missing = "its folder does not" if create else "it does not"
            raise StoreError(f"cannot open {self.name}: {missing} exist")
        if not self._is_new and not self._path.is_file():
            raise StoreError(f"cannot open {self.name}: it is not a file")
        # Even a reader may have to roll back what a killed writer had begun.
        address = f"{self._path.as_uri()}?mode={'rwc' if create else 'rw'}"
        with self._explained("open"):
            self._connection = sqlite3.connect(
                address,
                timeout=_BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
        try:
            self._check()
        except BaseException:
            self._connection.close()
            raise

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *exception: Any) -> None:
        with self._turn:
            self._connection.close()
        if self._lock.is_locked:
            with suppress(OSError):
                os.unlink(self._lock.lock_file)
            self._lock.release()

    def __fspath__(self) -> str:
        return self.name

    def discard_if_unused(self) -> None:
        """Leave no empty file behind a first write that failed."""
        if self._is_new and self.is_blank:
            self._connection.close()
            self._path.unlink(missing_ok=True)

    def lock(self) -> None:
        """Become the only writer. The system frees the lock when this process ends, however."""
        with self._explained("lock"):
            try:
                self._lock.acquire(timeout=_LOCK_SECONDS)
            except Timeout:
                raise StoreError(f"{self.name} is in use by another run") from None
        self._check()

    @property
    def is_in_use(self) -> bool:
        """Whether a run holds the lock."""
        if not os.path.exists(self._lock.lock_file):
            return False
        try:
            with self._lock.acquire(timeout=0):
                return False
        except OSError:  # Timeout is one. A lock that we may not test is taken at its word.
            return True

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view. Whatever fails to make sense in it is reported as damage."""
        try:
            with self._transaction("BEGIN", "read"):
                yield self._connection
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise self.damaged(repr(error)) from error

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._transaction("BEGIN IMMEDIATE", "write to"):
            if self.is_blank:
                self._create_tables()
            yield self._connection
        self.is_blank = False

    def get(self, key: str) -> Any:
        """One of the facts about the whole file, or None."""
        if self.is_blank:
            return None
        with self.reading() as database:
            row = database.execute("SELECT value FROM about WHERE key = ?", (key,)).fetchone()
            return row and json.loads(row[0])

    def put(self, key: str, value: Any) -> None:
        """To be called while `writing`."""
        self._connection.execute("REPLACE INTO about VALUES (?, ?)", (key, json.dumps(value)))

    @property
    def has_simulations(self) -> bool:
        with self.reading() as database:
            return not self.is_blank and any(database.execute("SELECT 1 FROM blocks LIMIT 1"))

    def damaged(self, detail: str) -> StoreError:
        return StoreError(f"{self.name} is damaged ({detail}); restore it or use a new file")

    def _check(self) -> None:
        with self.reading() as database:
            database.execute("PRAGMA trusted_schema = OFF")
            owner, version, pages, page_size = (
                database.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "page_count", "page_size")
            )
            size = self._path.stat().st_size
        self.is_blank = size == 0
        if self.is_blank:
            return
        if owner != _APPLICATION_ID:
            raise self._foreign()
        if version > FORMAT:
            raise StoreError(
                f"{self.name} has format {version}, and this version of likefree reads up to "
                f"{FORMAT}; upgrade likefree"
            )
        if size < pages * page_size:  # SQLite would read the lost end of a page as zeros.
            raise self.damaged("it is cut short")

    def _create_tables(self) -> None:
        self._connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        self._connection.execute(f"PRAGMA user_version = {FORMAT}")
        for table in _TABLES:
            self._connection.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        self._connection.execute("CREATE INDEX IF NOT EXISTS places ON blocks (run, stage, size)")
        self.put("likefree", __version__)

    @contextmanager
    def _transaction(self, begin: str, verb: str) -> Iterator[None]:
        with self._turn, self._explained(verb):
            if self._connection.in_transaction:
                yield
                return
            with self._connection:
                self._connection.execute(begin)
                yield

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_NOTADB:
                raise self._foreign() from None
            if code == sqlite3.SQLITE_CORRUPT:
                raise self.damaged("it is cut short or overwritten") from None
            message = f"cannot {verb} {self.name}: {getattr(error, 'strerror', None) or error}"
            if verb == "write to" and code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                message += "; what it held is safe, so make room on the disk and try again"
            raise StoreError(message) from None

    def _foreign(self) -> StoreError:
        return StoreError(f"{self.name} is not a likefree file, and has been left as it is")
