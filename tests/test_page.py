"""The explorer, in headless Chromium."""

from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import pytest

import brainlake as bl
import flights
from hosting import browser, serving
from support import WAIT

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


@pytest.fixture(scope="module")
def chromium():
    with browser() as running:
        yield running


@pytest.fixture(scope="module")
def explorer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page") / "flights"
    with bl.open(folder) as brain:
        brain.load(flights.changes(), id="id", time="time", type="flight")
    with serving("ui", folder, "--timeout", WAIT) as host:
        yield host


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


@contextmanager
def visiting(chromium, host):
    """Open the page, and check that it makes no mistake and asks nobody but its host."""
    context, faults = chromium.new_context(viewport={"width": 1280, "height": 720}), []
    context.set_default_timeout(WAIT * 1000)
    origin = host.url.partition("#")[0]
    context.on("request", lambda sent: sent.url.startswith(origin) or faults.append(sent.url))
    context.on("weberror", lambda fault: faults.append(str(fault.error)))
    page = context.new_page()
    page.goto(host.url)
    yield settled(page)
    context.close()
    assert faults == []


@pytest.fixture
def page(chromium, explorer):
    with visiting(chromium, explorer) as page:
        yield page


def enter(page, box, text):
    page.fill(box, text)
    page.press(box, "Enter")
    return settled(page).inner_text("#summary")


def click(page, target):
    page.click(target)
    return settled(page).inner_text("#summary")


def cells(page):
    return [row.split("\t") for row in page.locator("tbody tr").all_inner_texts()]


def test_the_table_follows_the_dial(page, explorer):
    assert page.inner_text("#summary").startswith("336,776 entities")
    assert page.locator("#chart path").first.get_attribute("d").count("M") > 360
    box, seen = page.locator("#track").bounding_box(), []
    page.mouse.move(box["x"] + box["width"] - 1, box["y"] + 8)
    page.mouse.down()
    for part, month in [(0.53, "2013-07"), (0.12, "2013-02")]:
        page.mouse.move(box["x"] + box["width"] * part, box["y"] + 8, steps=10)
        seen.append((settled(page).input_value("#at"), page.inner_text("#summary")))
        assert seen[-1][0].startswith(month)
        assert cells(page)[0][0].startswith(month)
    page.mouse.up()
    key = parse_qs(urlsplit(explorer.url).fragment)["key"][0]
    for moment, summary in seen:
        count = explorer.call("flights/count", {"asOf": moment}, key=key)
        assert summary.startswith(f"{count:,} entities")
    assert explorer.ask("flights/add", key=key).refusal == (403, "ReadOnlyError")


def test_filters_sql_and_mistakes(page):
    assert enter(page, "#at", "2013-07-01").endswith("generation 174,293")
    assert enter(page, "#where", "status = departed").startswith("132 entities")
    assert enter(page, "#where", '{"status": "diverted"}').startswith("596 entities")
    assert "showing 51 to 100" in click(page, "#next")
    for mistake, advice in [("statsu = open", "status"), ("departed", "Write the filter as")]:
        enter(page, "#where", mistake)
        assert (advice in page.inner_text("#problem"), cells(page)) == (True, [])
    click(page, "[data-tab=sql]")
    page.fill("#sql", "select status, count(*) from flight where status = 'scheduled' group by 1")
    click(page, "#query button")
    assert cells(page) == [["scheduled", "1067"]]
    assert click(page, "#back").endswith("generation 174,292")


def test_a_row_opens_its_history_with_the_changes_marked(page):
    enter(page, "#q", "2013-01-09_HA51_JFK")
    click(page, "tbody tr")
    versions = page.locator("#history li")
    marked = [versions.nth(at).locator("mark").all_inner_texts() for at in range(versions.count())]
    assert marked == [["1272", "arrived"], ["1301", "departed"], []]
    assert click(page, "#history li button >> nth=1").endswith("generation 8,888")
    assert "departed" in cells(page)[0]


def test_a_comparison_and_its_address(page, chromium):
    enter(page, "#at", "2013-02-10 05:00")
    click(page, "[data-tab=diff]")
    summary = enter(page, "#since", "2013-02-08 05:00")
    assert summary.startswith("974 modified, 1,513 added, 0 removed")
    assert "key=" not in page.url

    other_tab, stranger = page.context.new_page(), chromium.new_page()
    for visitor in (other_tab, stranger):
        visitor.goto(page.url)
        settled(visitor)
    assert (other_tab.inner_text("#summary"), cells(other_tab)) == (summary, cells(page))
    assert ("needs the key" in stranger.inner_text("#problem"), cells(stranger)) == (True, [])
    stranger.close()
    page.go_back()
    page.go_back()
    page.wait_for_selector("#where")
    assert "entities" in settled(page).inner_text("#summary")


def test_stored_text_stays_text(chromium, path):
    with (
        bl.open(path, embedder=None) as brain,
        serving("ui", path) as host,
        visiting(chromium, host) as page,
    ):
        assert page.inner_text("#summary").startswith("0 entities")
        metadata = {MARKUP: MARKUP, "__proto__": 2**53 + 1, "one": 1}
        brain.add(f"wombat {MARKUP}", id=MARKUP, type=MARKUP, metadata=metadata)
        brain.update(MARKUP, metadata={"one": 1.0})
        page.reload()
        enter(settled(page), "#q", "wombat")
        assert cells(page)[0][:4] == [MARKUP, MARKUP, "9007199254740993", "1.0"]
        click(page, "tbody tr")
        assert page.locator("#history mark").all_inner_texts() == ["1.0"]
        for tab in ["diff", "sql", ""]:
            click(page, f'[data-tab="{tab}"]')
            if tab == "diff":
                enter(page, "#since", "0")
            assert MARKUP in page.inner_text("#rows")
            assert page.locator("img, b").count() == 0
        assert enter(page, "#where", "__proto__ = 9007199254740992").startswith("No entity")
