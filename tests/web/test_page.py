"""The page in a real browser, on the demo's cluster."""

import re

import pytest
from playwright.sync_api import expect

from placelog.decider import progress
from placelog.sim import showcase
from tests.support.objects import node, pod
from tests.support.servers import wait_for
from tests.web.looking import button, region, rows, tab_to
from tests.web.serving import OneTenant, site_of
from tests.web.week import replica

MARKUP = "<img src=x><b id=injected>&amp;</b>"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with site_of(tmp_path_factory.mktemp("site"), *showcase.nodes()) as site:
        site.answers = {}
        for manifest in showcase.pods():
            name = manifest["metadata"]["name"]
            site.answers[name] = site.put(manifest, "unschedulable" if name == "trainer" else "bound")
        yield site


def decisions(page):
    return rows(page, "Decisions")


def test_decisions_arrive_live_and_can_be_paused(page, site):
    page.add_init_script("window.setInterval = () => 0")  # so that only the stream can bring news
    page.goto("#/decisions?namespace=live")
    expect(page.get_by_text("No decision matches")).to_be_visible()
    expect(page.get_by_text("live", exact=True)).to_be_visible()
    page.get_by_label("Labels").fill("half-typed")
    first = site.put(pod("first", "live"))
    expect(decisions(page)).to_have_text([re.compile(f"live/firstbound{first.node}")])
    expect(page.get_by_label("Labels")).to_have_value("half-typed")

    page.get_by_role("button", name="Pause").click()
    page.wait_for_timeout(1000)
    site.put(pod("second", "live"))
    page.wait_for_timeout(1000)
    expect(decisions(page)).to_have_count(1)
    page.get_by_role("button", name="Resume").click()
    expect(decisions(page)).to_contain_text(["live/second", "live/first"])


def test_a_search_is_a_link(page):
    page.goto("/")
    page.get_by_label("Labels").fill("app in (web, trainer)")
    page.get_by_label("Outcome").select_option("bound")
    page.get_by_label("Labels").press("Enter")
    expect(decisions(page)).to_have_text([re.compile(f"shop/web-{index}") for index in (2, 1, 0)])
    expect(page.get_by_label("Labels")).to_be_focused()
    page.reload()
    expect(decisions(page)).to_have_count(3)
    expect(page.get_by_label("Outcome")).to_have_value("bound")
    page.go_back()
    expect(decisions(page).filter(has_text="ml/trainer")).to_contain_text("5 Insufficient cpu")
    expect(page.get_by_label("Labels")).to_have_value("")


def test_a_placed_pod_is_explained_by_keyboard(page, site):
    answer = site.answers["db-0"]
    page.goto("/")
    expect(decisions(page).first).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type("shop/db-0\n")
    tab_to(page, page.get_by_role("link", name="shop/db-0"))
    page.keyboard.press("Enter")
    expect(page).to_have_title("db-0 · placelog")
    expect(region(page, "Summary")).to_contain_text(answer.message)
    bars = page.get_by_role("list", name="Total scores").get_by_role("listitem")
    expect(bars).to_have_text([f"{one.node}{one.total}" for one in answer.candidates])
    widths = bars.evaluate_all("bars => bars.map(bar => [...bar.children[1].children].map(part => part.offsetWidth))")
    per_point = sum(widths[0]) / answer.candidates[0].total
    for drawn, one in zip(widths, answer.candidates, strict=True):
        assert drawn == pytest.approx([score.score * score.weight * per_point for score in one.scores], abs=2)
    expect(region(page, "Timeline").locator("li b")).to_have_text(["seen", "decided", "bound"])

    tab_to(page, page.get_by_label("Node", exact=True))
    page.keyboard.type("spot-1\n")
    verdicts = page.get_by_role("table", name="Verdicts").locator("tbody tr")
    expect(verdicts).to_have_text([re.compile("spot-1ruled out.*spot=yes:NoSchedule")])
    page.reload()
    expect(verdicts).to_have_count(1)
    tab_to(page, page.get_by_role("button", name="Check all nodes"))
    page.keyboard.press("Enter")
    expect(verdicts).to_have_count(6)
    expect(verdicts.first).to_contain_text(f"{answer.node}chosen")
    page.get_by_label("Node", exact=True).fill("node-4")
    button(page, "Check node").click()
    expect(verdicts).to_contain_text("prefers disk=ssd")


