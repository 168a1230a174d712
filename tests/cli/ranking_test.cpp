// Prices, rankings and trends, in compare and on the page.
#include <nlohmann/json.hpp>

#include "fake.h"

namespace bench::cli {
namespace {

using testing::ContainsRegex;

class Machines : public Cli {
 protected:
  /// At batch 1, so `speed` is its samples/s, give or take 1%.
  void measure(const std::string& file, double speed, const std::string& flags = "") {
    fake.speed = speed;
    ASSERT_EQ(bench(trim("--device cpu --threads 2 --batch_size 1 --repeat 6 --json @" + file + " " + flags)),
              0)
        << err;
  }
  void machines() {
    measure("a", 400, "--label a --price 4");
    measure("b", 300, "--label b --price 2");
    measure("c", 301, "--label c --price 6");
    measure("d", 100, "--label d --price 0.8");
  }
  /// A file a day from 1 March, on one host.
  std::string days(const std::vector<double>& speeds,
                   const std::function<void(Result&, size_t)>& edit = nullptr) {
    fake.host_id = "one";
    std::string files;
    for (size_t day = 0; day < speeds.size(); ++day) {
      const std::string name = fmt::format("day{}", day + 1);
      measure(name, speeds[day]);
      report::ResultFile file;
      for (Result run : saved(name)) {
        run.date = fmt::format("2026-03-{:02}T12:00:00Z", day + 1);
        if (edit) edit(run, day);
        file.add(run);
      }
      scratch.write(name, file.json());
      files.insert(0, " @" + name);  // the order in which they are given is no matter
    }
    return files;
  }
  nlohmann::json compared(const std::string& words) {
    EXPECT_EQ(bench("compare --format json " + trim(words)), 0) << err;
    return nlohmann::json::parse(out);
  }
  /// "a 1-1 b 2-3".
  std::string order(const std::string& words, const char* measure) {
    const nlohmann::json all = compared(words);
    std::string text;
    for (const auto& place : all["rankings"][0][measure]) {
      text += fmt::format(" {} {}-{}", io::Path(place["machine"].get<std::string>()).filename().string(),
                          place["places"][0].get<int>(), place["places"][1].get<int>());
    }
    return trim(text);
  }
  std::string headline(const std::string& words) {
    EXPECT_EQ(bench("report -o @page " + trim(words)), 0) << err;
    page = io::read_file(scratch.path("page"), 1 << 24);
    const size_t start = page.find("<h2>") + 4;
    return page.substr(start, page.find("</h2>") - start);
  }

