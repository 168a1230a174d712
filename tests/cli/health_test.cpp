// The command. tests/health plants a GPU's faults.
#include "base/host/host.h"
#include "program.h"
#include "results/formats/health_file.h"
#include "results/json.h"

namespace bench::cli {
namespace {

using testing::ContainsRegex;

class HealthCommand : public Program {
 protected:
  HealthReport saved_check(const std::string& name) const {
    return from_json<HealthReport>(io::read_file(scratch.path(name), 1 << 20));
  }
};

TEST_F(HealthCommand, ExitsOneOnAFailureAndStillSaves) {
  EXPECT_EQ(bench("health --label rack --json @h"), 0) << err;
  EXPECT_THAT(out, ContainsRegex("^rack passed.*note +GPU: NOT ON A GPU: no NVIDIA driver"));
  EXPECT_EQ(fake.stressed.at(0).seconds, 60);
  fake.wrong_products = 1;
  EXPECT_EQ(bench("health --device cpu --time 5 --json @h"), 1);
  EXPECT_THAT(out, HasSubstr("FAILED: wrong arithmetic"));
  EXPECT_THAT(saved_check("h").names_of(Outcome::failed), testing::ElementsAre("products"));
  EXPECT_EQ(bench("health --json -"), 1);
  EXPECT_EQ(from_json<HealthReport>(out).seconds, 60);

  bench("--device cpu --json @result");
  expect_refusal("health --json @result", "is not a health check");
  expect_refusal("--device cpu --json @h", "is not a result file");
  expect_refusal("export @h", "give it to 'bench report'");
  expect_refusal("health --time 0", "above 0");
  expect_refusal("health --time 1e9", "a week");
  expect_refusal("health --device cuda:0", "no NVIDIA driver");
  scratch.write("newer", R"({"health_schema":2,"checks":[]})");
  expect_refusal("report @newer -o @page", "update bench");
}

TEST_F(HealthCommand, AFileOfSchemaOneOpensWhole) {
  const std::string path = "fixtures/health-schema-1.json";
  const HealthReport report = report::health_from_text(io::read_file(path, 1 << 20), path);
  EXPECT_THAT(report.names_of(Outcome::doubtful), testing::ElementsAre("quota"));
  EXPECT_EQ(report.host.value().quota_cores, 0.5);
  EXPECT_GT(report.devices.at(1).products.compared, 0);
  EXPECT_EQ(bench("report -o @page " + path), 0) << err;
}

TEST_F(HealthCommand, AGpuThatIsMissingOrDoesNotRunIsAFailure) {
  EXPECT_EQ(bench("health --device cuda"), 1);
  fake.gpus = {.problem = "the NVIDIA driver failed to start", .driver = "580"};
  EXPECT_EQ(bench("health"), 1);
  EXPECT_EQ(bench("health --device cpu"), 0);
  fake.gpus = {
      {{"H", int64_t{80} << 30, 90}, {"H", 1, 90, "GPU 1 does not run: lost"}, {"V", int64_t{16} << 30, 70}}};
  EXPECT_EQ(bench("health"), 1);
  EXPECT_THAT(out, HasSubstr("FAILED: an unusable GPU on cuda:1."));
  EXPECT_EQ(mapped(fake.stressed,
                   [](const StressTask& task) {
                     return fmt::format("{}{}{}", task.device, task.precision, *task.peer);
                   }),
            (std::vector<std::string>{"cuda:0bf16cuda:2", "cuda:2fp16cuda:0"}));
  EXPECT_EQ(bench("health --device cuda:2"), 0) << out;
}

TEST_F(HealthCommand, NamesWhatHoldsTheCoresBack) {
  for (const auto& [host, status, line] : std::vector<std::tuple<HostStress, int, const char*>>{
           {{.stolen_share = 0.08}, 0, "doubtful +stolen time: 8.0%"},
           {{.stolen_share = 0.3}, 1, "FAILED +stolen time"},
           {{.cpus = 8, .quota_cores = 2.5, .throttled_share = 0.6},
            0,
            "doubtful +quota: 2.5 of 8 CPUs.* 60%"},
           {{.others_share = 0.4}, 0, "doubtful +other processes: 40.0%"},
           {{.errors = MemoryErrors{5, 1}}, 1, "FAILED +ECC: 1 uncorrected error and 5 corrected"}}) {
    fake.host = host;
    EXPECT_EQ(bench("health --device cpu"), status) << out;
    EXPECT_THAT(out, ContainsRegex(line));
    EXPECT_EQ(bench("health --device cpu --strict"), 1);
  }
}

TEST_F(HealthCommand, NamesASlowCoreAmongManyButNotASmallOne) {
  for (int core = 0; core < 40; ++core) {
    const double rate = core == 7 || core >= 32 ? 50e9 : 100e9;
    fake.cores.push_back({.device = fmt::format("core {}", core),
                          .kind = core < 32 ? "large" : "small",
                          .start_flops_per_s = core == 9 ? 2 * rate : rate,
                          .hot_flops_per_s = rate,
                          .best_flops_per_s = rate});
  }
  EXPECT_EQ(bench("health --device cpu"), 0);
  EXPECT_THAT(out, AllOf(ContainsRegex("doubtful  core 7 siblings: 50%.*doubtful  core 9 heat:"),
                         HasSubstr("81 checks passed")));
  EXPECT_LT(std::ranges::count(out, '\n'), 8) << out;
}

TEST_F(HealthCommand, LoadsEachRealCoreAndSurvivesItsWorker) {
  shell("./bench health --device cpu --time 0.4 --json h");  // its status depends on the load of this machine
  const HealthReport report = saved_check("h");
  ASSERT_EQ(report.devices.size(), io::physical_cores().size()) << out;
  for (const DeviceStress& core : report.devices) {
    EXPECT_GE(core.products.compared, 8);
    EXPECT_GE(core.patterns.compared, 2);
    EXPECT_EQ(core.products.differed + core.patterns.differed, 0);
    EXPECT_LT(core.product_error, 1e-4);
  }
  const std::string start =
      "./bench health --device cpu --time 100 --json h & "
      "until worker=$(cat /proc/$!/task/*/children) && [ \"$(ls /proc/${worker% }/task | wc -l)\" -gt 1 ] && "
      "[ -n \"$worker\" ]; "
      "do sleep 0.05; done 2>/dev/null; ";
  EXPECT_EQ(shell(start + "kill -TERM $!; wait $!"), 130) << out;
  EXPECT_EQ(saved_check("h").date, report.date);
  EXPECT_TRUE(saved_check("h.partial").interrupted);
  EXPECT_EQ(shell(start + "kill -SEGV $worker; wait $!"), 1) << out;
  EXPECT_THAT(out, ContainsRegex("FAILED +load: .*signal 11"));
}

}  // namespace
}  // namespace bench::cli
