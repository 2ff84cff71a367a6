"""Writing a file so that a failure leaves its earlier content whole."""

import os
from pathlib import Path
from uuid import uuid4

from kgreason.errors import InputError
from kgreason.io.text import StrPath


def replace_file(file: Path, content: bytes) -> None:
    """Puts a complete new file in the place of `file`, or raises `OSError` and changes nothing."""
    draft = file.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def write_output(path: StrPath, content: bytes) -> None:
    """Writes a file that the user named, and makes its folder."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # A pipe must not be replaced.
            Path(path).write_bytes(content)
        else:
            file = Path(os.path.realpath(path))
            file.parent.mkdir(parents=True, exist_ok=True)
            replace_file(file, content)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error


def check_output(path: StrPath, hint: str = "") -> bool:
    """Raises `InputError` unless `write_output` can write `path`; says if content would be lost."""
    if os.path.isdir(path):
        raise InputError(f"{path}: this is a folder; name a file{hint}")
    if os.path.isfile(path) or not os.path.exists(path):
        check_writable(Path(os.path.realpath(path)).parent, path)
    return os.path.isfile(path) and os.path.getsize(path) > 0


def check_writable(folder: Path, subject: StrPath) -> None:
    """Raises `InputError`, about `subject`, unless `folder` can be written to or made."""
    existing = next(p for p in (folder, *folder.absolute().parents) if os.path.lexists(p))
    if not existing.is_dir():
        raise InputError(f"{subject}: cannot be written, because {existing} is not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"{subject}: cannot be written, because {existing} is not writable")
