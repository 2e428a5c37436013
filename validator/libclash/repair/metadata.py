"""Keeping RECORD, METADATA and conda's JSON records true to changed files."""

import csv
import io
import json
import posixpath
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from libclash import paths
from libclash.archives.facts import sha256_of
from libclash.repair.plan import Require
from libclash.repair.staging import Content, Link
from libclash.sources import conda
from libclash.sources.python_metadata import record_hash

LOCAL_LABEL = "libclash"
_PRIVATE = "Classifier: Private :: Do Not Upload"
_END_OF_HEADERS = re.compile(r"\r?\n\r?\n|(\r?\n)?\Z")


def local_version(version: str) -> str:
    """An index refuses a local version, and `==2.3.1` still matches it."""
    if LOCAL_LABEL in version.partition("+")[2].split("."):
        return version
    return f"{version}{'.' if '+' in version else '+'}{LOCAL_LABEL}"


def with_requirements(metadata: bytes, needs: Iterable[Require], version: str | None = None) -> bytes:
    """With `version`, the distribution also takes that version and is marked as not for upload."""
    text = metadata.decode("utf-8", "surrogateescape")
    end = next(_END_OF_HEADERS.finditer(text)).start()
    headers, newline = text[:end], "\r\n" if "\r\n" in text[: end + 2] else "\n"
    lines = [
        f"Requires-External: {need.name} (>={need.version})"
        if need.from_conda
        else f"Requires-Dist: {need.name}=={need.version.partition('+')[0]}"
        for need in needs
    ]
    if version:
        headers = re.sub(r"(?im)^Version:[^\r\n]*", lambda _: f"Version: {version}", headers, count=1)
        lines.append(_PRIVATE)
    added = "".join(newline + line for line in dict.fromkeys(lines) if line not in headers.splitlines())
    return (headers + added + (text[end:] or newline)).encode("utf-8", "surrogateescape")


def record_row(name: str, file: Path) -> list[str]:
    return [name, record_hash(bytes.fromhex(sha256_of(file))), str(file.stat().st_size)]


def record_text(rows: Iterable[list[str]], newline: str = "\n") -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator=newline).writerows(rows)
    return text.getvalue().encode("utf-8", "surrogateescape")


def updated_record(data: bytes, record: str, contents: Mapping[str, Content]) -> bytes:
    """Change the rows of an installed RECORD, found at the path `record`, and leave the other rows as they are."""
    site, lines = paths.parent(paths.parent(record)), []
    for line in data.splitlines(keepends=True):
        name = (next(csv.reader([line.decode("utf-8", "surrogateescape")]), None) or [""])[0]
        path = posixpath.normpath(paths.join(site, name.replace("\\", "/")))
        if path not in contents or path == record:
            lines.append(line)
        elif content := contents[path]:
            row = [name, "", ""] if isinstance(content, Link) else record_row(name, content)
            lines.append(record_text([row], "\r\n" if line.endswith(b"\r\n") else "\n"))
    return b"".join(lines)


def updated_paths(entries: object, contents: Mapping[str, Content]) -> list[dict[str, Any]]:
    """Change the entries of paths.json, or of conda-meta's paths_data. A prefix placeholder stays as it is."""
    updated = []
    for entry in conda.list_of(dict, entries):
        path = str(entry.get("_path"))
        if path not in contents:
            updated.append(entry)
        elif isinstance(content := contents[path], Link):
            updated.append({"_path": path, "path_type": "softlink"})
        elif content:
            hashes = {key: sha256_of(content) for key in ("sha256", "sha256_in_prefix") if key in entry}
            updated.append(entry | hashes | {"size_in_bytes": content.stat().st_size})
    return updated


def with_depends(record: dict[str, Any], needs: Iterable[Require]) -> dict[str, Any]:
    """A dependency that is already there stays, beside the new lower bound: conda applies both."""
    specs = [f"{need.name} >={need.version}" for need in needs if need.from_conda]
    return record | {"depends": list(dict.fromkeys([*conda.list_of(str, record.get("depends")), *specs]))}


def json_text(document: dict[str, Any]) -> bytes:
    return json.dumps(document, indent=2).encode() + b"\n"
