#include "measure/peaks.h"

#include <gmock/gmock.h>

#include "measure/ceilings.h"
#include "results/published/limits.h"

namespace bench {
namespace {

Result on(const std::string& gpu, Precision precision, const std::vector<std::string>& ranks = {}) {
  Result result{.spec = {.precision = precision}};
  result.machine.gpu = gpu;
  result.summary.flops_per_s = 100e12;
  for (const std::string& hardware : ranks) result.ranks.emplace_back().hardware = hardware;
  rate_against_peak(result);
  return result;
}

TEST(Mfu, IsAgainstTheDensePeakOfEveryRanksGpu) {
  const std::string h100 = "NVIDIA H100 80GB HBM3";
  EXPECT_DOUBLE_EQ(on(h100, Precision::bf16).summary.mfu.value(), 100.0 / 989);
  EXPECT_DOUBLE_EQ(on("NVIDIA H100 PCIe", Precision::fp16).summary.mfu.value(), 100.0 / 756);
  EXPECT_DOUBLE_EQ(on(h100, Precision::bf16, {h100, "NVIDIA A100-SXM4-40GB"}).summary.mfu.value(),
                   100.0 / (989 + 312));
  EXPECT_THAT(on(h100, Precision::bf16).summary.peak_source.value(), testing::HasSubstr("NVIDIA's rating"));
}

TEST(Mfu, IsNullWhereNoPeakIsKnown) {
  for (const char* gpu : {"NVIDIA GeForce RTX 4090 Laptop GPU", "NVIDIA GeForce RTX 3090 Ti", "NVIDIA A10G",
                          "NVIDIA A100-SXM4-40GB MIG 1g.5gb", "NVIDIA L40", "Tesla T4"})
    EXPECT_FALSE(on(gpu, Precision::bf16).summary.mfu) << gpu;
  EXPECT_FALSE(on("NVIDIA H200", Precision::fp32).summary.mfu);
  EXPECT_FALSE(on("NVIDIA H200", Precision::bf16, {"NVIDIA H200", "something new"}).summary.mfu);
}

bool exceeds(const std::string& gpu, Precision precision, double teraflops, double least_share = 1) {
  Result run = on(gpu, precision);
  run.model.flops_per_sample = 1'000'000'000'000;
  run.summary.samples_per_s = teraflops;
  run.most_samples_per_s = published::most_samples_per_s(run, least_share);
  published::warn_if_above_peak(run);
  return run.has_note(kExceedsPeak);
}

TEST(Peaks, AllowForClocksAndAlgorithmsAndNoMore) {
  const std::string h100 = "NVIDIA H100 80GB HBM3";
  EXPECT_FALSE(exceeds(h100, Precision::bf16, 989));
  EXPECT_TRUE(exceeds(h100, Precision::bf16, 1.2 * 989));
  EXPECT_FALSE(exceeds(h100, Precision::bf16, 2.76 * 989, /*least_share=*/0.25))
      << "as with Winograd's convolution";
  EXPECT_FALSE(exceeds(h100, Precision::tf32, 495));
  EXPECT_TRUE(exceeds(h100, Precision::tf32, 700));
  EXPECT_FALSE(exceeds("NVIDIA GeForce RTX 5090", Precision::bf16, 240)) << "as users have measured";
  EXPECT_FALSE(exceeds("something new", Precision::bf16, 5000));
  EXPECT_TRUE(exceeds("something new", Precision::bf16, 50'000));
}

TEST(Peaks, OnlyAGpuThatMayHaveNvlinkToItsHostCanOutrunPcie) {
  const auto possible = [](const char* gpu, double bytes_per_s) {
    return published::is_possible({.machine = {.gpu = gpu}, .transfer_bytes_per_s = bytes_per_s});
  };
  EXPECT_TRUE(possible("NVIDIA H100 80GB HBM3", 55e9));
  EXPECT_FALSE(possible("NVIDIA H100 80GB HBM3", 400e9));
  EXPECT_TRUE(possible("NVIDIA GH200 480GB", 400e9));
  EXPECT_FALSE(possible("NVIDIA GH200 480GB", 2000e9));
}

TEST(Peaks, AnImpossibleCeilingIsNotStored) {
  Ceilings ceilings{.machine = {.gpu = "Tesla T4"}, .matrix = {{Precision::fp16, 130e12}}};
  EXPECT_FALSE(save_ceilings(ceilings));
  EXPECT_FALSE(saved_ceilings(ceilings.machine, 1));
  ceilings.matrix[0].flops_per_s = 43e12;
  EXPECT_TRUE(save_ceilings(ceilings));
}

}  // namespace
}  // namespace bench
