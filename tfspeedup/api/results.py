"""What `tfspeedup.run` and `tfspeedup.compare` return."""

import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rich.text import Text

from tfspeedup.errors import EXIT_MEASUREMENT_FAILED, EXIT_REGRESSION
from tfspeedup.features.compare.comparison_json import compare_json
from tfspeedup.features.compare.page import comparison_html
from tfspeedup.features.compare.tables import comparison_markdown
from tfspeedup.output.as_json import Json, run_json
from tfspeedup.output.comparison_text import findings, headline
from tfspeedup.output.config_table import print_configs
from tfspeedup.output.explanation_text import stories, story_lines
from tfspeedup.output.instruction_table import print_instructions
from tfspeedup.output.run_table import print_results
from tfspeedup.output.serving_table import print_serving, same_outputs
from tfspeedup.output.terminal import make_console
from tfspeedup.records.record import Record
from tfspeedup.stats.changes import Comparison, Outcome, compare_records

NO_CASE = "This shard has no case to measure."


@dataclass(frozen=True, repr=False)
class RunResult:
    records: list[Record]
    folder: Path
    """The results folder."""

    @property
    def cases(self) -> list[Json]:
        """The cases, as the command's JSON has them."""
        return run_json(self.records)["cases"]

    @property
    def exit_status(self) -> int:
        arms = [arm for record in self.records for arm in record.arms]
        failed = any(arm.status == "failed" or arm.has_unexpected_traces for arm in arms)
        failed |= any(arm.why_uncounted for arm in arms)
        failed |= any(  # A setting did not take effect.
            all(arm.status == "skipped" for arm in record.arms if arm.install == install.label)
            for record in self.records
            for install in record.installs
            if install.is_configured
        )
        return EXIT_MEASUREMENT_FAILED if failed else 0

    def __repr__(self) -> str:
        if not self.records:
            return NO_CASE
        console = make_console()
        console.is_jupyter = False
        console.file = text = io.StringIO()
        print_results(console, self.records, legend=False)
        print_instructions(console, self.records)
        print_serving(console, self.records)
        print_configs(console, self.records)
        return Text.from_ansi(text.getvalue()).plain


@dataclass(frozen=True, repr=False)
class CompareResult:
    records: list[Record]
    folder: Path | None = None

    @cached_property
    def comparison(self) -> Comparison:
        return compare_records(self.records)

    @property
    def outcome(self) -> Outcome:
        return self.comparison.outcome

    @property
    def exit_status(self) -> int:
        if not self.records:
            return 0
        if self.outcome == "regression":
            return EXIT_REGRESSION
        return EXIT_MEASUREMENT_FAILED if self.comparison.is_open else 0

    def to_json(self) -> Json:
        """What the command writes for `--json`."""
        return compare_json(self.comparison) if self.records else {"changes": []}

    def to_markdown(self) -> str:
        return comparison_markdown(self.comparison) if self.records else f"{NO_CASE}\n"

    def to_html(self) -> str:
        """Return one page that needs no network. Its flame graphs need `explain=True`."""
        return comparison_html(self.comparison) if self.records else f"<p>{NO_CASE}</p>\n"

    _repr_markdown_ = to_markdown

    def __repr__(self) -> str:
        if not self.records:
            return NO_CASE
        lines = [headline(self.comparison), *same_outputs(self.comparison)]
        lines += findings(self.comparison)
        for story in stories(self.comparison):
            lines += [f"Why {story.title}", *story_lines(story)]
        return "\n".join(lines)
