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
    const size_t start = page.find('>', page.find("<h2")) + 1;
    return page.substr(start, page.find("</h2>") - start);
  }

  /// What the page shows before anything is unfolded.
  std::string answer(const std::string& words) {
    headline(words);
    return page.substr(0, page.find("<details>"));
  }

  std::string page;
};

TEST_F(Machines, APriceIsSavedAndChargedByTheGpusUsed) {
  ASSERT_EQ(bench("--device cpu --batch_size 1 --price 2.5 --json @r"), 0);
  EXPECT_EQ(saved("r")[0].price, 2.5);
  EXPECT_DOUBLE_EQ(*saved("r")[0].summary.samples_per_price, 100 * 3600 / 2.5);
  EXPECT_THAT(out, HasSubstr("6.94 for a million images, at 2.5 an hour\n"));
  fake.gpus = {{{"H", 1 << 30, 90}}};
  fake.adjust = [](Result& result) { result.machine.gpu_count = 8; };
  bench("--batch_size 1 --price $20");
  EXPECT_THAT(out,
              HasSubstr("$6.94 for a million images, at $20.00 an hour for 8 GPUs, so $2.50 for the 1 used"));
  for (const std::string price : {"0", "-1", "2,50", "$", "2/day", "nan", "€2USD", "2$2"})
    expect_refusal("--device cpu --price=" + price, "above 0 and with a point");
  expect_refusal("--device cpu --price .50", "single quotes");
}

TEST_F(Machines, APriceMayHaveASignOrACodeAndTwoCurrenciesAreNeverCompared) {
  for (const auto& [text, currency] : {std::pair("2.5", ""),
                                       {"$2.50", "USD"},
                                       {"US$ 2.5", "USD"},
                                       {"2.5usd", "USD"},
                                       {"2.50 €", "EUR"},
                                       {"2.5eur/h", "EUR"},
                                       {"CHF 2.50", "CHF"},
                                       {"$2.50 CAD", "CAD"},
                                       {"£2.5/hour", "GBP"}})
    EXPECT_EQ((Flag{"price", text}.price()), (Price{2.5, currency})) << text;
  measure("a", 400, "--label a --price $4");
  measure("b", 300, "--label b --price 2EUR");
  measure("bare", 300, "--label bare --price 1");
  EXPECT_EQ(order("@a @b", "money"), "");
  EXPECT_THAT(answer("@a @b"), AllOf(HasSubstr("<h2>Choose a: it is 1.33x"),
                                     HasSubstr("Prices in EUR and USD are not compared")));
  EXPECT_THAT(headline("@a @b --price b=2USD"), HasSubstr("Rent b: $1.85 for a million images"));
  EXPECT_THAT(answer("@a @bare"), HasSubstr("On bare: the price has no currency, and is taken as USD"));
  expect_refusal("compare @a @b --price $1,€1", "never compared");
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
  EXPECT_EQ(ranking["recommendation"], sentence);
  EXPECT_EQ(headline("@a @b @c @d"), "Rent b: 1.85 for a million images, 17% less than d.");
  bench("compare @a @b @c @d");
  EXPECT_THAT(
      out, ContainsRegex("^Rent b: .*\n  b +300 +2.00 +1.85\n.*a is 1.33x as fast as b \\(1.3. to 1.3.\\)"));
  bench("compare @a @b @c @d --verbose");
  EXPECT_THAT(out, AllOf(HasSubstr(sentence), ContainsRegex("\n2 to 3 +b +300 +297 to 303 +75%\n")));
  bench("compare @b @c @a --fail-slower 5%");
  EXPECT_THAT(out, testing::EndsWith("is ruled out.\n")) << "a gate's output ends with its verdict";
}

