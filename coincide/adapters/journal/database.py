"""Opens the journal's file, brings it to the present version, and saves what it can from a damaged one.

It is written ahead to a log, and each commit is synced. So a crash or a power cut takes back nothing that was
committed, and a reader in another process never holds up the writer.
"""

import sqlite3
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from coincide.errors import UserError

FILE_NAME = "journal.sqlite"
MAX_LOG_BYTES = 4 << 20
"""What the write-ahead log is cut back to."""

MIGRATIONS = [
    """
    CREATE TABLE episodes (
        id INTEGER PRIMARY KEY, kind TEXT, sensor TEXT, channel INTEGER, symptom TEXT, size REAL, unit TEXT,
        start_ns INTEGER, end_ns INTEGER, raised_ns INTEGER, cleared_ns INTEGER, seen_ns INTEGER, message TEXT,
        is_acknowledged INTEGER, told TEXT
    );
    CREATE INDEX episodes_by_start ON episodes (start_ns, end_ns, cleared_ns);
    CREATE INDEX episodes_by_sensor ON episodes (sensor, start_ns);
    CREATE TABLE shelves (subject TEXT PRIMARY KEY, until_ns INTEGER);
    CREATE TABLE events (
        id INTEGER PRIMARY KEY, t_ns INTEGER, seen_ns INTEGER, kind TEXT, sensor TEXT, channel INTEGER, value,
        message TEXT
    );
    CREATE INDEX events_by_time ON events (t_ns);
    CREATE TABLE actions (
        id INTEGER PRIMARY KEY, t_ns INTEGER, seen_ns INTEGER, who TEXT, command TEXT, sensor TEXT, episode INTEGER,
        text TEXT
    );
    CREATE INDEX actions_by_time ON actions (t_ns);
    CREATE INDEX actions_by_episode ON actions (episode);
    CREATE TABLE entered (
        serial INTEGER PRIMARY KEY, name TEXT, t_ns INTEGER, words TEXT, seen_ns INTEGER, is_current INTEGER
    );
    CREATE INDEX entered_by_name ON entered (name, t_ns) WHERE is_current;
    CREATE TABLE series (place INTEGER PRIMARY KEY, name TEXT UNIQUE);
    CREATE TABLE trends (
        level INTEGER, bucket INTEGER, number INTEGER, t_ns INTEGER, weight INTEGER, figures BLOB,
        UNIQUE (level, bucket), UNIQUE (level, number)
    );
    """,
    "ALTER TABLE entered ADD COLUMN is_withdrawn INTEGER DEFAULT 0;",
]
"""From nothing to version 1, from 1 to 2, and so on. A released one is never edited."""

_IRREPLACEABLE = ("entered", "episodes", "actions", "shelves", "events")


def open_to_write(path: Path | str) -> sqlite3.Connection:
    """One thread at a time may use the connection."""
    database = sqlite3.connect(path, check_same_thread=False)
    try:
        _version(database, path)
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA secure_delete = OFF")  # Some builds would write every thinned trend once more.
        database.execute(f"PRAGMA journal_size_limit = {MAX_LOG_BYTES}")
        _migrate(database, path)
    except BaseException:
        database.close()
        raise
    return database


def open_to_read(path: Path) -> sqlite3.Connection:
    """The file is left as it is. One of an earlier version is migrated in a temporary copy."""
    database = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
    if _version(database, path) == len(MIGRATIONS):
        return database
    copy = sqlite3.connect("")
    with closing(database):
        database.backup(copy)
    _migrate(copy, path)
    return copy


def room_within(bound_bytes: int) -> int:
    """What the records may take. The rest is for the log, and for new trends, which are written before old ones go."""
    return bound_bytes - MAX_LOG_BYTES - bound_bytes // 16


def is_damage(error: Exception) -> bool:
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def begin_anew(path: Path) -> tuple[sqlite3.Connection, Path]:
    """Moves a damaged file aside. Returns a new one with all that could be read but the trends, and the old path."""
    names = (path.with_suffix(f".damaged-{number}.sqlite") for number in count(1))
    aside = next(name for name in names if not name.exists())
    for ending in ("", "-wal", "-shm"):
        with suppress(FileNotFoundError):
            Path(f"{path}{ending}").rename(f"{aside}{ending}")
    database = open_to_write(path)
    with database, closing(sqlite3.connect(aside)) as damaged:
        with suppress(sqlite3.DatabaseError):
            damaged.execute("PRAGMA writable_schema = ON")  # With it, SQLite reads a file that was cut short.
        for table in _IRREPLACEABLE:
            # Reading stops at a bad page, so it is approached from both ends.
            for order in ("ASC", "DESC"):
                with suppress(sqlite3.DatabaseError):
                    _copy(damaged.execute(f"SELECT * FROM {table} ORDER BY rowid {order}"), database, table)
    return database, aside


def _copy(rows: sqlite3.Cursor, database: sqlite3.Connection, table: str) -> None:
    """The columns are named, since a file of an earlier version has fewer."""
    columns = [column[0] for column in rows.description]
    query = f"INSERT OR IGNORE INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
    for row in rows:
        database.execute(query, row)


def _version(database: sqlite3.Connection, path: Path | str) -> int:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise UserError(
            f"{path} has journal format {version}, and this coincide reads up to {len(MIGRATIONS)}. "
            "Upgrade coincide, or restore a backup from before the upgrade."
        )
    return version


def _migrate(database: sqlite3.Connection, path: Path | str) -> None:
    for version in range(_version(database, path), len(MIGRATIONS)):
        database.executescript(f"BEGIN; {MIGRATIONS[version]} PRAGMA user_version = {version + 1}; COMMIT;")