def test_a_search_takes_any_part_of_a_name_in_any_case(page):
    page.failures = [404]
    page.goto("/")
    box = page.get_by_role("search").get_by_role("textbox")
    for typed, found in [("db", "shop/db-0"), ("Trainer", "ml/trainer"), ("web-1", "shop/web-1")]:
        box.fill(typed)
        box.press("Enter")
        expect(rows(page, "Matching pods").locator("td:first-child a")).to_have_text([found])
        expect(box).to_have_value(typed)
    page.goto("#/pod?namespace=ml&name=web")
    region(page, "Workloads").get_by_role("link", name="shop/Deployment/web").click()
    expect(region(page, "Where it runs")).to_contain_text("3 of 3 pods")
    page.goto("#/decisions?search=TRAIN")
    expect(decisions(page)).to_contain_text(["ml/trainer"])


def test_pending_pods_lead_to_remedies(page):
    page.goto("#/pending?namespace=ml")
    expect(page.get_by_role("heading", level=2)).to_contain_text("Insufficient cpu, Insufficient memory")
    page.get_by_role("link", name="ml/trainer").click()
    expect(region(page, "What would make it fit")).to_contain_text("if it tolerates spot=yes:NoSchedule")
    expect(region(page, "Summary").locator("p").nth(1)).to_have_text(re.compile("^0/6 .* Insufficient cpu.$"))
    expect(page.get_by_text("no new claims to deallocate")).to_be_hidden()
    expect(region(page, "Ruled out").locator("tbody tr").first).to_have_text("5Insufficient cpuNodeResourcesFit")
    page.goto("#/pending?namespace=shop")
    expect(page.get_by_text("No pod is pending")).to_be_visible()


def test_an_expected_start_is_marked_as_an_estimate(page):
    start = {"time": "2030-01-02T03:04:05.000Z", "in_ms": 720_000, "basis": ["deadlines", "past runs"]}
    page.route("**/why/remedies?*", lambda route: route.fulfill(json=route.fetch().json() | {"expected_start": start}))
    page.goto("#/pending?namespace=ml")
    page.get_by_role("link", name="ml/trainer").click()
    expect(region(page, "Estimated start")).to_contain_text("In about 12m (2030-01-02 03:04:05 UTC)")
    expect(region(page, "Estimated start")).to_contain_text("deadlines and past runs")


def test_the_heat_map_leads_to_a_node_by_keyboard(page, site):
    assert site.answers["db-0"].node == "node-2"
    page.goto("#/nodes")
    tab_to(page, page.get_by_role("application"))
    selected = region(page, "Selected node").get_by_role("heading")
    for key, name in [("End", "spot-1"), ("ArrowUp", "node-4"), ("Home", "node-1"), ("ArrowRight", "node-2")]:
        page.keyboard.press(key)
        expect(selected).to_have_text(name)
    page.keyboard.press("Enter")
    expect(region(page, "Timeline")).to_contain_text("shop/db-0 bound to node-2")
    page.get_by_role("link", name="Its decisions").click()
    expect(decisions(page).filter(has_text="shop/db-0")).to_be_visible()
    expect(decisions(page).filter(has_not_text="node-2")).to_have_count(0)


def test_a_replay_compares_a_pasted_config(page):
    page.failures = [400]
    page.goto("#/replay")
    page.get_by_label("Config").fill("strategy: Tightest")
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_role("alert")).to_contain_text("Tightest")
    page.get_by_role("button", name="Use an example").click()
    with page.expect_response("**/replay/compare?*") as answered:
        page.get_by_role("button", name="Compare").click()
    was, would = (answered.value.json()[side]["at_end"]["packing"]["cpu"] for side in ("recorded", "alternative"))
    cells = page.get_by_role("row", name="CPU packing at the end").locator("td.figure")
    change = f"{would - was:+g}".replace("-", "\N{MINUS SIGN}") if would != was else ""
    expect(cells).to_have_text([f"{was:g}", f"{would:g}", change])
    expect(page.get_by_role("table", name="Pods that differ")).to_contain_text("shop/web-")
    page.reload()
    expect(page.get_by_label("Config")).to_have_value(re.compile("MostAllocated"))


def test_dark_mode_follows_the_system_until_chosen(page):
    def expect_dark(dark):
        channel = r"\d\d?" if dark else r"2\d\d"
        page.wait_for_selector("canvas[width]")
        expect(page.locator("body")).to_have_css("background-color", re.compile(rf"rgb\({channel},"))
        page.get_by_role("application").press("End")  # spot-1, which is empty
        for _ in range(100):
            if (red := page.evaluate(RED_OF_SELECTED_CELL)) and (red < 100) == dark:
                return
            page.wait_for_timeout(100)
        raise AssertionError(f"the empty node's cell has red {red}")

    page.emulate_media(color_scheme="dark")
    page.goto("#/nodes")
    expect_dark(True)
    page.emulate_media(color_scheme="light")
    expect_dark(False)
    page.get_by_label("Theme").select_option("dark")
    expect_dark(True)
    page.reload()
    expect_dark(True)


