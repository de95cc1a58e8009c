"""The TensorFlow releases listed in releases.json, oldest first."""

import datetime

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from tfspeedup import paths
from tfspeedup.errors import InputError, did_you_mean


class Release(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    # asv uses the version as a commit hash: it cuts it to 8 characters and splits names on "-".
    version: str = Field(pattern=r"^[\w.]{1,8}$")
    date: datetime.date
    python: str = ">=3.11"
    """The Python versions that it has wheels for."""
    spec: str | None = None
    """A requirement, wheel or interpreter that stands in for the published release."""


def listed_releases() -> list[Release]:
    path = paths.releases_file()
    try:
        releases = TypeAdapter(list[Release]).validate_json(path.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        first = error.errors()[0]
        place = ", ".join(f"entry {p + 1}" if isinstance(p, int) else p for p in first["loc"])
        raise InputError(f"{path}: {place or 'top level'}: {first['msg']}") from error
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    if not releases:
        raise InputError(f"{path} lists no release.")
    for release in releases:
        clashes = [
            r for r in releases if r is not release and r.version.startswith(release.version)
        ]
        if clashes:
            raise InputError(
                f"{path}: asv cannot tell {release.version} from {clashes[0].version}, "
                "since one begins with the other."
            )
    return releases


def matching_release(name: str) -> Release | None:
    """The release with this version, or the newest patch of this series."""
    matches = [r for r in listed_releases() if f"{r.version}.".startswith(f"{name}.")]
    return matches[-1] if matches else None


def find_release(name: str) -> Release:
    if release := matching_release(name):
        return release
    versions = [release.version for release in listed_releases()]
    raise InputError(
        f"Unknown release {name}: releases.json lists {versions[0]} to {versions[-1]}."
        f"{did_you_mean(name, versions)} For another, give a requirement: tensorflow=={name}"
    )
