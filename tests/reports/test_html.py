"""The HTML page, in headless Chromium."""

import os
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from helpers import reports as samples
from helpers.command import libclash
from libclash import reports
from libclash.model.results import Load, Order, Report, Verdict
from libclash.model.results.audits import Audited, AuditStatus, AuditSummary, Culprit

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")


@pytest.fixture(scope="module")
def founding(tmp_path_factory):
    path = tmp_path_factory.mktemp("html") / "founding.html"
    beside_numpy = ("--conda", "numpy", "--platform", "osx-arm64", "--python", "3.11")
    assert libclash("check", "--pip", "torch==2.3.1", *beside_numpy, "--report", f"html={path}").returncode == 1
    return path


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Open a file or a report. Afterwards, the page must have asked for nothing else and logged nothing."""
    context, events = browser.new_context(offline=True, viewport={"width": 1020, "height": 800}), []

    def open_page(source):
        if not isinstance(source, os.PathLike):
            (tmp_path / "page.html").write_text(reports.render(source, "html"), "ascii")
            source = tmp_path / "page.html"
        page = context.new_page()
        page.on("request", lambda request: request.is_navigation_request() or events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(source.as_uri())
        return page

    yield open_page
    context.close()
    assert events == []


def _titles(boxes):
    return [title.rpartition(" (")[0] for title in boxes.locator("title").all_text_contents()]


def test_the_founding_case_shows_the_verdict_the_grid_and_both_copies(founding, show):
    page = show(founding)
    assert page.inner_text("h1") == "libclash check failed"
    rows = [row.locator("th, td").all_inner_texts() for row in page.locator(".grid tr").all()]
    assert [rows[0][1:], *rows[1:]] == [["numpy", "torch"], ["numpy", "ok", "fails"], ["torch", "ok", "ok"]]
    failing, fine = page.locator("#loads .order").all()
    copies = ["lib/libomp.dylib", "lib/python3.11/site-packages/torch/lib/libomp.dylib"]
    assert _titles(failing.locator(".box.clash")) == copies
    assert "@loader_path/libomp.dylib" in failing.locator(".box.clash").last.text_content()
    stroke = "box => getComputedStyle(box).stroke"
    assert failing.locator(".clash rect").first.evaluate(stroke) != failing.locator("rect").first.evaluate(stroke)
    assert fine.locator(".box.clash").count() == 0
    assert [title for title in _titles(fine.locator(".box")) if "libomp" in title] == copies[1:]
    assert fine.locator(".arrow.reused").count() == 1
    if picture := os.environ.get("LIBCLASH_TEST_PICTURE"):
        bottom = page.locator("#findings").bounding_box()["y"] - 10
        page.screenshot(path=picture, full_page=True, clip={"x": 0, "y": 0, "width": 1020, "height": bottom})


def test_a_cell_of_the_grid_opens_its_order(founding, show):
    page = show(founding)
    graph = page.get_by_role("img", name="The load graph of import torch", exact=True, include_hidden=True)
    assert not graph.is_visible()
    page.locator(".grid a[title='import torch']").click()
    graph.wait_for(state="visible")


def test_boxes_hold_their_text_and_a_phone_needs_no_sideways_scrolling(founding, show):
    page = show(founding)
    spilling = "texts => texts.filter(text => text.getBBox().width > 206).map(text => text.textContent)"
    assert page.eval_on_selector_all("#loads svg text", spilling) == []
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_text_from_packages_adds_no_element_and_no_attribute(show):
    shape = "all => all.map(element => [element.tagName, ...element.getAttributeNames()].join())"
    for odd, plain in zip(samples.of_each_command(samples.MARKUP), samples.of_each_command("0\nx"), strict=True):
        page = show(odd)
        assert page.eval_on_selector_all("*", shape) == show(plain).eval_on_selector_all("*", shape)
        assert page.title().startswith(f"libclash {odd.command} ")
        assert odd.passed or "<script>document.title=1</script>" in page.inner_text("main")


def test_a_large_environment_gives_a_page_of_bounded_size(show):
    chain = tuple(Load(f"lib{n - 1}", f"lib{n}", f"lib{n}", "p", "rpath", False, False) for n in range(1500))
    orders = [Order(samples.GROUP, (f"m{a}", f"n{b}"), Verdict.OK, (), (), chain) for a in range(20) for b in range(20)]
    orders[-1] = replace(orders[-1], verdict=Verdict.FAILS)
    page = show(samples.of_findings(orders=tuple(orders)))
    assert page.locator(".grid .badge").count() == 400
    assert page.locator(".grid table .fails").get_attribute("title") == "import m19, n19"
    assert page.locator(".box").count() <= 60 * 40
    assert "Only the worst 60 of 400 orders" in page.inner_text("main")


def test_an_audit_of_10000_can_be_sorted_filtered_and_followed_to_its_findings(show):
    fault = samples.finding(samples.MARKUP + "</script><img src=x>")
    statuses = [AuditStatus.FAILED if number % 100 == 7 else AuditStatus.PASSED for number in range(10_000)]
    audited = tuple(Audited(samples.GROUP, f"p{number}", "1", status, "") for number, status in enumerate(statuses))
    failed = tuple(range(7, 10_000, 100))
    findings_of = tuple((0,) if status is AuditStatus.FAILED else () for status in statuses)
    summary = AuditSummary((Culprit("libxml2", "2.14", failed[:31]),), (), (), 0, findings_of)
    page = show(Report("audit", False, findings=(fault,), audited=audited, audit=summary))
    first_name = page.locator("#rows a").first
    assert (first_name.inner_text(), page.inner_text("#count")) == ("p7", "200 of 10000 shown")
    page.click("th >> text=Name", click_count=2)
    assert first_name.inner_text() == "p9999"
    page.click("text=libxml2 2.14 breaks 31 packages")
    assert page.inner_text("#count") == "31 of 31 shown"
    page.fill("#filter", "p207")
    first_name.click()
    assert "</script><img src=x>" in page.inner_text("#package pre")
    assert page.locator("img").count() == 0
