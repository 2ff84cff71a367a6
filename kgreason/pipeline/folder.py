"""The folder of a saved reasoner: checksummed parts, and a manifest that is replaced last.

A part's file is named after its content, so a new save never overwrites the earlier model.
"""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from kgreason.errors import InputError
from kgreason.io.atomic import check_writable, replace_file
from kgreason.io.text import StrPath

FORMAT = "kgreason-reasoner"
VERSION = 1
MANIFEST = "reasoner.json"

_PART = re.compile(r"[a-z]+\.(json|safetensors)")
_DIGEST = re.compile(r"[0-9a-f]{64}")


def check_destination(path: StrPath) -> None:
    """Raises `InputError` unless a reasoner can be saved in `path` without harming anything."""
    folder = Path(path)
    check_writable(folder, path)
    if os.path.lexists(folder / MANIFEST):
        try:
            _read_manifest(folder)
        except InputError as error:
            raise InputError(
                f"{error}; it will not be overwritten: move it, or save elsewhere"
            ) from None


def write(path: StrPath, parts: Mapping[str, bytes]) -> None:
    """Saves `parts`, by names such as "rules.json", then removes those of the earlier save."""
    check_destination(path)
    folder = Path(path)
    earlier = _parts_in(folder)
    digests = {part: hashlib.sha256(content).hexdigest() for part, content in parts.items()}
    manifest = {"format": FORMAT, "version": VERSION, "parts": digests}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for part, content in parts.items():
            replace_file(_file(folder, part, digests[part]), content)
        replace_file(folder / MANIFEST, json.dumps(manifest, indent=2).encode() + b"\n")
    except OSError as error:
        raise InputError(f"{path}: cannot be saved: {error.strerror}") from error
    finally:  # However this ended, the manifest says which parts are in use.
        current = _parts_in(folder)
        _remove(folder, earlier, keep=current)
        _remove(folder, digests, keep=current)


def read(path: StrPath) -> dict[str, bytes]:
    """The parts that `write` saved, each checked against its checksum."""
    folder = Path(path)
    if not os.path.isfile(folder / MANIFEST):
        cause = f"it has no {MANIFEST}" if os.path.isdir(folder) else "there is no such folder"
        raise InputError(f"{path} is not a saved reasoner: {cause}")
    parts = {}
    for part, digest in _read_manifest(folder).items():
        file = _file(folder, part, digest)
        try:
            parts[part] = file.read_bytes()
        except OSError as error:
            raise InputError(f"{file}: the model is damaged: {error.strerror}") from error
        if hashlib.sha256(parts[part]).hexdigest() != digest:
            raise InputError(f"{file}: the model is damaged: this file was cut or changed")
    return parts


def _parts_in(folder: Path) -> dict[str, str]:
    return _read_manifest(folder) if os.path.exists(folder / MANIFEST) else {}


def _read_manifest(folder: Path) -> dict[str, str]:
    file = folder / MANIFEST
    try:
        manifest = json.loads(file.read_bytes())
    except OSError as error:
        raise InputError(f"{file}: cannot be read: {error.strerror}") from error
    except ValueError:
        manifest = None
    match manifest:
        case {"format": name, "version": int(version)} if name == FORMAT and version > VERSION:
            raise InputError(f"{file}: format version {version} needs a newer kgreason")
        case {"format": name, "version": version, "parts": dict(parts)} if (name, version) == (
            FORMAT,
            VERSION,
        ) and all(_PART.fullmatch(p) and _DIGEST.fullmatch(str(d)) for p, d in parts.items()):
            return {part: str(digest) for part, digest in parts.items()}
    raise InputError(f"{file}: this is damaged, or not the manifest of a reasoner")


def _file(folder: Path, part: str, digest: str) -> Path:
    return folder / part.replace(".", f"-{digest[:16]}.")


def _remove(folder: Path, digests: Mapping[str, str], keep: Mapping[str, str]) -> None:
    for part, digest in digests.items() - keep.items():
        with suppress(OSError):  # A leftover part does no harm.
            _file(folder, part, digest).unlink()
