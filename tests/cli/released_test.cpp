// What the releases at commits db04721 and f568279 wrote or told users to write, as it stands in
// tests/fixtures, and the first form of accept's file.
#include <nlohmann/json.hpp>

#include "program.h"
#include "results/formats/formats.h"
#include "results/formats/health_file.h"
#include "results/formats/result_file.h"
#include "results/json.h"

namespace bench::cli {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

class Released : public Program {
 protected:
  void SetUp() override {
    for (const char* release : {"fixtures/db04721", "fixtures/f568279"})
      std::filesystem::copy(release, scratch.path());
  }
};

TEST_F(Released, TheResultsOfEveryCommandOpenWhole) {
  for (const auto& [name, runs] : {std::pair("train", 1),
                                   {"train-from-weights", 1},
                                   {"sweep", 4},
                                   {"ranks", 1},
                                   {"diverged", 1},
                                   {"infer", 1},
                                   {"profile", 1},
                                   {"function", 4},
                                   {"suite", 8},
                                   {"ab-a", 3},
                                   {"ab-b", 3},
                                   {"gpt2", 1},
                                   {"llama", 1},
                                   {"command-a", 4},
                                   {"command-b", 4},
                                   {"large-suite", 20}}) {
    const std::string file = name + std::string(".json");
    SCOPED_TRACE(file);
    ASSERT_EQ(std::ssize(saved(file)), runs);
    for (const std::string& format : report::format_names())
      EXPECT_EQ(bench("export @" + file, {"--format", format}), 0) << err;
    EXPECT_EQ(bench("export @" + file + " --format json --mat @m"), 0) << err;
    const std::string text = io::read_file(scratch.path(file), 1 << 20);
    EXPECT_EQ(out.substr(out.find("\"runs\"")), text.substr(text.find("\"runs\"")));
    EXPECT_EQ(bench("report @" + file + " -o @page"), 0) << err;
    const Runs read = saved(file);
    for (const Case& one : cases_of(read)) EXPECT_EQ(one.duplicates, 0);
  }
  EXPECT_EQ(bench("compare @ab-a.json @ab-b.json --vary engine"), 0) << err;
  EXPECT_THAT(out, HasSubstr(" 3+3 "));
  EXPECT_EQ(bench("compare @sweep.json --vary batch_size"), 0) << err;
  EXPECT_THAT(split(out, '\n')[0], AllOf(HasSubstr("batch_size=32"), testing::Not(HasSubstr("sweep.json"))));
  EXPECT_NEAR(scores_of(saved("suite.json")).at(0).value, 3499.486900323418, 1e-9);
  const auto devices = from_json<DeviceReport>(io::read_file(scratch.path("devices.json"), 1 << 20));
  EXPECT_GT(devices.devices.at(0).matrix.at(0).flops_per_s, 1e9);
}

// The release wrote this file from the tests' scripted GPU, so its speeds are no machine's.
TEST_F(Released, ItsLargeSuiteKeepsItsScores) {
  const Runs runs = saved("large-suite.json");
  std::map<std::string, double> scores;
  for (const Score& score : scores_of(runs)) scores[score.suite + " " + score.engine] = score.value;
  EXPECT_THAT(scores,
              testing::ElementsAre(testing::Pair("large-1 eager", DoubleNear(566.3752970678519, 1e-9)),
                                   testing::Pair("large-1 tuned", DoubleNear(1132.750594135704, 1e-9))));
}

TEST_F(Released, ItsHealthFileOpensWhole) {
  const std::string text = io::read_file(scratch.path("health.json"), 1 << 20);
  using nlohmann::json;
  for (const json& change :
       json::diff(json::parse(text), json::parse(to_json(report::health_from_text(text, "health.json")))))
    EXPECT_EQ(change["op"], "add") << change;
  EXPECT_EQ(bench("report @health.json @gpt2.json -o @page"), 0) << err;
}

TEST_F(Released, AFileOfAcceptOpensWhole) {
  std::filesystem::copy("fixtures/accept-schema-1.json", scratch.path("accept.json"));
  const std::string text = io::read_file(scratch.path("accept.json"), 1 << 20);
  using nlohmann::json;
  ASSERT_EQ(bench("export @accept.json --format json"), 0) << err;
  EXPECT_EQ(json::parse(out), json::parse(text));
  const HealthReport checks = report::ResultFile::read(scratch.path("accept.json")).health().value();
  for (const json& change : json::diff(json::parse(text)["health"], json::parse(to_json(checks))))
    EXPECT_EQ(change["op"], "add") << change;
  EXPECT_EQ(bench("report @accept.json -o @page"), 0) << err;
}

TEST_F(Released, ItsDecodersWeightsGiveTheSameLossesAndCanBeSavedOver) {
  for (const auto& [model, more] :
       {std::pair("gpt2", ""), {"llama", "--intermediate_size 8 --num_kv_heads 1"}}) {
    ASSERT_EQ(shell(fmt::format(
                  "./bench --model {0} --preset tiny --hidden_size 8 --num_heads 2 --num_layers 1 {1} "
                  "--seq_len 8 --batch_size 4 --data text.txt --device cpu --no-shuffle --warmup 0 "
                  "--steps 3 --init {0}.safetensors --save {0}.safetensors --json now && "
                  "./bench compare {0}.json now",
                  model, more)),
              0)
        << out;
    EXPECT_THAT(saved("now").at(0).step_loss,
                Pointwise(DoubleNear(1e-5), saved(model + std::string(".json")).at(0).step_loss));
  }
}

TEST_F(Released, ItsConfigAndWeightsGiveTheSameTraining) {
  ASSERT_EQ(
      shell("./bench --config train.conf --repeat 2 --json now && ./bench compare sweep.json now && "
            "./bench --model mlp --width 8 --depth 1 --device cpu --limit 64 --batch_size 16 --epochs 1 "
            "--init weights.safetensors --json from-weights"),
      0)
      << out;
  for (size_t i = 0; i < 4; ++i) {
    EXPECT_EQ(saved("now").at(i).spec, saved("sweep.json").at(i).spec);
    EXPECT_THAT(saved("now")[i].step_loss, Pointwise(DoubleNear(1e-5), saved("sweep.json")[i].step_loss));
  }
  EXPECT_THAT(saved("from-weights").at(0).step_loss,
              Pointwise(DoubleNear(1e-5), saved("train-from-weights.json").at(0).step_loss));
}

}  // namespace
}  // namespace bench::cli
