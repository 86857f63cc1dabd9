"""Download model files from the Hugging Face Hub, at pinned revisions."""

from pathlib import Path

from data_tfrecord.errors import SetupError

# A commit hash identifies the content of every file, so a later push cannot change the weights.
PINNED_REVISIONS = {
    "cross-encoder/ms-marco-MiniLM-L6-v2": "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
}


def download_file(repository: str, filename: str) -> Path:
    """Return the local path of a Hub file, downloading it unless it is cached.

    A cached file is returned without a network request. The files of one revision share a parent directory.

    Args:
        repository: A repository id such as "facebook/detr-resnet-50". It is read at its revision in
            `PINNED_REVISIONS`, or at its main branch if it has no entry there.
        filename: The file's path within the repository.

    Raises:
        SetupError: If the file is not cached and the download fails.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    revision = PINNED_REVISIONS.get(repository, "main")
    if isinstance(cached_path := try_to_load_from_cache(repository, filename, revision=revision), str):
        return Path(cached_path)
    try:
        return Path(hf_hub_download(repository, filename, revision=revision))
    except Exception as error:  # huggingface_hub propagates the exceptions of several HTTP libraries
        raise SetupError(
            f"the download of {filename} from huggingface.co/{repository} failed ({type(error).__name__}). "
            f"Check the connection, or run `hf download {repository} {filename} --revision {revision}` "
            "on a connected machine and copy its cache directory"
        ) from None
