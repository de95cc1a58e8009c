"""What `watch` forecasts from the published law."""

import pytest

from tfspeedup.features.watch import machine_speed
from tfspeedup.features.watch.machine_speed import estimated_fixed_cost_s
from tfspeedup.features.watch.report_words import report_text
from tfspeedup.features.watch.watch_report import Watched, WatchedLine
from tfspeedup.stats.law import PUBLISHED


@pytest.fixture(autouse=True)
def published_speed(monkeypatch):
    monkeypatch.setattr(machine_speed, "estimated_fixed_cost_s", lambda: PUBLISHED.fixed_cost_s)


def watched(ops=26_000, seconds=5.2, command="python sample.py --steps 9"):
    line = WatchedLine("sample.py", 7, "x = leap(x)", eager_ops=ops, eager_s=seconds)
    return Watched(seconds=20, command=command, processes=1, lines=[line])


def test_an_eager_job_gets_its_seconds_a_forecast_and_a_command():
    text = " ".join(report_text(report := watched()).split())
    assert "eager lines take 5.2 s" in text and "200 µs per op. Forecast, for this CPU:" in text
    assert "roughly 6.2x as fast in calls of 30 ops, and 8.8x in calls of 1,000" in text
    assert text.endswith("To measure it: tfspeedup scan sample.py -- --steps 9")
    assert report.to_json()["eager_forecast"] == pytest.approx({"low": 6.2, "high": 8.8}, abs=0.1)


def test_the_same_job_on_a_faster_machine_gets_the_same_forecast(monkeypatch):
    slow = watched(seconds=5.2).eager_forecast
    monkeypatch.setattr(machine_speed, "estimated_fixed_cost_s", lambda: PUBLISHED.fixed_cost_s / 4)
    assert watched(seconds=5.2 / 4).eager_forecast == pytest.approx(slow)
    assert watched(seconds=5.2).eager_forecast["high"] < 2


def test_every_form_of_one_report_has_the_same_speed_of_the_machine():
    assert 0 < estimated_fixed_cost_s() == estimated_fixed_cost_s()


@pytest.mark.parametrize("command", [None, "make train", "python -m pytest tests"])
def test_what_is_no_script_is_sent_to_check(command):
    assert report_text(watched(command=command)).endswith("tfspeedup check FILE.py:FUNCTION")


@pytest.mark.parametrize("seconds", [0.1, 500])
def test_no_forecast_reaches_past_the_published_cases(seconds):
    report = watched(seconds=seconds)
    assert report.eager_forecast is None and "there is no forecast" in report_text(report)


def test_a_few_eager_ops_get_no_word():
    assert "\n" not in report_text(watched(ops=100)) and not watched(ops=100).eager_forecast
