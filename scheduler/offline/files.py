"""Finds and reads the files that `-f` names."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from scheduler.config.documents import InputError, read_manifests
from scheduler.offline.inventory import Inventory

STANDARD_INPUT = "-"
MAX_FILE_BYTES = 2**32
SUFFIXES = (".yaml", ".yml", ".json")


def read_paths(paths: Iterable[str], inventory: Inventory) -> None:
    for path in paths:
        if path == STANDARD_INPUT or not os.path.isdir(path):
            _read_file(path, inventory, in_folder=False)
            continue
        if not (found := list(_walk(path))):
            raise InputError(f"{path}: has no files that end in {', '.join(SUFFIXES)}")
        for file in found:
            _read_file(file, inventory, in_folder=True)


def _walk(folder: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(files):
            if name.lower().endswith(SUFFIXES) and not name.startswith("."):
                yield os.path.join(parent, name)


def _read_file(path: str, inventory: Inventory, *, in_folder: bool) -> None:
    source = "standard input" if path == STANDARD_INPUT else path
    try:
        if path == STANDARD_INPUT:
            data = _limited(sys.stdin.buffer, source)
        else:
            with open(path, "rb") as file:
                data = _limited(file, source, os.fstat(file.fileno()).st_size)
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}") from None
    documents = read_manifests(data, source)
    if not (documents or in_folder):
        # What a failed `helm template` or `kubectl get` leaves behind must not pass for "everything fits".
        raise InputError(f"{source}: holds no objects")
    if in_folder and documents and not any(map(_looks_like_an_object, documents)):
        inventory.notes.append(f"{source} holds no Kubernetes objects, and is left out.")
        return
    for number, document in enumerate(documents, 1):
        inventory.add_document(document, source, f"document {number}")


def _limited(file: BinaryIO, source: str, known_size: int = 0) -> bytes:
    chunks, size = [], 0
    while max(size, known_size) <= MAX_FILE_BYTES and (chunk := file.read(known_size or 2**20)):
        chunks.append(chunk)
        size += len(chunk)
    if max(size, known_size) > MAX_FILE_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_FILE_BYTES // 2**30} GiB")
    return b"".join(chunks)


def _looks_like_an_object(document: object) -> bool:
    if isinstance(document, list):
        return any(map(_looks_like_an_object, document))
    return isinstance(document, dict) and ("kind" in document or "metadata" in document)
