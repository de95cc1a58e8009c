"""`run --top-up` measures only what stored records lack, and `--history` spans releases."""

import pytest
from support import cli

from tfspeedup.environments.releases import listed_releases, newest_patches
from tfspeedup.records.store import RunFolder, read_records

SMALL = "parallel_branches"


def topped_up(results, *arguments, rounds=2):
    cli("run", "--top-up", "--results", results, "--rounds", rounds, *arguments)
    return read_records(results)


@pytest.mark.slow
def test_a_workload_keeps_its_samples_unless_it_would_be_measured_otherwise(tmp_path):
    (first,) = topped_up(tmp_path, SMALL)
    kept, added = topped_up(tmp_path, SMALL, "cached_traces", rounds=3)
    assert (kept.run, kept.rounds, added.rounds) == (first.run, 3, 3) and added.run != first.run
    assert [arm.samples[:2] for arm in kept.arms] == [arm.samples for arm in first.arms]

    kept.version = "of other code"
    RunFolder(tmp_path, kept.machine.name, kept.run).save(kept.title, kept)
    *earlier, renewed = topped_up(tmp_path, SMALL, "cached_traces")
    assert earlier == [kept, added] and (renewed.version, renewed.rounds) == (first.version, 2)


@pytest.mark.slow
def test_a_history_has_the_default_size_under_each_release_and_others_under_the_last(tmp_path):
    old, new = "2.16.2", listed_releases()[-1].version
    releases = ["--tf", old, "--tf", new]
    records = topped_up(tmp_path, "pipeline_building", "--history", "--sweep", *releases)
    labels = {r.params["maps"]: [install.label for install in r.installs] for r in records}
    assert labels == {1: [new], 4: [old, new], 16: [new]}
    assert len({record.run for record in records}) == 1
    assert all(len(arm.samples) == 2 for record in records for arm in record.arms)
    assert {a.compared_with for r in records for a in r.arms if r.params["maps"] == 4} == {
        None,
        old,
    }


def test_a_history_takes_the_last_patch_of_each_series():
    versions = [release.version for release in newest_patches()]
    assert versions[:5] == ["2.12.1", "2.13.1", "2.14.1", "2.15.1", "2.16.2"]
    assert versions[-1] == listed_releases()[-1].version
