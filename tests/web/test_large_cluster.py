"""5,000 nodes, and more decisions than a page holds."""

import re
from datetime import datetime

import pytest
from playwright.sync_api import expect

from placelog.runtime.clock import wall_ms
from placelog.runtime.text import iso_time
from tests.support.objects import node, pod
from tests.web.serving import site_of

NODES, PODS = 5000, 60
CELLS_BY_COLOUR = """canvas => {
  const pixels = new Uint32Array(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer);
  const counts = new Map();
  for (const pixel of pixels) if (pixel >>> 24 === 255) counts.set(pixel, (counts.get(pixel) ?? 0) + 1);
  const area = document.querySelector(".heat-marker").offsetWidth ** 2;
  return [...counts.values()].map(count => count / area);
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    nodes = [node(f"n{index}", labels={"topology.kubernetes.io/zone": f"z{index % 3}"}) for index in range(NODES)]
    with site_of(tmp_path_factory.mktemp("site"), *nodes) as site:
        site.put(pod("huge", cpu=5), "unschedulable")
        site.before_pods = iso_time(wall_ms())
        site.run(site.rig.add(*(pod(f"p{index}", cpu=4) for index in range(PODS))))
        for index in range(PODS):
            site.run(site.rig.reaches(f"p{index}", "bound"))
        yield site


def test_every_node_is_drawn_on_one_canvas(page):
    page.goto("#/nodes")
    canvas, selected = page.get_by_role("application"), page.get_by_role("region", name="Selected node")
    canvas.press("End")
    expect(selected.get_by_role("heading")).to_have_text("n4997")
    cells = canvas.evaluate(CELLS_BY_COLOUR)
    assert PODS in cells
    assert NODES - PODS in cells
    assert page.locator("*").count() < 700

    page.get_by_label("Find a node").fill("n4321")
    expect(selected.get_by_role("heading")).to_have_text("n4321")
    page.locator(".heat-marker").scroll_into_view_if_needed()
    box = page.locator(".heat-marker").bounding_box()
    page.mouse.click(box["x"] + 4, box["y"] + 4)
    expect(page).to_have_title("n4321 · placelog")


def test_a_drag_asks_for_one_moment_at_a_time(page, site):
    page.goto("#/nodes")
    cluster, slider = page.get_by_role("region", name="Whole cluster"), page.get_by_role("slider")
    expect(cluster).to_contain_text(f"{PODS * 4} of 20,000")
    held = []
    page.route("**/usage?at=*", lambda route: held.append(route))
    first = int(slider.get_attribute("min"))
    for step in (0, 1, 0, 1, 0, 1):
        slider.fill(str(first + step))
    expect(page).to_have_url(re.compile("at="))
    page.wait_for_timeout(500)
    assert len(held) == 1
    expect(page.get_by_role("application")).to_be_visible()
    expect(page.locator("[data-behind=true]")).to_be_visible()
    with page.expect_request("**/usage?at=*") as following:
        held[0].continue_()
    at = following.value.url.partition("at=")[2].replace("%3A", ":")
    assert datetime.fromisoformat(at).timestamp() == first + 1
    page.unroute_all(behavior="ignoreErrors")

    page.goto("about:blank")
    page.goto(f"#/nodes?at={site.before_pods}")
    expect(cluster.get_by_text("0 of 20,000", exact=True)).to_be_visible()
    page.get_by_role("button", name="Live").click()
    expect(cluster).to_contain_text(f"{PODS * 4} of 20,000")


def test_long_lists_come_in_parts(page):
    page.goto("#/pod?name=huge&all=1")
    verdicts = page.get_by_role("table", name="Verdicts").locator("tbody tr")
    expect(verdicts).to_have_count(25)
    page.get_by_role("button", name="Show 200 more of 4,975").click()
    expect(verdicts).to_have_count(225)

    page.goto("#/decisions?outcome=bound")
    rows = page.get_by_role("table", name="Decisions").locator("tbody tr")
    expect(rows).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(rows).to_have_count(PODS - 50)
