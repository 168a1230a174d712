#include <bit>

#include "backends/cpu/kernels/update.h"
#include "fixture.h"

namespace bench::kernels {
namespace {

using Halves = std::vector<uint16_t>;

/// Of values that bf16 holds exactly. fp16 then does too, but for the tiniest, which become 0.
Halves stored_as(ValueType type, Floats& values) {
  Halves halves;
  for (float& value : values) {
    if (std::abs(value) < 1e-4) value = 0;
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t half =
        value == 0 ? 0 : (bits >> 16U & 0x8000U) | ((bits & 0x7fffffffU) - (112U << 23U)) >> 13U;
    halves.push_back(type == ValueType::bf16 ? bits >> 16U : half);
  }
  return halves;
}

Floats widened(const Halves& halves) {
  Floats values;
  for (const uint32_t half : halves) values.push_back(std::bit_cast<float>(half << 16U));
  return values;
}

class NarrowWeights : public KernelTest {};

TEST_P(NarrowWeights, LoraAddsItsProductToAFrozenLayerOfAnyType) {
  const auto check = [&](const Pool& pool, const LinearShape& s, ValueType type) {
    const int64_t batch = s.batch, rank = pick(1, 20);
    const ProductType precision = s.precision;
    Floats weight = normal_in(ProductType::bf16, s.out * s.in);
    const Halves halves = stored_as(type, weight);
    const Floats x = normal(batch * s.in), dy = normal(batch * s.out), bias = normal(s.out);
    const Floats a = normal(rank * s.in), b = normal(s.out * rank);
    Doubles true_y(dy.size()), true_dx(x.size()), true_da(a.size()), true_db(b.size());
    for (int64_t unit = 0; unit < s.out; ++unit) {
      for (int64_t row = 0; row < batch; ++row) true_y[row * s.out + unit] = bias[unit];
      for (int64_t k = 0; k < s.in; ++k) {
        double merged = weight[unit * s.in + k];
        for (int64_t r = 0; r < rank; ++r) merged += 2.0 * b[unit * rank + r] * a[r * s.in + k];
        double dmerged = 0;
        for (int64_t row = 0; row < batch; ++row) {
          true_y[row * s.out + unit] += merged * x[row * s.in + k];
          true_dx[row * s.in + k] += merged * dy[row * s.out + unit];
          dmerged += double{dy[row * s.out + unit]} * x[row * s.in + k];
        }
        for (int64_t r = 0; r < rank; ++r) {
          true_da[r * s.in + k] += 2 * dmerged * b[unit * rank + r];
          true_db[unit * rank + r] += 2 * dmerged * a[r * s.in + k];
        }
      }
    }
    Floats y = unwritten(dy.size()), dx = unwritten(x.size()), da = unwritten(a.size()),
           db = unwritten(b.size());
    Floats reduced = unwritten(batch * rank);
    const LowRank lora{rank, 2, a.data(), b.data(), reduced.data(), da.data(), db.data()};
    const Weight frozen = type == ValueType::fp32 ? Weight(weight.data()) : Weight(halves.data(), type);
    linear_forward(pool, s, x.data(), frozen, bias.data(), y.data(), nullptr, lora);
    linear_backward(pool, s, x.data(), frozen, nullptr, dy.data(), dx.data(), nullptr, nullptr, lora);
    expect_close(y, true_y, precision, 1e-5);
    expect_close(dx, true_dx, precision, 1e-5);
    expect_close(da, true_da, precision, 2e-5);
    expect_close(db, true_db, precision, 2e-5);
  };
  int variant = 0;
  for_each_batch_and_precision([&](const Pool& pool, int64_t batch, ProductType precision) {
    const auto type = static_cast<ValueType>(variant++ % 3);
    check(pool, {batch, pick(1, 150), pick(1, 200), Nonlinearity::none, precision}, type);
    if (batch > 1) return;
    for (const ValueType each : {ValueType::fp32, ValueType::bf16, ValueType::fp16})  // as dot products
      check(pool, {2, 77, 43, Nonlinearity::none, precision}, each);
  });
}

TEST_P(NarrowWeights, AnUpdateInBf16IsFloat32sRoundedOnce) {
  for_each_batch([&](const Pool& pool, int64_t batch) {
    const int64_t count = 300 * batch + pick(1, 40);
    std::array<Floats, 4> wide;
    std::array<Halves, 4> narrow;
    for (size_t i = 0; i < wide.size(); ++i) {
      wide[i] = normal_in(ProductType::bf16, count);
      for (float& value : wide[i]) value = i == 3 ? std::abs(value) : value;
      narrow[i] = stored_as(ValueType::bf16, wide[i]);
    }
    const auto tensors = [&](auto& all, bool in_bf16) {
      return std::vector<Updated>{
          {count, all[0].data(), all[1].data(), all[2].data(), all[3].data(), 0.3, 0.1, in_bf16}};
    };
    EXPECT_NEAR(gradient_norm(pool, tensors(narrow, true)) / gradient_norm(pool, tensors(wide, false)), 1,
                1e-6);
    const UpdateStep step{3, 0.9, 0.95, 0.01, 1.5, /*keeps_gradients=*/true};
    update(pool, tensors(wide, false), step);
    update(pool, tensors(narrow, true), step);
    for (size_t i = 0; i < wide.size(); ++i) {
      for (float& value : wide[i]) value = static_cast<float>(rounded(value, ProductType::bf16));
      EXPECT_EQ(widened(narrow[i]), wide[i]) << "tensor " << i;
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Targets, NarrowWeights, testing::ValuesIn(targets()), target_name);

}  // namespace
}  // namespace bench::kernels
