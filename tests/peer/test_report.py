"""Check: reports in headless Chromium, narrow and wide, light and dark."""

import argparse
import itertools
import os
import subprocess
import tempfile
from pathlib import Path

from harness import BENCH, Checks, copies_over_time, flags
from playwright.sync_api import Browser, sync_playwright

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


def make_reports(folder: Path) -> list[Path]:
    def run(*words: str) -> None:
        subprocess.run([BENCH, *words], cwd=folder, check=True, capture_output=True)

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
    health = flags(device="cpu", time=0.5, label="rack 1", json="health.json")
    subprocess.run([BENCH, "health", *health], cwd=folder, check=False, capture_output=True)
    run(
        "report",
        *map(str, nights),
        "b.json",
        "health.json",
        "--price",
        "rack 1=1.25,b.json=3",
        "-o",
        "ranking.html",
    )
    return [folder / "machines.html", folder / "curves.html", folder / "ranking.html"]


def check_page(
    browser: Browser, path: Path, width: int, dark: bool, shots: Path | None, checks: Checks
) -> None:
    page = browser.new_page(
        viewport={"width": width, "height": 900}, color_scheme="dark" if dark else "light"
    )
    events: list[str] = []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("request", lambda request: None if request.url == path.as_uri() else events.append(request.url))
    page.goto(path.as_uri())
    name = f"{path.stem}-{width}-{'dark' if dark else 'light'}"
    checks.that(not events, f"{name} has no console message and no request {events or ''}")
    faults = page.evaluate(FAULTS)
    checks.that(not faults, f"{name} has no clipped or overlapping text {faults[:5] or ''}")
    if path.stem == "machines":
        sections = page.eval_on_selector_all("section", "all => all.map(one => one.id)")
        wanted = ["answer", "throughput", "time", "steps", "learning", "sweeps", "layers", "machines"]
        checks.that(sections[:8] == wanted, f"{name} has its sections")
        as_text = LABEL in page.inner_text("#answer h2") and page.locator("img, b, script").count() == 0
        checks.that(as_text, f"{name} shows a label full of HTML as text")
    if path.stem == "ranking":
        sections = page.eval_on_selector_all("section", "all => all.map(one => one.id)")
        wanted = ["answer", "ranking", "places", "trends", "health", "cases"]
        checks.that(sections[:6] == wanted, f"{name} has its sections")
        checks.that("slower on 2026-01-09" in page.inner_text("#answer"), f"{name} dates the change")
    if shots:
        page.screenshot(path=shots / f"{name}.png", full_page=True)
    page.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screenshots", type=Path, help="a folder to save them in")
    args = parser.parse_args()
    checks = Checks()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        pages = make_reports(Path(scratch))
        browser = playwright.chromium.launch(executable_path=os.environ["BENCH_CHROMIUM"])
        for path, width, dark in itertools.product(pages, (390, 1400), (False, True)):
            check_page(browser, path, width, dark, args.screenshots, checks)
        page = browser.new_page()
        charts = sorted(Path(scratch, "charts").iterdir())
        broken = [
            chart.name
            for chart in charts
            if page.goto(chart.as_uri()) and page.locator("parsererror").count()
        ]
        checks.that(len(charts) > 5 and not broken, f"{len(charts)} charts open by themselves {broken or ''}")
    checks.finish()


if __name__ == "__main__":
    main()
