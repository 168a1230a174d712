// What the release at commit db04721 wrote or told users to write, as it stands in tests/fixtures.
#include "bench/core/json.h"
#include "bench/report/formats.h"
#include "program.h"

namespace bench::cli {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

class Released : public Program {
 protected:
  void SetUp() override { std::filesystem::copy("fixtures/db04721", scratch.path()); }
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
                                   {"ab-b", 3}}) {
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
  EXPECT_NEAR(scores_of(saved("suite.json")).at(0).value, 3499.486900323418, 1e-9);
  const auto devices = from_json<DeviceReport>(io::read_file(scratch.path("devices.json"), 1 << 20));
  EXPECT_GT(devices.devices.at(0).matrix.at(0).flops_per_s, 1e9);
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

TEST_F(Released, ItsExampleModelTrainsAndProfiles) {
  ASSERT_EQ(shell("S='--model small --device cpu'; \"$BENCH_WITH_EXAMPLE\" verify $S --precision fp32 && "
                  "\"$BENCH_WITH_EXAMPLE\" profile $S --data synthetic --limit 6400 --epochs 2 --engine "
                  "eager,tuned --json r"),
            0)
      << out;
  EXPECT_THAT(out, HasSubstr("\nhidden"));
  ASSERT_EQ(saved("r").size(), 2U);
  for (const Result& run : saved("r")) {
    EXPECT_EQ(run.model.parameters, 785 * 100 + 101 * 10);
    EXPECT_TRUE(run.summary.learned);
  }
}

TEST_F(Released, ItsModelWithFlagsAndPresetsTrainsAsTodaysDoes) {
  ASSERT_EQ(shell("S='--model pinn --device cpu --limit 64 --epochs 1 --preset default,reference --width 8 "
                  "--activation sigmoid'; "
                  "\"$BENCH_WITH_EXAMPLE\" $S --json released && ./bench $S --json today"),
            0)
      << out;
  for (size_t i = 0; i < 2; ++i) {
    EXPECT_EQ(saved("released").at(i).spec, saved("today").at(i).spec);
    EXPECT_EQ(saved("released")[i].step_loss, saved("today")[i].step_loss);
  }
  EXPECT_EQ(shell("\"$BENCH_WITH_EXAMPLE\" --model pinn --activation relu"), 2);
  EXPECT_THAT(out, HasSubstr("tanh or sigmoid for pinn"));
}

}  // namespace
}  // namespace bench::cli
