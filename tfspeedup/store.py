"""Reads and writes records under RESULTS/runs/MACHINE/RUN/."""

import contextlib
import datetime
import json
import os
import re
import secrets
from collections.abc import Sequence
from pathlib import Path

import filelock
from pydantic import ValidationError

from tfspeedup import paths
from tfspeedup.catalogue import short_hash
from tfspeedup.errors import InputError
from tfspeedup.records import FORMAT, Record

MAX_RECORD_BYTES = 50_000_000
UNFINISHED = "unfinished"


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with partial.open("w", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def slug(text: str) -> str:
    """A name that is safe as a file name and in a URL, and that differs where the text differs."""
    plain = re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:60]
    return text if plain == text else f"{plain}-{short_hash(text)[:6]}"


def new_run_id() -> str:
    return f"{datetime.datetime.now(datetime.UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


class RunFolder:
    def __init__(self, results: Path, machine: str, run: str) -> None:
        self.run = run
        self.path = results / "runs" / machine / run
        self._unfinished = self.path / UNFINISHED

    @classmethod
    def resume_or_start(cls, results: Path, machine: str, plan: str) -> "RunFolder":
        """An interrupted run of the same plan is taken up again. One that is under way is not."""
        for marker in sorted((results / "runs" / machine).glob(f"*/{UNFINISHED}")):
            folder = cls(results, machine, marker.parent.name)
            with contextlib.suppress(filelock.Timeout, FileNotFoundError):
                folder._claim()
                if marker.read_text(encoding="utf-8") == plan:
                    return folder
        folder = cls(results, machine, new_run_id())
        folder._claim()
        write_atomically(folder._unfinished, plan)
        return folder

    def _claim(self) -> None:
        """Until this object or its process ends."""
        self._lock = filelock.FileLock(paths.cache() / "runs" / f"{self.run}.lock")
        self._lock.acquire(timeout=0)

    def finish(self) -> None:
        self._unfinished.unlink(missing_ok=True)

    def load(self, name: str) -> Record | None:
        path = self.path / f"{slug(name)}.json"
        return read_record(path) if path.exists() else None

    def save(self, name: str, record: Record) -> None:
        text = record.model_dump_json(exclude_defaults=True)
        write_atomically(self.path / f"{slug(name)}.json", text + "\n")


def read_record(path: Path) -> Record:
    if path.stat().st_size > MAX_RECORD_BYTES:
        raise InputError(f"{path} is larger than a record may be ({MAX_RECORD_BYTES // 10**6} MB).")
    advice = "Restore the file or move it out of the results folder."
    try:
        data = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}. {advice}") from error
    found = data.get("format") if isinstance(data, dict) else None
    if isinstance(found, int) and found > FORMAT:
        raise InputError(
            f"{path} has format {found}, and this release reads up to {FORMAT}. Upgrade tfspeedup."
        )
    try:
        return Record.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "top level"
        raise InputError(f"{path} is damaged: {place}: {first['msg']}. {advice}") from error


def read_records(results: Path) -> list[Record]:
    """All records, oldest first."""
    records = [read_record(path) for path in sorted((results / "runs").rglob("*.json"))]
    return sorted(records, key=lambda record: record.measured_at)


def read_comparison(folders: Sequence[Path]) -> list[Record]:
    """The records of all shards of one finished `compare`."""
    for marker in (path for folder in folders for path in folder.rglob(UNFINISHED)):
        raise InputError(f"The run in {marker.parent} was interrupted. Run it again to finish it.")
    files = {path.resolve() for folder in folders for path in folder.glob("**/runs/**/*.json")}
    records = [record for record in map(read_record, sorted(files)) if record.gate]
    if not records:
        raise InputError(f"There is no record of a `compare` under {', '.join(map(str, folders))}.")
    pairs = {tuple(i.versions["tensorflow"] for i in record.installs) for record in records}
    cases = {(record.workload, *record.params.items(), record.device) for record in records}
    if len(pairs) > 1 or len(cases) < len(records):
        raise InputError(
            "These folders hold more than one comparison. Give each its own --results."
        )
    gates = [record.gate for record in records if record.gate]
    if (found := len({gate.shard for gate in gates})) < gates[0].shards:
        raise InputError(f"These folders hold only {found} of {gates[0].shards} shards.")
    return records
