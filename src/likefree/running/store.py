"""The SQLite file behind stores and saved results. docs/clusters.md describes its format."""

import errno
import json
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any

from filelock import FileLock, Timeout

from likefree import __version__
from likefree.errors import InputError, StoreError
from likefree.files import PathLike, resolved

FORMAT = 2
_APPLICATION_ID = int.from_bytes(b"lkfr")
_TABLES = (
    "about (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "runs (id INTEGER PRIMARY KEY, part TEXT UNIQUE NOT NULL, identity TEXT, progress TEXT)",
    "blocks (id INTEGER PRIMARY KEY, run INTEGER, stage INTEGER, size INTEGER, checksum INTEGER,"
    " notes TEXT, theta BLOB, results BLOB)",
    "arrays (number INTEGER, start INTEGER, checksum INTEGER, bytes BLOB,"
    " PRIMARY KEY (number, start))",
)
# All that format 2 adds. A file that has no use for it stays of format 1.
_ORIGINS = (
    "origins (run INTEGER, stage INTEGER, call TEXT, start INTEGER, size INTEGER, checksum INTEGER,"
    " notes TEXT, numbers BLOB, PRIMARY KEY (run, stage))"
)
# How long a read waits for a writer, and how long one attempt to write waits for readers.
_READ_MILLISECONDS, _WRITE_MILLISECONDS = 60_000, 100
_RETRY_SECONDS = 1.0
# Long enough to outlast a reader that holds the lock for an instant, to see if it is free.
_LOCK_SECONDS = 0.2
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP)
_NO_SQLITE_LOCKS = (sqlite3.SQLITE_IOERR_LOCK, sqlite3.SQLITE_IOERR_RDLOCK)

Change = Callable[[sqlite3.Connection], Any]


