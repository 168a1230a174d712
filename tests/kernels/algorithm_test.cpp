#include "backends/cpu/kernels/algorithm.h"

#include "fixture.h"

namespace bench::kernels {
namespace {

class Lanes : public KernelTest {
 protected:
  /// Mostly the arithmetic that the tape rewrites, over few slots, so that they are reused all the time.
  Algorithm random_program(int64_t length) {
    Algorithm algorithm{.slots = pick(2, 12),
                        .inputs = {pick(1, 11), 0, pick(1, 5)},
                        .outputs = {pick(1, 11), 0, pick(1, 5)}};
    const auto slot = [&] { return static_cast<int32_t>(pick(0, algorithm.slots - 1)); };
    const auto read = [&](int32_t into) {
      const auto input = static_cast<int32_t>(2 * pick(0, 1));
      algorithm.instructions.push_back(
          {Op::input, into, input, static_cast<int32_t>(pick(0, algorithm.inputs[input] - 1))});
    };
    for (int32_t into = 0; into < algorithm.slots; ++into) read(into);
    constexpr std::array kOps = {Op::add, Op::sub, Op::mul, Op::add,   Op::sub, Op::mul,
                                 Op::div, Op::neg, Op::sq,  Op::twice, Op::sin, Op::constant};
    for (const int32_t output : {0, 2}) {
      for (int32_t value = 0; value < algorithm.outputs[output]; ++value) {
        read(slot());
        for (int64_t i = 0; i < length; ++i)
          algorithm.instructions.push_back({kOps.at(pick(0, kOps.size() - 1)), slot(), slot(), slot(), 0.75});
        algorithm.instructions.push_back({Op::output, output, slot(), value});
      }
    }
    return algorithm;
  }

  void check(const Pool& pool, const Algorithm& algorithm, int64_t batch) {
    std::vector<Doubles> inputs;
    std::vector<Doubles> outputs;
    std::vector<const double*> from;
    std::vector<double*> to;
    for (const int64_t count : algorithm.inputs) {
      // Powers of two, so that products are exact and fusing them changes nothing until a sum is multiplied.
      std::ranges::generate(inputs.emplace_back(batch * count),
                            [&] { return std::ldexp(1.0, static_cast<int>(pick(-2, 1))); });
      from.push_back(inputs.back().data());
    }
    for (const int64_t count : algorithm.outputs) {
      void* start = outputs.emplace_back(batch * count + 4, -7.0).data();
      size_t room = 32;
      to.push_back(static_cast<double*>(std::align(32, 0, start, room)));
    }
    LaneEvaluator(algorithm, pool).evaluate(batch, from, to);

    int64_t wrong = 0;
    Doubles w(algorithm.slots);
    for (int64_t i = 0; i < batch; ++i) {
      for (const Instruction& next : algorithm.instructions) {
        if (next.op == Op::output) {
          const double value = to[next.result][i * algorithm.outputs[next.result] + next.b];
          wrong +=
              std::abs(w[next.a]) < 1e6 && !(std::abs(value - w[next.a]) <= 1e-7 * (1 + std::abs(w[next.a])))
                  ? 1
                  : 0;
        } else {
          w[next.result] = next.op == Op::input ? from[next.a][i * algorithm.inputs[next.a] + next.b]
                                                : plain(next, w[next.a], w[next.b]);
        }
      }
    }
    EXPECT_EQ(wrong, 0);
  }

  static double plain(const Instruction& next, double a, double b) {
    switch (next.op) {
#define BENCH_CASE(name, operands, expression, code) \
  case Op::name:                                     \
    return static_cast<double>(expression);
      BENCH_OPERATIONS(BENCH_CASE)
#undef BENCH_CASE
      default:
        return next.constant;
    }
  }
};

TEST_P(Lanes, AgreeWithAPlainInterpreter) {
  for (int round = 0; round < 10; ++round)
    for_each_batch([&](const Pool& pool, int64_t batch) { check(pool, random_program(pick(0, 4)), batch); });
}

TEST_P(Lanes, StreamLargeOutputs) {
  Algorithm algorithm{.slots = 1, .inputs = {3}, .outputs = {1001}};
  for (int32_t value = 0; value < 1001; ++value)
    algorithm.instructions.insert(algorithm.instructions.end(),
                                  {{Op::input, 0, 0, value % 3}, {Op::output, 0, 0, value}});
  check(threads(2), algorithm, 1103);
}

INSTANTIATE_TEST_SUITE_P(Targets, Lanes, testing::ValuesIn(targets()), target_name);

TEST(Erfinv, UndoesErf) {
  for (const double x : {-2.5, -0.9, -1e-9, 1e-300, 0.3, 0.48, 1.7})
    EXPECT_NEAR(erfinv(std::erf(x)) / x, 1, 1e-13) << x;
  EXPECT_EQ(erfinv(-1), -INFINITY);
  EXPECT_TRUE(std::isnan(erfinv(1.5)));
}

}  // namespace
}  // namespace bench::kernels
