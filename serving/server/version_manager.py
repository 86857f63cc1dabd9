"""Keep the newest loadable version of a model in memory."""

import gc
import logging
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tensorflow_serving.apis.get_model_status_pb2 import ModelVersionStatus

from data_tfrecord.errors import InputError
from serving.saved_model import repository
from serving.saved_model.manifest import ExportManifest
from serving.saved_model.servable import Servable
from serving.saved_model.warmup import replay_warmup
from serving.server.heap import trim_heap

_logger = logging.getLogger(__name__)

# The path, size, modification time and status change time of each file in a version.
Fingerprint = frozenset[tuple[Path, int, int, int]]


@dataclass(frozen=True)
class LoadedVersion:
    """A version in memory, and the fingerprint that its files had before it was loaded."""

    number: int
    servable: Servable
    fingerprint: Fingerprint


class VersionManager:
    """Polls a base path for a new version, or for new files under the current version's number.

    A replaced version is freed when the last request that uses it ends.

    Args:
        base_path: The directory of numbered versions.
        poll_seconds: The polling interval.

    Attributes:
        current: The version to serve. It changes only after its successor has loaded and warmed up.
        statuses: The state of each version number that was discovered.

    Raises:
        InputError: If no version can be loaded.
    """

    def __init__(self, base_path: Path, poll_seconds: float) -> None:
        self._base_path = base_path
        self._failed_fingerprints: dict[int, Fingerprint] = {}
        self.statuses: dict[int, ModelVersionStatus] = {}
        latest_number = int(repository.get_latest_version(base_path).name)
        version = self._load_newest_version(current=None)
        if version is None:
            raise InputError(self.statuses[latest_number].status.error_message)
        self._activate_version(version)
        self._stop_event = threading.Event()
        self._thread = threading.Thread(
            target=self._poll_versions, args=[poll_seconds], name="version-manager", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        """Stop polling."""
        self._stop_event.set()
        self._thread.join()

    def _poll_versions(self, poll_seconds: float) -> None:
        while not self._stop_event.wait(poll_seconds):
            # Files can disappear during the listing, and a mount can fail. The next poll retries.
            with suppress(OSError):
                previous_number = self.current.number
                if version := self._load_newest_version(self.current):
                    self._activate_version(version)
                    if previous_number != version.number:
                        self._set_status(previous_number, ModelVersionStatus.END)
                    gc.collect()  # The replaced graph has reference cycles.
                    trim_heap()

    def _load_newest_version(self, current: LoadedVersion | None) -> LoadedVersion | None:
        """Return a version that should replace `current`, or None."""
        for number, directory in sorted(repository.list_versions(self._base_path).items(), reverse=True):
            fingerprint = _compute_fingerprint(directory)
            is_current_number = current is not None and number == current.number
            if current is not None and fingerprint == current.fingerprint:
                break
            # A version that was still being copied is retried when its files change.
            if self._failed_fingerprints.get(number) != fingerprint:
                if not is_current_number:
                    self._set_status(number, ModelVersionStatus.LOADING)
                try:
                    return LoadedVersion(number, _load_servable(directory), fingerprint)
                except InputError as error:
                    self._failed_fingerprints[number] = fingerprint
                    state = ModelVersionStatus.AVAILABLE if is_current_number else ModelVersionStatus.END
                    self._set_status(number, state, str(error))
                    _logger.warning("Skipping version %d: %s", number, error)
            if is_current_number:  # Do not roll back while the current version's files are being replaced.
                break
        return None

    def _activate_version(self, version: LoadedVersion) -> None:
        self.current = version
        self._set_status(version.number, ModelVersionStatus.AVAILABLE)
        _logger.info("Version %d is ready", version.number)

    def _set_status(self, number: int, state: int, error_message: str = "") -> None:
        status = {"error_code": "UNKNOWN" if error_message else "OK", "error_message": error_message}
        # Replace the dict instead of mutating it, because other threads iterate over it.
        self.statuses = self.statuses | {
            number: ModelVersionStatus(version=number, state=state, status=status)
        }


def _load_servable(directory: Path) -> Servable:
    has_manifest = (directory / ExportManifest.FILE).exists()
    if has_manifest:
        ExportManifest.read(directory)
    servable = Servable(directory)
    try:
        replay_warmup(servable)
    except Exception as error:
        raise InputError(f"{directory}: the warm-up failed: {error}") from None
    if not has_manifest:  # TF-Serving serves any SavedModel, and so does this server.
        _logger.warning("%s has no %s, so its format version is unchecked", directory, ExportManifest.FILE)
    return servable


def _compute_fingerprint(directory: Path) -> Fingerprint:
    stats = {path: path.stat() for path in directory.rglob("*") if path.is_file()}
    return frozenset((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats.items())