class Store:
    """An open file. Every write is one transaction, so a crash leaves the state before it.

    The rollback journal is used, because write-ahead logging is unsafe on network file systems.
    A reader therefore blocks writes, which are queued until it has gone.

    Args:
        exclusive: Create the file if need be, and be its only writer until it is closed.
        name: What errors call the file, if not `path`.
    """

    def __init__(self, path: PathLike, *, exclusive: bool = False, name: str = "") -> None:
        self._path = resolved(path)
        self.name = name or os.fspath(path)
        # The system frees this lock when the process ends. A soft one would outlive a kill.
        self._lock = FileLock(f"{self._path}.lock", thread_local=False, fallback_to_soft=False)
        self._mutex = threading.RLock()
        self._queue: list[Change] = []
        self._timer: threading.Timer | None = None
        self._blocked = self._failed = False  # The last attempt to write, by a reader or an error.
        self.is_blank: bool = True
        if not self._path.exists() and not (exclusive and self._path.parent.is_dir()):
            missing = "its folder does not" if exclusive else "it does not"
            raise StoreError(f"cannot open {self.name}: {missing} exist")
        if self._path.exists() and not self._path.is_file():
            raise StoreError(f"cannot open {self.name}: it is not a file")
        with ExitStack() as stack, self._explained("open"):
            if exclusive:
                self._lock.acquire(timeout=_LOCK_SECONDS)
                stack.callback(self._unlock)
            # Not by URI, in which SQLite rejects the server of a Windows share. And not read-only,
            # since even a reader may have to roll back what a killed writer had begun.
            self._connection = sqlite3.connect(
                self._path, isolation_level=None, check_same_thread=False
            )
            stack.callback(self._connection.close)
            self._check()
            self._cleanup = stack.pop_all()

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *exception: Any) -> None:
        with self._mutex:
            if self._timer:
                self._timer.cancel()
            self._queue.clear()
            self._cleanup.close()

    def __fspath__(self) -> str:
        return self.name

    @property
    def is_in_use(self) -> bool:
        """Whether a run holds the lock."""
        if not os.path.exists(self._lock.lock_file):
            return False
        try:
            with self._lock.acquire(timeout=0):
                return False
        except OSError as error:  # Timeout is one. A lock that we may not test is presumed held.
            return error.errno not in _NO_LOCKS

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view. Whatever fails to make sense in it is reported as damage."""
        try:
            with self._explained("read"), self._transaction("BEGIN", _READ_MILLISECONDS):
                yield self._connection
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise self.damaged(repr(error)) from error

    def write(self, change: Change, within: float = 0) -> None:
        """Apply `change` now, or on another thread `within` seconds, or once a reader has gone."""
        with self._mutex:
            self._queue.append(change)
            if self._failed or not (within or self._blocked):
                self._write_queue()
            self._write_later(within or _RETRY_SECONDS)

    def flush(self, seconds: float) -> bool:
        """Wait for readers to go, and return whether all changes are then on the disk."""
        began, told = time.monotonic(), False
        while not self._write_queue():
            waited = time.monotonic() - began
            if waited >= seconds:
                return False
            if waited > 2 * _RETRY_SECONDS and not told:
                message = "Waiting up to %.0f s for another program to close %s."
                logging.getLogger("likefree").warning(message, seconds, self.name)
                told = True
            time.sleep(_RETRY_SECONDS / 10)
        return True

    def get(self, key: str) -> Any:
        """One of the facts about the whole file, or None."""
        with self.reading():
            rows = self.select("SELECT value FROM about WHERE key = ?", key)
            return json.loads(rows[0][0]) if rows else None

    def put(self, key: str, value: Any) -> None:
        """To be called by a change."""
        self._connection.execute("REPLACE INTO about VALUES (?, ?)", (key, json.dumps(value)))

    @property
    def has_origins(self) -> bool:
        return bool(self.select("SELECT 1 FROM sqlite_master WHERE name = 'origins'"))

    def upgrade(self) -> None:
        """To be called by a change that needs the table `origins`."""
        self._connection.execute(f"CREATE TABLE IF NOT EXISTS {_ORIGINS}")
        self._connection.execute(f"PRAGMA user_version = {FORMAT}")

    def select(self, query: str, *values: Any) -> list[Any]:
        with self.reading() as database:
            return [] if self.is_blank else database.execute(query, values).fetchall()

    @cached_property
    def id(self) -> str:
        """Tells this store, and its copies, from all others. Older ones go by their first block."""
        first = self.select("SELECT checksum FROM blocks ORDER BY id LIMIT 1")
        return str(self.get("id") or (first[0][0] if first else os.urandom(16).hex()))

    def damaged(self, detail: str) -> StoreError:
        return StoreError(f"{self.name} is damaged ({detail}); restore it or use a new file")

    def _unlock(self) -> None:
        with suppress(OSError):
            os.unlink(self._lock.lock_file)
        self._lock.release()

    def _write_queue(self) -> bool:
        """False if a reader is in the way. After any other failure the queue is kept too."""
        with self._mutex, self._explained("write to"):
            if not self._queue:
                return True
            self._blocked, self._failed = False, True
            try:
                with self._transaction("BEGIN EXCLUSIVE", _WRITE_MILLISECONDS):
                    if self.is_blank:
                        self._create_tables()
                    for change in self._queue:
                        change(self._connection)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
                self._blocked, self._failed = True, False
                return False
            self.is_blank = self._failed = False
            self._queue.clear()
            return True

    def _write_later(self, seconds: float) -> None:
        def attempt() -> None:
            # An error is left for the next `write` or `flush` to raise.
            with self._mutex, suppress(StoreError):
                self._timer = None
                self._write_queue()
                self._write_later(_RETRY_SECONDS)

        if self._queue and self._timer is None:
            self._timer = threading.Timer(seconds, attempt)
            self._timer.daemon = True
            self._timer.start()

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
        self._connection.execute("PRAGMA user_version = 1")
        for table in _TABLES:
            self._connection.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        self._connection.execute("CREATE INDEX IF NOT EXISTS places ON blocks (run, stage, size)")
        self.put("likefree", __version__)

    @contextmanager
    def _transaction(self, begin: str, milliseconds: int) -> Iterator[None]:
        with self._mutex:
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute(f"PRAGMA busy_timeout = {milliseconds}")
            with self._connection:
                self._connection.execute(begin)
                yield

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise StoreError(f"{self.name} is in use by another run") from None
        except (sqlite3.Error, OSError) as error:
            extended = getattr(error, "sqlite_errorcode", 0)
            code, cause = extended & 0xFF, str(getattr(error, "strerror", None) or error)
            if code == sqlite3.SQLITE_NOTADB:
                raise self._foreign() from None
            if code == sqlite3.SQLITE_CORRUPT:
                raise self.damaged("it is cut short or overwritten") from None
            if getattr(error, "errno", 0) in _NO_LOCKS or extended in _NO_SQLITE_LOCKS:
                cause = "its file system does not support locks; use another, such as a local disk"
            elif code == sqlite3.SQLITE_BUSY:  # SQLite reports ENOLCK in this way too.
                cause = "another program has locked it, or its file system does not support locks"
            elif verb == "write to" and code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                cause += "; what it held is safe, so make room on the disk and try again"
            raise StoreError(f"cannot {verb} {self.name}: {cause}") from None

    def _foreign(self) -> StoreError:
        return StoreError(f"{self.name} is not a likefree file, and has been left as it is")
