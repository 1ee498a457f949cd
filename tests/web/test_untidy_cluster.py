"""The page on 120 unlike nodes with a backlog, wide and at a phone's width."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.servers import wait_for
from tests.web.looking import button, region, rows, tab_to
from tests.web.untidy import BACKLOG, POOL, REPLICAS, untidy_site

NOTE_DRAWN_TEXT = """
  const draw = CanvasRenderingContext2D.prototype.fillText;
  window.drawn = new Set();
  CanvasRenderingContext2D.prototype.fillText = function (text, ...at) {
    drawn.add(text);
    draw.call(this, text, ...at);
  };
"""
CLIPPED = """() => [...document.querySelectorAll("html, .scroll, .card, td")]
  .filter(one => one.scrollWidth > one.clientWidth + 1).map(one => one.textContent.slice(0, 80))"""
PACKING = "strategy: MostAllocated\nscores: {NodeResourcesFit: 50}\ndefaultSpread: []\n"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with untidy_site(tmp_path_factory.mktemp("site")) as site:
        yield site


def test_pending_pods_come_in_pages(page):
    page.goto("#/pending?namespace=batch")
    page.get_by_role("link", name=f"List all {BACKLOG}").click()
    names = rows(page, "Pods").locator("td:first-child")
    expect(names).to_have_count(100)
    seen = names.all_text_contents()
    page.get_by_role("link", name="Next").click()
    expect(names).to_have_count(BACKLOG - 100)
    assert {*seen, *names.all_text_contents()} == {f"batch/report-{index}" for index in range(BACKLOG)}
    expect(page.get_by_role("link", name="Next")).to_have_count(0)

    page.goto("#/pending?namespace=bacth")
    expect(page.get_by_text("Namespace bacth is not on record. Did you mean batch?")).to_be_visible()
    for known in ("legacy", "kube-system"):  # with no decision, and with no pod
        page.goto(f"#/pending?namespace={known}")
        expect(page.get_by_text(f"Every pod on record in {known}")).to_be_visible()


def test_back_returns_to_the_same_place(page):
    page.goto("#/decisions")
    listed = rows(page, "Decisions").locator("td.title")
    expect(listed).to_have_count(50)
    newest = listed.all_text_contents()
    button(page, "Pause").click()
    expect(page).to_have_url(re.compile("before="))
    listed.last.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    listed.last.get_by_role("link").click()
    expect(region(page, "Summary")).to_be_visible()
    page.go_back()
    expect(button(page, "Resume")).to_be_attached()
    page.wait_for_function("place => scrollY === place && place > 800", arg=place)

    page.get_by_role("link", name="Older").click()
    expect(listed.first).not_to_have_text(newest[0])
    second = listed.all_text_contents()
    page.get_by_role("link", name="Older").click()
    expect(listed.first).not_to_have_text(second[0])
    for expected in (second, newest):
        button(page, "Newer").click()
        expect(listed).to_have_text(expected)
    expect(button(page, "Pause")).to_be_visible()


def test_nodes_are_named_sorted_and_counted_by_what_they_can_take(page):
    page.add_init_script(NOTE_DRAWN_TEXT)
    page.goto("#/nodes")
    first = rows(page, "Nodes").first
    expect(first).to_contain_text(re.compile(f"{POOL[28]}.*100%"))
    drawn = page.evaluate("[...drawn]")
    assert all(any(text.endswith(name[-6:]) for text in drawn) for name in POOL)
    assert page.evaluate(CLIPPED) == []
    cluster = region(page, "Whole cluster")
    expect(cluster.locator(".badge")).to_have_text(["117 open", "1 tainted", "1 cordoned", "1 not ready"])
    expect(cluster).to_contain_text("294.3 free, and 26 on marked nodes")

    tab_to(page, button(page, "State"))
    page.keyboard.press("Enter")
    expect(rows(page, "Nodes").locator(".badge")).to_have_text(["not ready", "cordoned", "tainted"])
    button(page, "Node").click()
    button(page, "Node").click()
    expect(page).to_have_url(re.compile("order=-Node"))
    page.reload()
    expect(first).to_contain_text("worker-1")

    selected = region(page, "Selected node").get_by_role("heading")
    page.get_by_label("Find a node").fill("Worker-1")
    expect(rows(page, "Nodes")).to_have_count(2)
    expect(selected).to_have_text("worker-1")
    page.goto("#/node?name=worker-1")
    page.get_by_role("link", name="Show on the map").click()
    expect(selected).to_have_text("worker-1")
    page.get_by_role("application").press("Home")
    expect(page).to_have_url(re.compile("node=cordoned"))


def test_a_replay_concludes_warns_and_loses_nothing(page, site):
    page.goto("#/replay")
    config, conclusion = page.get_by_label("Config"), region(page, "Conclusion")
    mine = PACKING + f"extenders: [{{urlPrefix: '{site.url}', filterVerb: filter}}]\ndefaultLimits: {{cpu: 1}}"
    config.fill(mine)
    button(page, "Compare").click()
    expect(conclusion).to_contain_text(re.compile(r"Better: .*in use at the end from 1\d\d to \d\d\..*Worse: noth"))
    expect(conclusion).to_contain_text(re.compile("extenders are not called.*Default limits are not set"))
    differing = int(region(page, "Pods that differ").locator("header div").inner_text().split()[0])
    assert 50 < differing <= REPLICAS
    expect(rows(page, "Pods that differ")).to_have_count(differing)

    button(page, "Use an example").click()
    expect(page.get_by_text("This result is old")).to_be_visible()
    expect(page.get_by_text("This config", exact=True)).to_have_count(0)
    button(page, "Put back what was there").click()
    expect(page.get_by_text("This result is old")).to_have_count(0)

    page.route("**/replay/compare?*", lambda route: None)
    config.fill(mine + "\n# more")
    button(page, "Compare").click()
    button(page, "Cancel").dblclick()
    rows(page, "Pods that differ").first.get_by_role("link").first.click()
    expect(region(page, "Summary")).to_be_visible()
    page.go_back()
    expect(config).to_have_value(mine + "\n# more")
    expect(conclusion).to_be_visible()
    page.goto("#/replay?config=strategy: LeastAllocated")
    expect(page.get_by_text("This result is old")).to_be_visible()
    button(page, "Put back what was there").click()
    expect(config).to_have_value(mine + "\n# more")


def test_no_view_is_clipped_down_to_a_phone(page):
    page.failures = [400]
    for address, table in {
        "decisions": "Decisions",
        "decisions?outcome=bound": "Decisions",
        "pending": "Pods",
        "nodes": "Nodes",
        f"node?name={POOL[0]}": "Pods",
        "search?text=checkout": "Matching pods",
        "stats?by=workload": "By workload",
        "workload?namespace=batch&name=deploy/report": "Pods",
        "pod?namespace=batch&name=report-0&all=1": "Verdicts",
        "pod?namespace=shop&name=storefront-checkout-0": "Points by plugin",
    }.items():
        page.goto(f"#/{address}")
        expect(rows(page, table).first).to_be_visible()
        for width in (1280, 880, 360):
            page.set_viewport_size({"width": width, "height": 640})
            wait_for(lambda: not page.evaluate(CLIPPED), 10)  # a chart or a map redraws a frame later
        assert page.locator("td:not(:empty)").evaluate_all("cells => cells.every(cell => cell.offsetWidth > 0)")
    button(page, "Check all nodes").click()
    expect(rows(page, "Verdicts").first).to_be_in_viewport()

    page.goto("#/replay")
    for config, answer in [("strategy: Tightest", page.get_by_role("alert")), (PACKING, region(page, "Conclusion"))]:
        page.get_by_label("Config").fill(config)
        page.evaluate("scrollTo(0, 0); document.querySelector('.trial').requestSubmit()")
        expect(answer).to_be_in_viewport(ratio=1)
        assert page.evaluate(CLIPPED) == []
