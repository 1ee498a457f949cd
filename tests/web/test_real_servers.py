"""The page on a real API server and Postgres, with a record of six days, real tokens and a server that stalls."""

import json
import re
import signal
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.api.tenants import SECRET, THEIRS
from tests.support.servers import wait_for
from tests.web.looking import button, region, rows, tab_to
from tests.web.week import week_of


@pytest.fixture(scope="module")
def site(apiserver, postgres, tmp_path_factory):
    try:
        with week_of(apiserver, postgres.create_database("test_page"), tmp_path_factory.mktemp("site")) as site:
            yield site
    finally:
        postgres.drop_database("test_page")


def sign_in(page, token, address):
    page.failures.append(401)
    page.goto(f"#/{address}")
    page.get_by_label("Bearer token").fill(token)
    button(page, "Sign in").click()


def days_ago(days):
    return f"{datetime.now(UTC) - timedelta(days):%Y-%m-%d %H:%M:%S}"


def test_an_incident_is_traced_to_a_change(page, site):
    sign_in(page, site.tokens["admin"], "workload?name=deploy/db")
    expect(region(page, "What changed")).to_contain_text("maintenance=true:NoSchedule")
    rows(page, "Pods").get_by_role("link", name="shop/db-1").click()
    kinds = region(page, "Timeline").locator("li b")
    expect(kinds).to_contain_text(["cluster", "seen", "pending", "cluster", "pending", "cluster"])
    expect(region(page, "Summary")).to_contain_text("waiting for 4d")
    region(page, "What changed").get_by_role("link").click()
    changes = region(page, "Timeline").get_by_role("listitem")
    expect(changes).to_contain_text([re.compile("by ops.*disk=hdd"), re.compile("by ops.*maintenance.* added")])
    changes.last.get_by_role("link", name="n0").click()
    expect(region(page, "Timeline")).to_contain_text(re.compile("maintenance=true:NoSchedule added.*by ops"))
    expect(rows(page, "Pods")).to_contain_text(["shop/db-0 Deployment/db011Gi"])
    expect(region(page, "Requests")).to_contain_text("1 of 4")
    expect(region(page, "Taints")).to_contain_text("maintenance=true:NoSchedule")
    expect(region(page, "Labels")).to_contain_text("disk=ssd")

    page.goto("#/workload?namespace=shop&name=deploy/web")
    rows(page, "Removed").get_by_role("link", name="shop/web-0").click()
    expect(region(page, "Summary")).to_contain_text("it was evicted")
    expect(region(page, "Timeline")).to_contain_text("disrupted")


