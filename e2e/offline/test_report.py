import pytest
from playwright.sync_api import expect, sync_playwright

from e2e import builders as b
from e2e.offline.commands import berth, saved

MARKUP = "</script><img src=x onerror=alert(1)><!--"
PACKING = b.configuration(
    b.profile(pluginConfig=[{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}])
)


@pytest.fixture(scope="module")
def browser(tool):
    chromium = tool("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser, tmp_path):
    """Fails the test if the page has an error or asks for anything but itself."""
    page, faults, report = browser.new_page(offline=True), [], tmp_path / "report.html"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url == report.as_uri() or faults.append(request.url))

    def open_(objects, *arguments):
        result = berth("simulate", "-f", saved(tmp_path / "input.json", objects), "--report", report, *arguments)
        assert result.returncode in (0, 1), result.stderr
        page.goto(report.as_uri())
        return page

    yield open_
    page.close()
    assert not faults


def test_five_thousand_nodes_can_be_grouped_searched_and_inspected(open_report):
    nodes = [b.node(f"node-{n:04}", labels={b.ZONE: f"zone-{n % 3}", "pool": f"pool-{n % 2}"}) for n in range(5000)]
    pinned = b.pod("needle", cpu="3800m", nodeSelector={b.HOSTNAME: "node-4321"})
    too_large = [b.pod(f"large-{n}", cpu="5") for n in range(30)]
    page = open_report([*nodes, pinned, *too_large, b.deployment("web", replicas=100, cpu="1")], "--drain", "node-0007")

    expect(page.locator("h1")).to_have_text("30 pods stay Pending")
    expect(page.locator("#pending tbody tr").first).to_contain_text("4999 Insufficient cpu")
    expect(page.locator("#pending tbody tr")).to_have_count(25)
    page.get_by_role("button", name="Show more (5 left)").click()
    expect(page.locator("#pending tbody tr")).to_have_count(30)

    for kind, count in ((".cell", 5000), (".load-2", 100), (".load-5", 1), (".drained", 1), ("h3", 3)):
        expect(page.locator(f"#map {kind}")).to_have_count(count)
    assert page.locator("#map").bounding_box()["height"] < 900
    page.select_option("#grouping", "pool")
    expect(page.locator("#map h3")).to_have_text(["pool-0 2,500 nodes", "pool-1 2,500 nodes"])

    page.fill("#search", "needle")
    expect(page.locator("#found")).to_have_text("1 node found")
    expect(page.locator("#node")).to_contain_text("cpu: 3.8 of 4")
    page.locator("#map .drained").click()
    expect(page.locator("#node h3").first).to_have_text("node-0007 drained")

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_two_configurations_and_text_that_looks_like_markup(open_report, tmp_path):
    nodes = [b.node(name, labels={MARKUP: MARKUP}) for name in (MARKUP, "b")]
    pods = [b.pod("one", cpu="1", memory="4Gi"), b.pod("two", cpu="1", memory="4Gi"), b.pod(MARKUP, cpu="4")]
    page = open_report([*nodes, *pods], "--config", "default", "--config", saved(tmp_path / "packing.json", PACKING))

    expect(page.locator("#pending")).to_contain_text(MARKUP)
    expect(page.locator("#map")).to_contain_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)
    page.get_by_role("button", name="packing.json").click()
    expect(page.locator("h1")).to_have_text("Everything fits")
    expect(page.locator("#pending")).to_be_empty()