RED_OF_SELECTED_CELL = """() => {
  const {offsetLeft: x, offsetTop: y} = document.querySelector(".heat-marker");
  return document.querySelector("canvas").getContext("2d").getImageData(x + 3, y + 3, 1, 1).data[0];
}"""


def test_faults_say_what_to_do(page, site):
    page.failures = [400, 404, "ERR_"]
    page.goto("#/decisions?since=yesterdayish")
    expect(page.get_by_role("alert")).to_contain_text("yesterdayish")
    page.goto("#/constructor")
    expect(page.get_by_text("There is no such page")).to_be_visible()
    page.goto("#/pod?namespace=late&name=comer")
    expect(page.get_by_text("No such pod on record")).to_be_visible()
    site.put(pod("comer", "late"))
    expect(region(page, "Summary")).to_contain_text("bound to")
    page.route("**/api/**", lambda route: route.abort())
    expect(page.get_by_role("alert").first).to_contain_text("This page is not updating")
    expect(region(page, "Summary")).to_be_visible()
    page.unroute("**/api/**")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_it_says_what_holds_scheduling_up(page, site, monkeypatch):
    page.goto("/")
    expect(page.get_by_text(re.compile(r"Data <?\d+s old"))).to_be_visible()
    with site.without("binder"):
        site.put(pod("held", "outage"), "binding")
        row = decisions(page).filter(has_text="outage/held")
        expect(row).to_contain_text("binding")
        expect(page.get_by_role("status")).to_contain_text(re.compile("Scheduling is held up.*binder"))
        monkeypatch.setattr(progress, "STALL_S", 1)
        expect(page.get_by_role("status")).to_contain_text(re.compile("Pod outage/held has waited .* for the binder"))
        expect(page.get_by_text(re.compile(r"Pods waiting \d+s"))).to_be_visible()
    expect(row).to_contain_text("bound")
    expect(page.get_by_role("status")).to_have_count(0)


def test_a_token_is_asked_for_and_kept_in_the_tab(page, site):
    page.failures = [401, 403]
    with site.served(OneTenant()) as url:
        page.origins = [url]
        page.goto(f"{url}/#/decisions?outcome=bound")
        expect(page.get_by_label("Bearer token")).to_be_focused()
        page.keyboard.type("expired\n")
        expect(page.get_by_role("alert")).to_contain_text("does not accept this token")
        page.keyboard.type(f"{OneTenant.TOKEN}\n")
        expect(decisions(page)).to_have_count(4)
        expect(page.get_by_text("live", exact=True)).to_be_visible()
        page.reload()
        page.get_by_role("link", name="Nodes").click()
        expect(page.get_by_role("alert")).to_contain_text("shop-team may not list")
        assert page.evaluate("[Object.values(sessionStorage), localStorage.length]") == [[OneTenant.TOKEN], 0]
        assert page.context.cookies() == []
        assert not any(OneTenant.TOKEN in requested for requested in page.requested)
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Bearer token")).to_be_visible()
        assert page.evaluate("sessionStorage.length") == 0


def test_a_preemption_links_both_ways(page, site):
    site.run(site.rig.add(node("tight", cpu=1, labels={"room": "tight"})))
    site.put(pod("meek", "rank", cpu=1, nodeSelector={"room": "tight"}))
    site.put(pod("bold", "rank", cpu=1, nodeSelector={"room": "tight"}, priority=100))
    page.goto("#/pod?namespace=rank&name=meek")
    region(page, "Summary").get_by_role("link", name="rank/bold").click()
    expect(region(page, "Evicted to make room")).to_contain_text("rank/meek")
    page.get_by_role("link", name="See the latest").click()
    expect(region(page, "Evicted to make room")).to_have_count(0)
    expect(region(page, "Summary")).to_contain_text("bound to tight")


