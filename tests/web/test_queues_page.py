"""What the page says of queues, holds and reclaim."""

import re

import pytest
from playwright.sync_api import expect

from tests.query.test_queues import CONFIG, play
from tests.sharing.pool import gpu_nodes
from tests.web.looking import region, rows
from tests.web.serving import site_of


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with site_of(tmp_path_factory.mktemp("site"), *gpu_nodes(4), config=CONFIG) as site:
        site.run(play(site.rig))
        yield site


def test_a_waiting_gang_sees_its_standing_before_any_remedy(page):
    page.goto("#/pod?namespace=vault&name=secret-big-0")
    standing = page.get_by_role("region", name="Where it stands")
    expect(standing).to_contain_text("It is only waiting")
    expect(standing).to_contain_text("Held for it: 24 nvidia.com/gpu (7 free)")
    expect(page.get_by_role("region", name="What would let it start now")).to_contain_text("at most 1")


def test_queues_show_use_lines_and_holds(page):
    page.goto("#/queues")
    expect(page.get_by_role("heading", level=2).locator("a")).to_have_text(["labs", "research", "shop", "ml"])
    expect(region(page, "Queue labs")).to_contain_text(re.compile("23 used.*guaranteed 16 · limit 64 · borrowed 7"))
    expect(rows(page, "Holds").first).to_contain_text(re.compile("vault/secret-big gang.*24 nvidia.com/gpu on 3 nodes"))
    region(page, "Queue research").get_by_role("link", name="Whole line").click()
    expect(region(page, "Queue labs")).to_have_count(0)
    expect(rows(page, "Line")).to_contain_text([re.compile(r"vault/secret-big gang.*in about (5\dm|1h)")])


def test_a_victim_sees_why_and_for_whom(page):
    page.goto("#/pod?namespace=vault&name=secret-old-3")
    summary = page.get_by_role("region", name="Summary")
    expect(summary).to_contain_text("Preempted by gang shop/boss")
    expect(summary).to_contain_text('queue "shop" reclaims its guarantee')


def test_a_replay_is_given_by_queue(page):
    page.goto("#/replay")
    page.get_by_label("Config").fill("queues: [{name: all, namespaces: ['*'], limit: {pods: 1}}]")
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_role("table", name="Queues")).to_contain_text("all: mean wait")
