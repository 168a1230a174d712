// What the page says. How it looks is checked in a browser, by `scripts/measure report`.
#include "fake.h"

namespace bench::cli {
namespace {

class Report : public Cli {
 protected:
  std::string page(const std::string& words) {
    EXPECT_EQ(bench("report -o @page.html " + words), 0) << err;
    return io::read_file(scratch.path("page.html"), 1 << 24);
  }
};

TEST_F(Report, OpensWithWhichIsFasterByHowMuchAndHowSurely) {
  bench("--device cpu --repeat 6 --json @a.json");
  bench("--device cpu --repeat 6 --json @same.json");
  fake.speed = 150;
  bench("--device cpu --repeat 6 --json @b.json");
  bench("--device cpu --json @once.json");
  EXPECT_THAT(page("@a.json @b.json"),
              HasSubstr("<h2>b.json is 1.50x as fast as a.json (1.48 to 1.52).</h2>"));
  EXPECT_THAT(page("@b.json @a.json"),
              HasSubstr("<h2>b.json is 1.50x as fast as a.json (1.48 to 1.52).</h2>"));
  EXPECT_THAT(page("@a.json @same.json"), HasSubstr("are the same within 5%"));
  EXPECT_THAT(page("@a.json @once.json"), AllOf(HasSubstr("which may be noise"), HasSubstr("no interval")));
}

TEST_F(Report, OpensWithAShortHeadlineAndOneTableAndDrawsNoLonePoint) {
  for (const char* name : {"a", "b"}) {
    fake.speed *= 2;
    bench(fmt::format("--device cpu --repeat 3 --price $2 --json @{} --label", name),
          {fmt::format("the big machine in rack {}", name)});
  }
  const std::string html = page("@a @b");
  const std::string first = html.substr(0, html.find("<details>"));
  EXPECT_THAT(first, HasSubstr("<h2>Rent the big machine in rack b: $0.0109 for a million images…</h2>"));
  EXPECT_EQ(first.find("<table>"), first.rfind("<table>"));
  EXPECT_THAT(first, Not(HasSubstr("<svg")));
  EXPECT_THAT(page("@a"), Not(HasSubstr("<svg")));
}

TEST_F(Report, NeverSetsUnlikeWorkSideBySideUnlessTold) {
  bench("--device cpu --json @a.json");
  bench("--device cpu --engine tuned --json @b.json");
  EXPECT_THAT(page("@a.json @b.json"), AllOf(HasSubstr("give --vary engine"), Not(HasSubstr("as fast as"))));
  EXPECT_THAT(page("@a.json @b.json --vary engine"), HasSubstr("as fast as"));
}

TEST_F(Report, HasOnlySectionsWithDataAndKeepsTextAsText) {
  bench("--device cpu --batch_size 8,16 --json @a.json --label", {"<script>\"&"});
  bench("--device cpu --batch_size 8,16 --json @b.json");
  const std::string html = page("@a.json @b.json --svg @charts");
  EXPECT_THAT(html, AllOf(HasSubstr("id=\"sweeps\""), Not(HasSubstr("id=\"layers\"")),
                          Not(HasSubstr("id=\"steps\"")), HasSubstr("&lt;script&gt;&quot;&amp;"),
                          Not(HasSubstr("<script")), Not(HasSubstr(scratch.path()))));
  EXPECT_THAT(html, HasSubstr(io::read_file(scratch.path("charts/throughput-1.svg"), 1 << 20)));
  expect_refusal("report @a.json -o @a.json", "another file");
  expect_refusal("report @page.html", "not a JSON object");
}

TEST_F(Report, ItsHeadlineCoversEveryFileAndTheirWarnings) {
  bench("--device cpu --repeat 3 --json @a.json");
  bench("--device cpu --repeat 3 --engine tuned --json @c.json");
  fake.speed = 150;
  bench("--device cpu --repeat 3 --json @b.json");
  bench("--device cpu --repeat 3 --batch_size 128,256 --json @wide.json");
  bench("infer --device cpu --json @infer.json");
  fake.speed = 300;
  fake.adjust = [](Result& result) { result.notes = {{"other_load", "it was busy", true}}; };
  bench("--device cpu --repeat 3 --engine tuned --json @d.json");
  EXPECT_THAT(page("@c.json @d.json"),
              testing::ContainsRegex("3.00x as fast as c.json.*it was busy.*<details>"));
  EXPECT_THAT(page("@a.json @wide.json"), HasSubstr("by 1 of 2 cases.</h2>"));
  EXPECT_THAT(
      page("@a.json @b.json @c.json @d.json --vary engine"),
      testing::ContainsRegex(
          "<h2>Choose d.json: it is 2.00x as fast as b.json.*On d.json: other programs used the cores"));
  EXPECT_THAT(
      page("@a.json @b.json @c.json @d.json @infer.json"),
      AllOf(HasSubstr("<h2>These 5 files do not all hold the same work"), HasSubstr("<h3>b.json is 1.50x"),
            HasSubstr("<h3>d.json is 3.00x as fast as c.json"), HasSubstr("<h3>infer.json: LeNet")));
}

}  // namespace
}  // namespace bench::cli
