import csv
import os
import shutil
import threading
from html.parser import HTMLParser
from urllib.parse import urlparse

import pytest
from support import store, synthetic_record

from tfspeedup.errors import InputError
from tfspeedup.report.site import build_site, site_server

HOSTILE = "=$a$<img src=x onerror=alert(1)>é.py:f"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    def seconds(release, form, mode):
        cost = 1e-3 if mode == "eager" else 2.5e-4
        return cost * (2 if release == "2.22.0" and mode == "eager" else 1)

    folder = tmp_path_factory.mktemp("site")
    history = synthetic_record(releases=("2.20.0", "2.21.0", "2.22.0"), seconds=seconds)
    for arm in history.arms:
        arm.counts.python_calls = 90 if arm.install == "2.22.0" else 40
    store(
        folder / "results",
        history,
        synthetic_record("pipeline_building"),
        synthetic_record(params={"leaves": 16}),
        synthetic_record(
            "conditional", seconds=lambda r, form, m: 3e-3 if form == "tensor" else 1e-3
        ),
        synthetic_record("bool_flag", version="older"),
        synthetic_record(HOSTILE, question=HOSTILE),
        synthetic_record(machine="other", device="gpu"),
    )
    build_site(folder / "results", folder / "sub path")
    return folder / "sub path"


class Links(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.targets = []
        self.feed(page.read_text())

    def handle_starttag(self, tag, attributes):
        self.targets += [value for name, value in attributes if name in ("href", "src")]


def test_every_link_is_relative_and_leads_to_a_file(site):
    links = [(page, target) for page in site.rglob("*.html") for target in Links(page).targets]
    assert len(links) > 100
    assert [t for page, t in links if t != "data:," and not (page.parent / t).is_file()] == []


def test_pages_say_what_the_results_say(site):
    assert "each call takes 3.0 times as long" in (site / "guide.html").read_text()
    regressions = (site / "regressions.html").read_text()
    assert "tuple_maximum(leaves=2), eager" in regressions
    assert "tuple_maximum(leaves=2), graph" not in regressions
    assert "keras k2.21.0 to k2.22.0" in regressions
    assert "Outdated" in (site / "workloads" / "bool_flag.html").read_text()
    assert "python calls 40 to 90" in regressions
    machines = (site / "machines.html").read_text()
    assert "not measured" in machines
    assert "pipeline_building" not in machines  # measured, but it has no graph mode


def test_a_users_text_stays_text(site):
    assert not any("<img src=x" in page.read_text() for page in site.rglob("*.html"))
    with (site / "results.csv").open(encoding="utf-8-sig") as file:
        assert f"'{HOSTILE}" in {row["workload"] for row in csv.DictReader(file)}


def test_a_report_never_removes_other_files(tmp_path):
    results = store(tmp_path / "results", synthetic_record("f.py:f", releases=("nightly",)))
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(InputError, match="not from an earlier report"):
        build_site(results, tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"


@pytest.mark.slow
def test_every_page_works_in_chromium_on_a_phone(site):
    from playwright.sync_api import sync_playwright

    problems = []
    with site_server(site.parent, 0) as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        origin = f"127.0.0.1:{server.server_port}"

        def only_the_site(route):
            if urlparse(route.request.url).netloc == origin:
                return route.continue_()
            problems.append(route.request.url)
            return route.abort()

        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0
        )
        page = browser.new_page(viewport={"width": 375, "height": 700})
        page.route("**/*", only_the_site)
        page.on("console", lambda line: line.type == "error" and problems.append(line.location))
        page.on("pageerror", problems.append)
        for path in sorted(set(site.rglob("*.html")) - {site / "asv" / "index.html"}):
            page.goto(f"http://{origin}/{path.relative_to(site.parent)}")
            if page.evaluate("document.documentElement.scrollWidth") > 375:
                problems.append(f"{path.name} is wider than the screen")
            ratios = page.locator("td.slower, td.faster, td > .slower, td > .faster").all()
            boxes = [] if path.name == "machines.html" else [r.bounding_box() for r in ratios]
            if any(box["x"] + box["width"] > 375 for box in boxes):
                problems.append(f"{path.name} hides a ratio off the screen")
        page.get_by_role("link", name="asv explorer").click()
        page.get_by_text("tuple_maximum").first.wait_for()
        page.wait_for_load_state("networkidle")
        back = page.get_by_role("link", name="tfspeedup overview").evaluate("link => link.href")
        server.shutdown()
    assert back == f"http://{origin}/sub%20path/index.html"
    assert problems == []
