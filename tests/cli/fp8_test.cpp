// Which models and devices take --precision fp8, and what it is rated against.
#include "fake.h"
#include "results/published/figures.h"
#include "results/published/limits.h"

namespace bench::cli {
namespace {

using testing::ContainsRegex;

constexpr const char* kH100 = "NVIDIA H100 80GB HBM3";
constexpr const char* kA100 = "NVIDIA A100-SXM4-80GB";

class Fp8 : public Cli {
 protected:
  void install(const std::string& name, int64_t capability) {
    fake.gpus = {{{name, int64_t{80} << 30, capability}}};
  }
};

TEST_F(Fp8, IsForDecodersOnGpusThatHaveItAndIsEmulatedOnACpu) {
  ASSERT_EQ(bench("--model llama --preset tiny --device cpu --precision float8"), 0) << err;
  EXPECT_EQ(spec().precision, Precision::fp8);
  EXPECT_THAT(err, HasSubstr("this CPU has no fp8 arithmetic, so it is emulated"));
  install("NVIDIA L4", 89);
  ASSERT_EQ(bench("--model llama --precision fp8"), 0) << err;
  EXPECT_THAT(err, Not(HasSubstr("emulated")));
  bench("--model llama");
  EXPECT_EQ(spec().precision, Precision::bf16);
  expect_refusal("--model gpt2,vit --precision fp8",
                 "--precision fp8 does not apply to --model vit; it is for gpt2");
  install("NVIDIA A10", 86);
  expect_refusal("--model llama --precision fp8",
                 "the NVIDIA A10 has no fp8, which needs compute capability 8.9");
  EXPECT_THAT(err, HasSubstr("use --precision bf16"));
}

TEST_F(Fp8, IsVerifiedWhereItIsNativeOrAskedFor) {
  const auto verified = [&](const std::string& flags) {
    EXPECT_EQ(bench("verify --model lenet,llama " + flags), 0) << err;
    EXPECT_THAT(out, Not(ContainsRegex("lenet[^\n]*fp8")));
    return out.find("fp8") != std::string::npos;
  };
  EXPECT_FALSE(verified("--device cpu"));
  EXPECT_TRUE(verified("--device cpu --precision fp8"));
  expect_refusal("verify --device cpu --model lenet --precision fp8", "does not apply to --model lenet");
  install(kH100, 90);
  EXPECT_TRUE(verified("--device cuda"));
  install(kA100, 80);
  EXPECT_FALSE(verified("--device cuda"));
  expect_refusal("verify --model llama --precision fp8", "one that cuda:0 has");
}

TEST_F(Fp8, HasACeilingOnlyWhereItIsNative) {
  const ScopedVariable cache("BENCH_CACHE", scratch.path());
  install(kA100, 80);
  bench("devices --ranks 1");
  EXPECT_THAT(out, Not(HasSubstr("fp8")));
  install(kH100, 90);
  bench("devices --ranks 1");
  EXPECT_THAT(out, ContainsRegex("cuda:0.*matrix, fp8.*1,980 TFLOP/s at its peak in fp8"));
}

TEST_F(Fp8, IsNeverGivenAFigureOfSixteenBits) {
  using enum published::Kind;
  for (const published::Card& card : published::cards()) {
    const auto rated = published::figure_of(peak, card.names[0], Precision::fp8);
    ASSERT_EQ(rated.has_value(), card.capability >= 89) << card.title;
    if (!rated) continue;
    EXPECT_NEAR(rated->value / published::figure_of(peak, card.names[0], Precision::bf16)->value, 2, 0.002);
    EXPECT_FALSE(published::figure_of(matrix, card.names[0], Precision::fp8));
    EXPECT_FALSE(published::figure_of(sustained, card.names[0], Precision::fp8));
  }
  EXPECT_EQ(published::highest(peak), 2250e12);
  EXPECT_DOUBLE_EQ(published::most_flops_per_s(kH100, Precision::fp8), 1.1 * 2 * 989e12);
  EXPECT_DOUBLE_EQ(published::most_flops_per_s("GeForce RTX 4090", Precision::fp8), 1.25 * 4 * 165.2e12);
}

TEST_F(Fp8, IsNotPlanned) {
  expect_refusal("plan --model llama --precision fp8", "plan with --precision bf16");
  install(kH100, 90);
  fake.adjust = [](Result& result) {
    result.machine.gpu = kH100;
    result.model.vocabulary = 49152;
    result.summary.tokens_per_s = 1e5;
  };
  bench("--model llama --engine tuned --precision fp8 --json @fp8");
  expect_refusal("plan --from @fp8", "is in fp8");
  bench("--model llama --engine tuned --precision fp8,bf16 --json @both");
  ASSERT_EQ(bench("plan --from @both --gpus 1"), 0) << err;
  EXPECT_THAT(out, HasSubstr("tuned in bf16"));
}

}  // namespace
}  // namespace bench::cli
