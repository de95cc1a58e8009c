"""The whole site in Chromium, 375 pixels wide, under a sub-path and with no other host."""

import os
import re
import shutil
import threading
from urllib.parse import urlparse

import pytest
from site_records import every_state
from support import store, synthetic_record

from tfspeedup.features.site import build_site, site_server

pytestmark = pytest.mark.slow

WIDTH = 375
OFF_SCREEN = """() => [...document.querySelectorAll("td, th, pre, img, select")]
    .filter((e) => e.getBoundingClientRect().right > innerWidth
        || e.scrollWidth > e.clientWidth + 1)
    .map((e) => e.outerHTML.slice(0, 80))"""
# A figure's own unit is the point, which is 4/3 of a pixel, and its smallest text is 8 of them.
SMALLEST_CHART_TEXT = """() => Math.min(99, ...[...document.images]
    .map((image) => 8 * 4 / 3 * image.clientWidth / image.naturalWidth))"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    store(folder / "results" / "published", *every_state())
    mine = synthetic_record("bert_inference", machine="a-laptop-with-a-long-name-8core-8dd92a")
    build_site(store(folder / "results", mine), folder / "sub path")
    return folder / "sub path"


@pytest.fixture(scope="module")
def origin(site):
    with site_server(site.parent, 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture
def page(browser, origin):
    """On the front page. Any error, or request to another host, fails the test."""
    problems = []

    def only_the_site(route):
        if urlparse(route.request.url).netloc == origin:
            return route.continue_()
        problems.append(route.request.url)
        return route.abort()

    page = browser.new_page(viewport={"width": WIDTH, "height": 700})
    page.set_default_timeout(120_000)
    page.route("http*://**", only_the_site)
    page.on("console", lambda line: line.type == "error" and problems.append(line.location))
    page.on("pageerror", problems.append)
    page.goto(f"http://{origin}/sub path/index.html")
    yield page
    page.close()
    assert problems == []


def follow(page, name, exact=True):
    with page.expect_navigation():
        page.get_by_role("link", name=name, exact=exact).first.click()


def tab_to(page, selector):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"Tab does not reach {selector}")


def row(page, name):
    return page.locator(f"tr[id$='{name}']").inner_text()


def test_every_page_fits_a_phone_and_its_charts_can_be_read(page, site, origin):
    for path in sorted(set(site.rglob("*.html")) - {site / "asv" / "index.html"}):
        page.goto(f"http://{origin}/{path.relative_to(site.parent)}")
        page.evaluate("document.querySelectorAll('details').forEach((d) => d.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= WIDTH, path
        assert page.evaluate(OFF_SCREEN) == [], path
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth)"), path
        assert page.evaluate(SMALLEST_CHART_TEXT) >= 10, path


def test_failed_and_unsupported_modes_say_so_and_have_no_figure(page):
    assert "failed" in row(page, "unet_training") and "out of memory" in row(page, "unet_training")
    assert "unsupported" in row(page, "bert_inference")
    follow(page, "bert_inference")
    assert "unsupported: no op" in row(page, "row-xla") and "µs" not in row(page, "row-xla")


def test_two_releases_are_chosen_by_keyboard_from_the_front_page(page):
    tab_to(page, "select[name=old]")
    page.keyboard.press("ArrowUp")
    tab_to(page, ".chooser button")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.locator("h1").inner_text() == "TensorFlow 2.20.0 to 2.22.0"
    assert "Published results on old, CPU" in page.locator("main").inner_text()
    assert page.get_by_text("compare 2.20.0 2.22.0 tuple_maximum --explain").first.is_visible()
    page.select_option("[name=old]", "2.22.0")
    page.get_by_role("button", name="Compare").click()
    assert page.locator("output").inner_text() == "Choose two different releases."
    page.select_option("[name=new]", "2.21.0")
    page.get_by_role("button", name="Compare").click()
    assert "downgrade. It undoes the changes of 2.21.0 to 2.22.0" in page.inner_text("output")


def test_search_finds_a_workload_by_its_code(page):
    tab_to(page, "[type=search]")
    page.keyboard.type("applications.ResNet50")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert matches(page) == ["resnet50_training"]


def matches(page):
    return page.locator("tr[data-words]:visible th > a:first-child").all_inner_texts()


def test_search_ranks_knows_other_names_and_survives_going_back(page, origin):
    page.goto(f"http://{origin}/sub path/published/old-cpu/workloads.html")
    page.fill("[type=search]", "tf.cond vs nonsense")
    assert matches(page) == ["conditional"]
    page.fill("[type=search]", "flag")
    assert matches(page)[0] == "bool_flag"
    shown = matches(page)
    follow(page, "bool_flag")
    page.go_back()
    assert (page.input_value("[type=search]"), matches(page)) == ("flag", shown)


def test_the_front_page_estimates_by_the_rule_and_links_its_points(page, site, origin):
    from test_site_advice import by_the_law, records_for

    build_site(store(site.parent / "lawful", *records_for()), site.parent / "law")
    page.goto(f"http://{origin}/law/index.html")
    page.fill("[name=ms]", "40")
    page.fill("[name=ops]", "100")
    said = re.search(r"expect about ([\d.]+)x", page.inner_text(".estimator output"))
    assert float(said[1]) == pytest.approx(0.04 / by_the_law(4e-4, 100), rel=0.05)
    assert "give your fixed cost" in page.inner_text(".estimator output")
    # The same step on a machine that is twice as fast gains the same.
    page.fill("[name=ms]", "20")
    page.fill("[name=fixed]", str(int(page.get_attribute("[name=fixed]", "placeholder")) / 2))
    assert said[0] in page.inner_text(".estimator output")
    assert "give your fixed cost" not in page.inner_text(".estimator output")
    page.fill("[name=ops]", "100000")
    assert "no estimate" in page.inner_text(".estimator output")
    with page.expect_navigation():
        page.locator(".law circle").last.click()
    assert re.fullmatch(r"f\d+", page.inner_text("h1"))


def test_a_gpu_has_pages_of_its_own(page):
    follow(page, "Machines")
    assert "No GPU was measured" not in page.content()
    assert "not measured" in page.locator("tr", has_text="resnet50_training").inner_text()
    follow(page, "card, GPU (published)")
    text = page.locator("main").inner_text()
    assert "on Test GPU" in text and "resnet50_training" not in text


def test_a_users_runs_are_one_click_from_the_published_results(page):
    page.locator(".whose a").first.click()
    page.get_by_text("Your runs on a-laptop").wait_for()
    assert "resnet50_training" not in page.locator("table").inner_text()


def test_an_outdated_workload_is_marked_and_keeps_its_history(page):
    follow(page, "Upgrading")
    follow(page, "bool_flag")
    assert page.locator(".warning").first.inner_text().startswith("Outdated")
    assert page.locator("pre.highlight").count() == 0
    assert page.locator("img[alt^='Time per call under each release']").is_visible()


def test_a_citation_is_one_click_away(page):
    follow(page, "How do I cite this?")
    assert "TensorFlow 2.22.0" in page.locator(".citation").first.inner_text()


def test_a_slowdown_leads_to_its_chart_in_the_explorer_and_back(page, origin):
    follow(page, "Upgrading")
    follow(page, "Chart")
    page.get_by_role("heading", name=re.compile(r"\.eager\.per_call")).wait_for()
    page.wait_for_load_state("networkidle")
    back = page.get_by_role("link", name="tfspeedup overview").evaluate("link => link.href")
    assert back == f"http://{origin}/sub%20path/index.html"


@pytest.mark.parametrize("tab", ["Overview", "Explore"])
def test_the_explorer_fits_a_phone(page, tab):
    follow(page, "asv explorer")
    page.get_by_role("tablist").get_by_role("button", name=tab).click()
    page.wait_for_load_state("networkidle")
    assert page.evaluate("document.documentElement.scrollWidth") <= WIDTH
    assert page.evaluate(OFF_SCREEN) == []


def test_the_explorer_gives_no_verdicts_of_its_own(page, origin):
    follow(page, "asv explorer")
    page.get_by_role("tablist").wait_for()
    tabs = page.get_by_role("tablist").get_by_role("button").all_inner_texts()
    assert tabs == ["Overview", "Explore", "Inventory"]
    page.goto("about:blank")
    page.goto(f"http://{origin}/sub path/asv/index.html#view=compare", wait_until="commit")
    page.wait_for_url("**/regressions.html")


def test_the_pages_work_from_files(page, site):
    page.goto((site / "index.html").as_uri())
    with page.expect_navigation():
        page.get_by_role("button", name="Compare").click()
    assert page.locator("h1").inner_text() == "TensorFlow 2.21.0 to 2.22.0"
