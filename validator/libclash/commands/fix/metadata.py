"""Keeping RECORD, METADATA and conda's JSON records true to changed files."""

import csv
import io
import json
import posixpath
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from libclash.commands.fix.plan import Require
from libclash.commands.fix.staging import Content, Symlink
from libclash.packages.archives.facts import sha256_of
from libclash.packages.sources import conda
from libclash.packages.sources.python_metadata import record_hash
from libclash.support import paths

LOCAL_LABEL = "libclash"
_PRIVATE = "Classifier: Private :: Do Not Upload"
_END_OF_HEADERS = re.compile(r"\r?\n\r?\n|(\r?\n)?\Z")


def local_version(version: str) -> str:
    """Return the version with our local label. An index refuses that, and `==2.3.1` still matches it."""
    if "+" not in version:
        return f"{version}+{LOCAL_LABEL}"
    labels = version.partition("+")[2].split(".")
    if LOCAL_LABEL in labels:
        return version
    return f"{version}.{LOCAL_LABEL}"


def with_requirements(metadata: bytes, needs: Iterable[Require], version: str | None = None) -> bytes:
    """Return METADATA with the new needs. With `version`, it takes that version and is marked as not for upload."""
    text = metadata.decode("utf-8", "surrogateescape")
    end = next(_END_OF_HEADERS.finditer(text)).start()
    headers = text[:end]
    description = text[end:]
    newline = "\r\n" if "\r\n" in text[: end + 2] else "\n"
    lines = [_requirement_line(need) for need in needs]
    if version:
        headers = re.sub(r"(?im)^Version:[^\r\n]*", lambda _: f"Version: {version}", headers, count=1)
        lines.append(_PRIVATE)
    added = "".join(newline + line for line in dict.fromkeys(lines) if line not in headers.splitlines())
    return (headers + added + (description or newline)).encode("utf-8", "surrogateescape")


def _requirement_line(need: Require) -> str:
    if need.from_conda:
        return f"Requires-External: {need.name} (>={need.version})"
    public_version = need.version.partition("+")[0]
    return f"Requires-Dist: {need.name}=={public_version}"


def record_row(name: str, file: Path) -> list[str]:
    return [name, record_hash(bytes.fromhex(sha256_of(file))), str(file.stat().st_size)]


def record_text(rows: Iterable[list[str]], newline: str = "\n") -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator=newline).writerows(rows)
    return text.getvalue().encode("utf-8", "surrogateescape")


def updated_record(data: bytes, record: str, contents: Mapping[str, Content]) -> bytes:
    """Change the rows of an installed RECORD, found at the path `record`, and leave the other rows as they are."""
    site = paths.parent(paths.parent(record))
    lines = []
    for line in data.splitlines(keepends=True):
        name = _first_field(line)
        path = posixpath.normpath(paths.join(site, name.replace("\\", "/")))
        if path not in contents or path == record:
            lines.append(line)
            continue
        content = contents[path]
        newline = "\r\n" if line.endswith(b"\r\n") else "\n"
        if isinstance(content, Symlink):
            lines.append(record_text([[name, "", ""]], newline))
        elif content is not None:
            lines.append(record_text([record_row(name, content)], newline))
    return b"".join(lines)


def _first_field(line: bytes) -> str:
    fields = next(csv.reader([line.decode("utf-8", "surrogateescape")]), None)
    return fields[0] if fields else ""


def updated_paths(entries: object, contents: Mapping[str, Content]) -> list[dict[str, Any]]:
    """Change the entries of paths.json, or of conda-meta's paths_data. A prefix placeholder stays as it is."""
    updated = []
    for entry in conda.list_of(dict, entries):
        path = str(entry.get("_path"))
        if path not in contents:
            updated.append(entry)
            continue
        content = contents[path]
        if isinstance(content, Symlink):
            updated.append({"_path": path, "path_type": "softlink"})
        elif content is not None:
            hashes = {key: sha256_of(content) for key in ("sha256", "sha256_in_prefix") if key in entry}
            updated.append(entry | hashes | {"size_in_bytes": content.stat().st_size})
    return updated


def with_depends(record: dict[str, Any], needs: Iterable[Require]) -> dict[str, Any]:
    """Return a conda record with the new needs. An old spec of the same name stays: conda applies both."""
    specs = [f"{need.name} >={need.version}" for need in needs if need.from_conda]
    depends = conda.list_of(str, record.get("depends")) + specs
    return record | {"depends": list(dict.fromkeys(depends))}


def json_text(document: dict[str, Any]) -> bytes:
    return json.dumps(document, indent=2).encode() + b"\n"