TEST_F(Machines, PricesCanBeGivenLater) {
  machines();
  EXPECT_EQ(order("@a @b @c --price 1,,0.5", "money"), "c 1-1 a 2-2 b 3-3");
  EXPECT_EQ(order("@a @b @c --price C=0.5 --price a=1", "money"), "c 1-1 a 2-2 b 3-3");
  EXPECT_THAT(headline("@a @b --price a=1"),
              HasSubstr("Rent a: 0.694 for a million images, 63% less than b."));
  EXPECT_THAT(headline("@b @c --price 1,1"), HasSubstr("c and b cannot be told apart for the money"));
  EXPECT_THAT(headline("@d @b --price 1,3.003"),
              HasSubstr("Rent b: it is faster than d, at about the same cost."));
  expect_refusal("compare @a @b --price 2,50,1", "3 prices for 2 result files");
  expect_refusal("compare @a @b --price a=2,50", "with a point in the price");
  expect_refusal("report @a @b --price e=2", "no result file or label here");
  measure("free", 900, "--label free");
  EXPECT_THAT(answer("@a @b @free"),
              ContainsRegex("<h2>Rent b.*free is 3.00x as fast.*On free: no price was given"));
}

TEST_F(Machines, TheSentenceIsQualifiedByWarningsAndHealth) {
  fake.adjust = [](Result& result) {
    if (result.spec.label == "d") result.notes = {{"throttled", "a quota", true}};
  };
  machines();
  fake.wrong_products = 1;
  bench("health --label B --json @bad");
  bench("health --label e --json @stray");
  EXPECT_THAT(
      answer("@a @b @c @d @bad"),
      ContainsRegex("<h2>Rent d: .*<td[^>]*>b<.*FAILED: wrong arithmetic.*On d: a CPU quota held it back"));
  EXPECT_THAT(compared("@a @b @c @d @bad")["rankings"][0]["recommendation"].get<std::string>(),
              ContainsRegex("^Choose d: .* But b failed its health check \\(products\\); d ran with warnings "
                            "\\(throttled\\).$"));
  EXPECT_THAT(answer("@a @c @stray"), ContainsRegex("<td[^>]*>e<.*FAILED: wrong arithmetic"));
  EXPECT_THAT(headline("@b @bad"), HasSubstr("b FAILED: wrong arithmetic"));
  EXPECT_THAT(headline("@bad"), HasSubstr("B FAILED: wrong arithmetic"));
  EXPECT_EQ(bench("compare @a @b @bad --strict"), 1);
  fake.wrong_products = 0;
  bench("health --label b --json @mended");
  fake.host_id = "another";
  bench("health --label b --json @elsewhere");
  EXPECT_THAT(headline("@a @b @bad @elsewhere"), HasSubstr("Choose a: it alone"));
  EXPECT_THAT(answer("@a @b @bad @mended"), AllOf(HasSubstr("<h2>Rent b"), Not(HasSubstr("FAILED"))));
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
  EXPECT_EQ(headline("@a @b @broken @other"), "Choose b: it is 2.00x as fast as a (1.99 to 2.01).");
  EXPECT_THAT(page, AllOf(HasSubstr("broken is not ranked: eager batch_size=1 failed"),
                          HasSubstr("give --vary engine")));
}

TEST_F(Machines, ManyFilesOfOneMachineGiveTheDateOfAChange) {
  const std::string files = days({100, 101, 99, 100, 102, 100, 80, 81, 79, 80}, [](Result& run, size_t day) {
    run.machine.driver = day < 6 ? "570" : "580";
  });
  EXPECT_THAT(answer(files),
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
  EXPECT_THAT(headline("@a @b @e --price 1,1,1"), ContainsRegex("^&lt;b&gt;.* one run may be noise"));
  EXPECT_THAT(page, Not(HasSubstr("<b>")));
  bench("compare @a @b @e --format markdown");
  EXPECT_THAT(out, AllOf(HasSubstr(R"(| \<b\>\|)"), Not(HasSubstr("\x1b"))));
}

}  // namespace
}  // namespace bench::cli
