"""Reads the files of a configuration, which have to fit into a ConfigMap."""

from pathlib import Path

from scheduler.config.documents import InputError

MAX_FILE_BYTES = 2**20


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of 1 MiB")
    return data