def test_markup_stays_text(page, site):
    page.failures = [400, 404]
    zone = {"topology.kubernetes.io/zone": MARKUP}
    site.run(site.rig.add(node("marked", labels=zone, taints=[{"key": "t", "value": MARKUP, "effect": "NoSchedule"}])))
    site.put(pod("picky", "odd", nodeSelector=zone), "unschedulable")
    site.run(site.rig.add(node("marked", labels={"later": MARKUP})))
    gated = pod("gated", "odd", schedulingGates=[{"name": MARKUP}])
    gated["metadata"]["ownerReferences"] = [{"kind": "Job", "name": MARKUP, "uid": "job", "controller": True}]
    site.put(gated, "gated")
    asked = MARKUP.replace("&", "%26")
    for address in [
        "decisions?namespace=odd",
        "pending?namespace=odd",
        "pod?namespace=odd&name=gated",
        "pod?namespace=odd&name=picky&all=1",
        "nodes?find=marked",
        "node?name=marked",
        "changes?node=marked",
        "search?text=injected",
        "stats?by=workload&namespace=odd",
        f"workload?namespace=odd&name=Job/{asked}",
        f"node?name={asked}",
        f"pending?namespace={asked}",
        f"decisions?selector={asked}",
    ]:
        page.goto("#/nothing")
        expect(page.get_by_text("There is no such page")).to_be_visible()
        page.goto(f"#/{address}")
        expect(page.get_by_role("main")).to_contain_text(MARKUP)
        expect(page.locator("main img, #injected")).to_have_count(0)
    page.goto(f"#/whatif?ask=lose&zone={asked}x")
    button(page, "Ask").click()
    expect(page.get_by_role("alert")).to_contain_text(MARKUP)


def test_a_waiting_pod_is_shown_as_things_are_now(page, site):
    room = {"nodeSelector": {"room": "later"}}
    site.put(pod("patient", "now", cpu="4750m", **room), "unschedulable")
    page.goto("#/pod?namespace=now&name=patient&all=1")
    verdicts = rows(page, "Verdicts")
    nodes = len(site.rig.cluster.objects("Node"))
    expect(verdicts).to_have_count(nodes)
    expect(verdicts.filter(has_text="node-1")).to_contain_text("needs 4.75 CPU")
    expect(page.get_by_role("main")).not_to_contain_text("4750m")

    site.run(site.rig.add(node("useless")))
    wait_for(lambda: site.run(site.rig.ledger.node_changes("useless")))
    button(page, "Check all nodes").click()
    expect(verdicts).to_have_count(nodes + 1)
    expect(region(page, "Summary").locator("p").nth(1)).to_contain_text(f"0/{nodes + 1} nodes")
    expect(region(page, "Ruled out")).to_contain_text(f"{nodes + 1} of {nodes + 1} nodes, as of")

    site.run(site.rig.add(node("roomy", cpu=8, labels={"room": "later"})))
    expect(verdicts.first).to_contain_text("roomychosen")


def test_room_is_made_by_moves_and_a_drain_takes_kubectls_flags(page, site):
    here, scratch = {"nodeSelector": {"room": "split"}}, [{"name": "scratch", "emptyDir": {}}]
    for index in range(2):
        site.run(site.rig.add(node(f"half-{index}", labels=here["nodeSelector"])))
        site.put(replica("half", index, "split", 2, node=f"half-{index}", **here))
    site.put(pod("whole", "split", cpu=3, **here), "unschedulable")
    page.goto("#/pod?namespace=split&name=whole")
    page.get_by_role("link", name="Make room by moving pods").click()
    button(page, "Ask").click()
    verdict = region(page, "Answer").locator(".badge")
    expect(verdict).to_have_text("yes")
    expect(rows(page, "Moves")).to_have_text([re.compile("split/half-(0half-0half-1|1half-1half-0)")])
    expect(region(page, "Commands")).to_contain_text("kubectl")

    site.run(site.rig.add(node("scratchy")))
    site.put(pod("bare", "split", node="scratchy", volumes=scratch))
    page.goto("#/whatif?ask=drain&nodes=scratchy")
    button(page, "Ask").click()
    expect(rows(page, "In the way").first).to_contain_text("split/bare")
    page.get_by_label("Delete emptyDir data").check()
    page.get_by_label("Force").check()
    button(page, "Ask").click()
    expect(verdict).to_have_text("yes")


def test_a_search_until_now_is_made_afresh(page, site):
    page.goto("#/decisions?namespace=afresh&until=now")
    expect(page.get_by_text("No decision matches in that time")).to_be_visible()
    site.put(pod("since", "afresh"))
    button(page, "Search").click()
    expect(decisions(page)).to_have_count(1)


def test_rows_hold_still_under_the_pointer(page, site):
    site.put(pod("aimed-at", "still"))
    page.goto("#/decisions?namespace=still")
    box = page.get_by_role("link", name="still/aimed-at").bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + 5)
    site.put(pod("newcomer", "still"))
    expect(page.get_by_text("Held still")).to_be_visible()
    expect(decisions(page)).to_have_count(1)
    page.mouse.move(5, 5)
    expect(decisions(page)).to_have_count(2)


def test_a_failed_request_is_made_again(page):
    page.failures = ["ERR_"]
    page.route("**/history?*", lambda route: route.abort(), times=1)
    page.clock.install()
    page.goto("#/decisions?until=now")
    expect(page.get_by_role("alert")).to_contain_text("placelog does not answer")
    page.clock.run_for(4000)
    expect(decisions(page).first).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