  std::string page;
};

TEST_F(Machines, APriceIsSavedAndChargedByTheGpusUsed) {
  ASSERT_EQ(bench("--device cpu --batch_size 1 --price 2.5 --json @r"), 0);
  EXPECT_EQ(saved("r")[0].price, 2.5);
  EXPECT_DOUBLE_EQ(*saved("r")[0].summary.samples_per_price, 100 * 3600 / 2.5);
  EXPECT_THAT(out, HasSubstr("144,000 samples for each unit of money, at 2.5 an hour\n"));
  fake.gpus = {{{"H", 1 << 30, 90}}};
  fake.adjust = [](Result& result) { result.machine.gpu_count = 8; };
  bench("--batch_size 1 --price 20");
  EXPECT_THAT(
      out,
      HasSubstr("144,000 samples for each unit of money, at 20 an hour for 8 GPUs, so 2.5 for the 1 used"));
  for (const std::string price : {"0", "-1", "2,50", "$2", "2/h", "nan"})
    expect_refusal("--device cpu --price=" + price, "with a point, and no currency");
}

TEST_F(Machines, BySpeedMoneyAndEnergyWithPlacesThatAreNotApart) {
  fake.adjust = [&](Result& result) {
    if (result.spec.label != "d")
      result.telemetry.joules_per_sample = (fake.speed > 350 ? 800 : 150) / *result.summary.samples_per_s;
  };
  machines();
  EXPECT_EQ(order("@d @c @b @a", "speed"), "a 1-1 c 2-3 b 2-3 d 4-4");
  EXPECT_EQ(order("@d @c @b @a", "money"), "b 1-1 d 2-2 a 3-3 c 4-4");
  EXPECT_EQ(order("@d @c @b @a", "energy"), "c 1-2 b 1-2 a 3-3");
  const nlohmann::json ranking = compared("@a @b @c @d")["rankings"][0];
  EXPECT_NEAR(ranking["money"][0]["value"], 300 * 3600 / 2.0, 50);
  EXPECT_NEAR(ranking["energy"][2]["value"], 0.5, 1e-4);
  const std::string sentence =
      "Choose b: it trains 1.20x as many samples for the money as d, the next best; if time matters more, a "
      "is 1.33x as fast.";
  EXPECT_EQ(headline("@a @b @c @d"), sentence);
  bench("compare @a @b @c @d");
  EXPECT_THAT(
      out, AllOf(testing::EndsWith(sentence + "\n"), ContainsRegex("\n2 to 3 +b +300 +297 to 303 +75%\n")));
  bench("compare @b @c @a --fail-slower 5%");
  EXPECT_THAT(out, testing::EndsWith("is ruled out.\n")) << "a gate's output ends with its verdict";
}

TEST_F(Machines, PricesCanBeGivenLater) {
  machines();
  EXPECT_EQ(order("@a @b @c --price 1,,0.5", "money"), "c 1-1 a 2-2 b 3-3");
  EXPECT_EQ(order("@a @b @c --price C=0.5 --price a=1", "money"), "c 1-1 a 2-2 b 3-3");
  EXPECT_THAT(headline("@a @b --price a=1"),
              HasSubstr("2.67x as many samples for the money as b, and it is also the fastest."));
  EXPECT_THAT(headline("@b @c --price 1,1"), HasSubstr("c and b cannot be told apart for the money"));
  EXPECT_THAT(headline("@d @b --price 1,3.003"),
              HasSubstr("Choose b: it is the fastest of d and b, which cannot be told apart"));
  expect_refusal("compare @a @b --price 2,50,1", "3 prices for 2 result files");
  expect_refusal("compare @a @b --price a=2,50", "with a point in the price");
  expect_refusal("report @a @b --price e=2", "no result file or label here");
  measure("free", 900, "--label free");
  EXPECT_THAT(headline("@a @b @free"),
              ContainsRegex("^Choose b.*free is 3.00x as fast. But free has no price.$"));
}

TEST_F(Machines, TheSentenceIsQualifiedByWarningsAndHealth) {
  fake.adjust = [](Result& result) {
    if (result.spec.label == "d") result.notes = {{"throttled", "a quota", true}};
  };
  machines();
  fake.wrong_products = 1;
  bench("health --label B --json @bad");
  bench("health --label e --json @stray");
  EXPECT_THAT(headline("@a @b @c @d @bad"),
              ContainsRegex("^Choose d: .* But b failed its health check \\(products\\); d ran with warnings "
                            "\\(throttled\\).$"));
  EXPECT_THAT(headline("@a @c @stray"),
              HasSubstr("stray is a failed health check that matches no machine here"));
  EXPECT_THAT(headline("@b @bad"), HasSubstr("FAILED: products"));
  EXPECT_THAT(headline("@bad"), HasSubstr("FAILED: products"));
  EXPECT_EQ(bench("compare @a @b @bad --strict"), 1);
  fake.wrong_products = 0;
  bench("health --label b --json @mended");
  fake.host_id = "another";
  bench("health --label b --json @elsewhere");
  EXPECT_THAT(headline("@a @b @bad @elsewhere"), HasSubstr("b failed its health check"));
  EXPECT_THAT(headline("@a @b @bad @mended"), ContainsRegex("^Choose b[^B]*$"));
}

TEST_F(Machines, FilesAreGroupedByLabelOrHostAndBySetUp) {
  fake.host_id = "one";
  measure("a1", 100);
  measure("a2", 100);
  measure("threads", 50, "--threads 1");
  fake.adjust = [](Result& result) { result.machine.quota_cores = 0.5; };
  measure("quota", 25);
  fake.adjust = nullptr;
  fake.host_id = "two";
  measure("twin", 200);
  EXPECT_EQ(order("@a1 @threads @a2 @quota @twin @a1", "speed"),
            "twin 1-1 a1 and 1 more 2-2 threads 3-3 quota 4-4");
  EXPECT_EQ(order("@a1 @a2 --price 2,1", "money"), "a2 1-1 a1 2-2") << "two prices are two offers";
  measure("x1", 100, "--label x");
  fake.host_id = "three";
  measure("x2", 100, "--label X");
  headline("@x1 @x2 @twin");
  EXPECT_THAT(page, HasSubstr("its label joins 2 hosts"));
}

TEST_F(Machines, OnlyTheSameWorkIsRankedAndAFailedCaseRaisesNothing) {
  measure("a", 100, "--label a --batch_size 1,64");
  measure("b", 200, "--label b --batch_size 1,64");
  measure("other", 900, "--label other --engine tuned");
  fake.adjust = [](Result& result) {
    if (result.spec.batch_size == 1) result.status = Status::failed;
  };
  fake.speed = 150;
  bench("--device cpu --threads 2 --repeat 3 --batch_size 1,64 --label broken --json @broken");
  EXPECT_EQ(order("@a @b @broken @other", "speed"), "b 1-1 a 2-2");
  EXPECT_EQ(headline("@a @b @broken @other"),
            "For speed, choose b: it is 2.00x as fast as a. But broken and other are not ranked.");
  EXPECT_THAT(page, AllOf(HasSubstr("broken is not ranked: eager batch_size=1 failed"),
                          HasSubstr("give --vary engine")));
}

TEST_F(Machines, ManyFilesOfOneMachineGiveTheDateOfAChange) {
  const std::string files = days({100, 101, 99, 100, 102, 100, 80, 81, 79, 80}, [](Result& run, size_t day) {
    run.machine.driver = day < 6 ? "570" : "580";
  });
  EXPECT_THAT(headline(files),
              HasSubstr("became 20% slower on 2026-03-07 (day7), when driver went from 570 to 580"));
  EXPECT_THAT(page, HasSubstr("days since 2026-03-01"));
  fake.host_id = "two";
  measure("rival", 90);
  EXPECT_EQ(order(files + " @rival", "speed"), "rival 1-1 day1 and 9 more 2-2");
  EXPECT_NEAR(compared(files + " @rival")["rankings"][0]["speed"][1]["value"], 80, 0.1) << "as it is now";
  EXPECT_THAT(headline(days({100, 104, 97, 101, 95, 103, 99})), HasSubstr("shows no change"));
}

TEST_F(Machines, ALabelStaysTextInTheRanking) {
  machines();
  fake.speed = 900;
  bench("--device cpu --threads 2 --batch_size 1 --json @e --label", {"<b>|\x1b[2J"});
  EXPECT_THAT(headline("@a @b @e --price 1,1,1"),
              ContainsRegex("^&lt;b&gt;.* a single run gives no interval"));
  EXPECT_THAT(page, Not(HasSubstr("<b>")));
  bench("compare @a @b @e --format markdown");
  EXPECT_THAT(out, AllOf(HasSubstr(R"(| \<b\>\|)"), Not(HasSubstr("\x1b"))));
}

}  // namespace
}  // namespace bench::cli
