"""The measurements of one command, saved as they grow, and taken up again after an interruption."""

from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.session import Session, in_groups
from tfspeedup.environments.environment import Environment, tuning_variables
from tfspeedup.environments.machine import this_machine, usable_cores
from tfspeedup.environments.shared_code import case_caveats
from tfspeedup.errors import MeasurementError
from tfspeedup.files import short_hash
from tfspeedup.records.footprint import Footprint
from tfspeedup.records.record import Caveat, Command, InstallInfo, Record
from tfspeedup.records.store import Bookmark, RunFolder, new_run_id
from tfspeedup.subjects import sources
from tfspeedup.subjects.subject import Subject


class StoredRun:
    def __init__(
        self,
        session: Session,
        subjects: Sequence[Subject],
        environments: Sequence[Environment],
        results: Path,
        command: Command,
        options: object,
        last_only: Container[Subject] = (),
        earlier: Sequence[Record] = (),
    ) -> None:
        """Begin a run, or resume one that had the same arguments and whose files have not changed.

        Such a run is not still under way, since it would hold the session's cores.
        The subjects in `last_only` run in the last environment alone. A built-in subject goes on
        with the newest of the `earlier` records that was measured as it would be now.
        """
        self._session, self._environments, self._command = session, environments, command
        self._results, self._last_only, self._earlier = results, last_only, earlier
        self.installs: list[InstallInfo] = [
            launcher.info
            for group in in_groups(environments, session.max_launchers)
            for launcher in session.launchers(group)
        ]
        hardware = this_machine().fingerprint, usable_cores()
        where = environments, self.installs, tuning_variables(), hardware
        cases = [(subject, subject in last_only) for subject in subjects]
        plan = short_hash(repr((cases, where, session.settings, command, options)))
        machine = this_machine().name
        interrupted = RunFolder.interrupted(
            results, machine, lambda b: b.plan == plan and not sources.changed_file(b.files)
        )
        self.is_resumed = interrupted is not None
        self._folder, self._bookmark = interrupted or (
            RunFolder(results, machine, new_run_id()),
            Bookmark(plan=plan),
        )
        self.measurements = [self._measurement(subject) for subject in subjects]

    def _measurement(self, subject: Subject) -> Measurement:
        names = [environment.unconfigured_label for environment in self._environments]
        first = names.index(names[-1]) if subject in self._last_only else 0
        environments, installs = self._environments[first:], self.installs[first:]
        found = Measurement.new(
            self._session, subject, environments, self._folder.run, self._command
        )
        modes = {(form, mode) for form, some in subject.modes_by_form.items() for mode in some}
        wanted = _setting(found.record), installs
        alike = (r for r in reversed(self._earlier) if (_setting(r), r.installs) == wanted)
        alike = (r for r in alike if {(arm.form, arm.mode) for arm in r.arms} == modes)
        kept = self.saved(found) or (subject.is_built_in and next(alike, None))
        found.record = kept or found.record
        return found

    def add(self, measurement: Measurement, footprints: Mapping[str, list[Footprint]]) -> None:
        """Saves a case that has just been vetted, given the footprints under each label."""
        measurement.record.caveats = list(dict.fromkeys(self._caveats(footprints)))
        if not measurement.subject.is_built_in:
            copies = [e.tree for e in self._environments if e.tree]  # known by their contents
            files = {
                name: digest
                for name, digest in sources.used_files(chain(*footprints.values())).items()
                if not any(map(Path(name).is_relative_to, copies))
            }
            self._bookmark.files = files | self._bookmark.files
            version = sources.version_with_helpers(measurement.subject.version, files)
            measurement.record.version = version
            measurement.record.source_digest = sources.digest(measurement.subject.source)
        self._folder.mark_unfinished(self._bookmark)
        self.save(measurement)

    def _caveats(self, footprints: Mapping[str, list[Footprint]]) -> Iterator[Caveat]:
        sides = {e.label: e.shared_code for e in self._environments if e.shared_code}
        yield from case_caveats(sides, footprints)
        for environment in self._environments:
            yield from environment.caveats

    def save(self, measurement: Measurement) -> None:
        if changed := sources.changed_file(self._bookmark.files):
            raise MeasurementError(
                f"{changed} changed while it was being measured, and samples of two versions "
                "must not be pooled. Run the command again."
            )
        record = measurement.record
        RunFolder(self._results, record.machine.name, record.run).save(
            measurement.subject.title, record
        )

    def saved(self, measurement: Measurement) -> Record | None:
        return self._folder.load(measurement.subject.title)

    def save_all(self) -> None:
        for measurement in self.measurements:
            self.save(measurement)

    def discard_if_untimed(self) -> None:
        if not any(measurement.record.rounds for measurement in self.measurements):
            self._folder.discard()

    def finish(self) -> None:
        self._folder.finish()


def _setting(record: Record) -> tuple[object, ...]:
    """What was measured, and how. Samples are added to a record only if all of it is the same."""
    case = record.origin, record.title, record.version, record.command
    return *case, record.machine.name, record.machine.fingerprint, record.device, record.layout
