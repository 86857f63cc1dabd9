"""The SQLite file beside an output, which makes an extraction resumable and detects edits to the output."""

import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from data_tfrecord.errors import InputError, OperationError
from ssgn_tf.extraction.model_digest import compute_file_digest
from ssgn_tf.pipeline import Prediction

# The exclusive lock lasts until the connection closes. Commits persist if the process is killed.
_SETUP_SCRIPT = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, predictions TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS outputs (digest TEXT PRIMARY KEY);
CREATE TEMPORARY TABLE requested_keys (key TEXT PRIMARY KEY);
COMMIT;
"""


class ExtractionState:
    """Stores the predictions for each input file, and the digests of the outputs. It is thread-safe."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()

    def get_predictions(self, key: str) -> list[Prediction] | None:
        """Return the predictions stored under `key`, if any."""
        self._execute_statement("INSERT OR IGNORE INTO requested_keys VALUES (?)", key)
        rows = self._execute_statement("SELECT predictions FROM results WHERE key = ?", key)
        return list(map(Prediction.from_dict, json.loads(rows[0][0]))) if rows else None

    def save_predictions(self, key: str, predictions: Sequence[Prediction]) -> None:
        """Commit `predictions` under `key`."""
        serialized = json.dumps([prediction.to_dict() for prediction in predictions])
        self._execute_statement("INSERT OR REPLACE INTO results VALUES (?, ?)", key, serialized)

    def delete_unrequested_predictions(self) -> None:
        """Delete the results of other models, fields and files: those not requested since opening."""
        self._execute_statement("DELETE FROM results WHERE key NOT IN requested_keys")

    def register_output(self, path: Path) -> None:
        """Record that `path` has the content that the extraction wrote."""
        self._execute_statement("INSERT OR IGNORE INTO outputs VALUES (?)", compute_file_digest(path))

    def is_unmodified_output(self, path: Path) -> bool:
        """Return whether the content of `path` was registered by `register_output`."""
        return bool(
            self._execute_statement("SELECT 1 FROM outputs WHERE digest = ?", compute_file_digest(path))
        )

    def is_empty(self) -> bool:
        """Return whether neither a result nor an output has been stored."""
        return not self._execute_statement("SELECT 1 FROM results UNION ALL SELECT 1 FROM outputs LIMIT 1")

    def _execute_statement(self, statement: str, *parameters: str) -> list[Any]:
        with self._lock:
            return self._connection.execute(statement, parameters).fetchall()


def get_state_path(output_path: Path) -> Path:
    """Return the path of the hidden state file that belongs to `output_path`."""
    output_path = output_path.resolve()
    return output_path.with_name(f".{output_path.name}.ssgn-state")


@contextmanager
def open_state(output_path: Path) -> Iterator[ExtractionState]:
    """Open or create the state of `output_path`, and lock it against other processes.

    Raises:
        InputError: If another extraction holds the lock, or if the state file is corrupt.
        OperationError: If the state file cannot be written, for example on a full disk.
    """
    state_path = get_state_path(output_path)
    state_path.parent.mkdir(parents=True, exist_ok=True)
    state_path.touch(0o600)  # It holds the extracted values, and the output may have stricter permissions.
    try:
        connection = sqlite3.connect(state_path, timeout=0, autocommit=True, check_same_thread=False)
        with closing(connection):
            connection.executescript(_SETUP_SCRIPT)
            state = ExtractionState(connection)
            try:
                yield state
            finally:
                if state.is_empty():
                    connection.close()  # removes the write-ahead log
                    state_path.unlink()
    except sqlite3.DatabaseError as error:
        match getattr(error, "sqlite_errorcode", None):
            case sqlite3.SQLITE_BUSY:
                raise InputError(f"{output_path}: another `ssgn extract` is writing this file") from None
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                raise InputError(f"{state_path}: {error}; delete it to extract every file again") from None
        raise OperationError(f"{state_path}: {error}") from None