def test_a_range_finds_retries_and_can_be_shared(page, site):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    sign_in(page, site.tokens["admin"], "decisions?namespace=shop&since=1d")
    listed = rows(page, "Decisions")
    expect(listed).to_contain_text(["shop/web-4", re.compile("shop/db-1.*tried")])
    expect(listed).to_have_count(2)
    button(page, "Copy link with fixed times").click()
    expect(page.get_by_text("Link copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == page.url
    since, until = (datetime.fromisoformat(page.get_by_label(name).input_value()) for name in ("Since", "Until"))
    assert abs(until - since - timedelta(1)) < timedelta(seconds=1)
    expect(listed).to_have_count(2)


def test_the_nodes_of_any_moment_are_a_few_keys_away(page, site):
    sign_in(page, site.tokens["admin"], "nodes")
    states, moment = region(page, "Whole cluster").locator(".badge"), page.get_by_label("At (UTC)")
    expect(states).to_have_text(["3 open", "1 tainted", "1 cordoned"])
    typed = days_ago(4 + 1.5 / 24)
    moment.fill(typed)
    moment.press("Enter")
    expect(states).to_have_text(["4 open"])
    page.get_by_role("slider").press("ArrowRight")
    expect(moment).to_have_value(str(datetime.fromisoformat(typed) + timedelta(hours=1)))
    page.get_by_label("Step").select_option("1d")
    button(page, "Later").click()
    expect(states).to_have_text(["3 open", "1 tainted", "1 cordoned"])
    button(page, "Earlier").click()
    rows(page, "Nodes").get_by_role("link", name="n0").click()
    expect(region(page, "Taints")).to_contain_text("None")


def test_stats_are_charted_over_the_days(page, site):
    sign_in(page, site.tokens["admin"], "stats?since=7d&step=1d")
    expect(rows(page, "By namespace").first).to_contain_text(re.compile(r"shop7.*4d1528(\.\d+)?00"))
    chart = region(page, "CPUs requested, on average")
    tab_to(page, chart.get_by_role("application"))
    for key, values in [("ArrowLeft", ["shop 4", f"{THEIRS} 4"]), ("Home", ["shop 3", f"{THEIRS} 2"])]:
        page.keyboard.press(key)
        expect(chart.get_by_role("listitem")).to_have_text(values)
    heights = [path.bounding_box()["y"] for path in chart.locator("path").all()]
    assert heights[0] == pytest.approx(heights[1], abs=8)  # both reach 4
    page.get_by_role("link", name="Queue", exact=True).click()
    expect(rows(page, "By queue").locator("td:first-child")).to_have_text(["shop", "labs"])


def test_what_if_forms(page, site):
    page.failures = [400]
    sign_in(page, site.tokens["admin"], "node?name=n0")
    page.get_by_role("link", name="Try a drain").click()
    page.get_by_label("Nodes", exact=True).press("Enter")
    answer = region(page, "Answer")
    expect(answer.locator(".badge")).to_have_text("no")
    expect(rows(page, "In the way")).to_contain_text(["shop/db-0"])

    page.get_by_role("link", name="Lose a zone").click()
    expect(page.locator("datalist option")).to_have_text(["zone-a", "zone-b"])
    page.get_by_label("Zone").fill("zone-b")
    button(page, "Ask").click()
    expect(answer).to_contain_text("2 nodes")

    page.get_by_role("link", name="Fit").click()
    manifests = page.get_by_label("Manifests")
    manifests.fill("kind: Pod\nmetadata: [")
    button(page, "Ask").click()
    expect(page.get_by_role("alert")).to_have_text(re.compile(r"^Line \d"))
    button(page, "Use an example").click()
    button(page, "Ask").click()
    expect(answer.locator(".badge")).to_have_text("yes")
    expect(rows(page, "Placed")).to_have_count(3)
    assert "Deployment" not in page.url
    unread = {"apiVersion": "example.com/v1", "kind": "Farm", "metadata": {"name": "x"}}
    unread["spec"] = {"template": {"spec": {"containers": [{"name": "a", "image": "a"}]}}}
    manifests.fill(f"{manifests.input_value()}---\n{json.dumps(unread)}")
    button(page, "Ask").click()
    expect(answer.locator(".badge")).to_have_text("cannot tell")
    expect(answer.locator(".notice").first).to_contain_text("Farm")


@pytest.mark.parametrize("caller", ["tenant", "senior"])
def test_a_restricted_token_sees_its_own_namespace_on_every_view(page, site, caller):
    page.failures = [403]
    sign_in(page, site.tokens[caller], "decisions")
    on_nodes = "may not list nodes" if caller == "tenant" else "Only the pods that you may see"
    for address, text in {
        "decisions": "shop/web-4",
        "pending": "shop/db-1",
        "queues": "shop/db-1",
        "stats?since=7d&by=workload": "shop/Deployment/web",
        "search?text=-1": "shop/db-1",
        "changes?since=7d": "config" if caller == "tenant" else "maintenance",
        "nodes": on_nodes,
        **{f"node?name=n{index}": on_nodes for index in range(1, 2 if caller == "tenant" else 4)},
        "pod?namespace=shop&name=db-1": "checked on the cluster",
    }.items():
        page.goto(f"#/{address}")
        expect(page.get_by_role("main")).to_contain_text(text)
        assert SECRET not in page.content(), address
    page.goto("#/whatif?ask=drain&nodes=n1")
    button(page, "Ask").click()
    expect(page.get_by_role("alert")).to_contain_text("may not list pods in all of them")


def test_a_stalled_server_is_noticed_and_so_is_its_return(page, site):
    page.clock.install()
    sign_in(page, site.tokens["admin"], "decisions")
    live, server = page.get_by_text("live", exact=True), site.installation.processes["api"]
    expect(live).to_be_visible()
    server.send_signal(signal.SIGSTOP)
    try:
        page.clock.run_for(120_000)
        page.clock.run_for(15_000)
        expect(page.get_by_role("alert").first).to_contain_text("This page is not updating. placelog gave no answer")
        expect(page.get_by_text(re.compile(r"Data 2m\d+s old"))).to_be_visible()
        expect(live).to_have_count(0)
        expect(rows(page, "Decisions").first).to_be_visible()
    finally:
        server.send_signal(signal.SIGCONT)
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(live).to_be_visible()


def test_an_archive_is_shown_as_of_its_end(page, site, tmp_path):
    archive, installation = tmp_path / "audit.placelog", site.installation
    installation.run("export", archive, "--until", "3d")
    installation.start("api", "--port", 0, "--archive", archive, name="reader")
    url = wait_for(lambda: re.search(r"http://127.0.0.1:\d+", installation.output("reader")), 90)[0]
    page.origins = [url]
    page.goto(f"{url}/#/decisions?since=1h&namespace=shop")
    expect(page.get_by_role("banner")).to_contain_text(re.compile("audit.placelog.*Ends 2"))
    expect(rows(page, "Decisions")).to_contain_text(["shop/web-2", "shop/db-1"])
    expect(button(page, "Pause")).to_have_count(0)
    button(page, "Copy link with fixed times").click()
    expect(page).to_have_url(re.compile("until="))
    expect(rows(page, "Decisions")).to_have_count(2)
    for address, text in [("changes", "maintenance"), ("stats", "By namespace"), ("node?name=n0", "disk=ssd")]:
        page.goto(f"{url}/#/{address}")
        expect(page.get_by_role("main")).to_contain_text(text)
    expect(page.locator(".banner")).to_have_count(0)
