"""Check: reports in headless Chromium, narrow and wide, light and dark."""

import os

import pytest
from playwright.sync_api import sync_playwright

from harness.files import copies_over_time
from harness.program import captured, flags

LABEL = '<img src=x onerror="alert(1)"><b>WWW</b> & 日本語 </svg><script>alert(2)</script>' + "W" * 40

# The boxes of all text, and those that leave the page or their chart, or lie on another.
FAULTS = """() => {
  const boxes = [], faults = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode());) {
    if (!node.data.trim() || node.parentElement.closest('style')) continue;
    const range = document.createRange();
    range.selectNodeContents(node);
    const frame = node.parentElement.closest('svg, .card, body').getBoundingClientRect();
    for (const box of range.getClientRects()) {
      const outside = box.left < frame.left - 1 || box.right > Math.min(frame.right, innerWidth) + 1 ||
                      box.top < frame.top - 1 || box.bottom > frame.bottom + 1;
      if (outside) faults.push('clipped: ' + node.data);
      if (box.height < 10) faults.push('too small: ' + node.data);
      boxes.push([box, node]);
    }
  }
  boxes.forEach(([a, first], i) => boxes.slice(0, i).forEach(([b, second]) => {
    const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
    const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
    if (first !== second && across > 1 && down > 1) faults.push(`overlap: ${first.data} / ${second.data}`);
  }));
  if (document.documentElement.scrollWidth > innerWidth) faults.push('the page scrolls sideways');
  return faults;
}"""


SECTIONS = {
    "machines": [
        "answer",
        "cases",
        "throughput",
        "time",
        "steps",
        "learning",
        "sweeps",
        "layers",
        "machines",
    ],
    "curves": ["answer"],
    "ranking": ["answer", "health", "places", "trends", "ranking", "cases"],
}


@pytest.fixture(scope="module", autouse=True)
def make_reports(folder):
    def run(*words):
        captured(*words, cwd=folder, check=True)

    job = flags(model="lenet", data="synthetic", device="cpu", limit=2048, epochs=3, lr=0.03, warmup=2)
    sweep = [*job, *flags(engine="tuned", batch_size="16,128", repeat=2)]
    run(*sweep, *flags(label="rack 1", threads=1, json="a.json"))
    run(*sweep, *flags(label=LABEL, threads=2, json="b.json"))
    run("profile", *job, *flags(json="profile.json"))
    run(*job, *flags(engine="tuned", ranks="1,2", json="ranks.json"))
    run("function", *flags(builtin="1e2", method="serial,simd", batch_size="1,64,4096", json="function.json"))
    run("report", "a.json", "b.json", "profile.json", "-o", "machines.html", "--svg", "charts")
    run("report", "ranks.json", "function.json", "-o", "curves.html")
    nights = copies_over_time(folder / "a.json", 12, slower_from=8)
    # Its status depends on how busy this machine is.
    captured("health", *flags(device="cpu", time=0.5, label="rack 1", json="health.json"), cwd=folder)
    run("report", *nights, "b.json", "health.json", "--price", "rack 1=$1.25,b.json=$3", "-o", "ranking.html")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=os.environ["BENCH_CHROMIUM"])


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [390, 1400])
@pytest.mark.parametrize("name", SECTIONS)
def test_page(name, width, scheme, browser, folder, pytestconfig):
    address, events = (folder / f"{name}.html").as_uri(), []
    with browser.new_page(viewport={"width": width, "height": 900}, color_scheme=scheme) as page:
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(str(error)))
        page.on("request", lambda request: None if request.url == address else events.append(request.url))
        page.goto(address)
        if shots := pytestconfig.getoption("screenshots"):
            page.screenshot(path=shots / f"{name}-{width}-{scheme}.png", full_page=True)
        assert not events
        assert len(page.inner_text("#answer h2").split()) <= 15
        assert page.locator("table:visible").count() <= 1 and page.locator("svg:visible").count() == 0
        # The remarks below these grow with the warnings that a busy machine causes.
        last = page.locator("#answer :is(h2, table, .grid)").last.bounding_box()
        assert last["y"] + last["height"] <= 900, "the answer fits one screen"
        page.eval_on_selector_all("details", "all => all.forEach(one => one.open = true)")
        for figure in page.locator("figure").all():
            assert figure.locator("svg:visible").bounding_box()["width"] > 0.85 * min(width, 880)
        assert not page.evaluate(FAULTS)
        sections = page.eval_on_selector_all("section", "all => all.map(one => one.id)")
        assert sections[: len(SECTIONS[name])] == SECTIONS[name]
        if name == "machines":
            assert LABEL in page.inner_text("#answer")
            assert page.locator("img, b, script").count() == 0
        if name == "ranking":
            assert "slower on 2026-01-09" in page.inner_text("#cases")


def test_charts_open_by_themselves(browser, folder):
    page, charts = browser.new_page(), sorted((folder / "charts").iterdir())
    assert len(charts) > 5
    for chart in charts:
        page.goto(chart.as_uri())
        assert page.locator("parsererror").count() == 0, chart.name
