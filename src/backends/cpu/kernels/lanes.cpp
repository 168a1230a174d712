// A slot holds one value for each instance of a block. Inputs are turned into slots, the tape is played, and
// the outputs are turned back into rows. At large batches those two ends are most of the work, so the next
// block's inputs are fetched while the tape plays, and outputs are written past the caches.
#include <array>
#include <cmath>

#include "support.h"
#include "tape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lanes.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<double>;
using Vector = hn::Vec<Tag>;
using Action = Tape::Action;

constexpr int64_t kLanes = hn::MaxLanes(Tag());
constexpr int64_t kVectors = 4;  // enough independent multiply-adds to cover their latency
constexpr int64_t kBlock = kVectors * kLanes;
constexpr int64_t kLineDoubles = 8;
constexpr int64_t kStreamedDoubles = 1 << 20;  // outputs of this size would only flush the caches

/// Four runs of four values into four runs that have one of each.
template <class From, class To>
HWY_INLINE void transpose_4x4(const From& from, const To& to) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  const hn::FixedTag<double, 4> d;
  const auto a = hn::LoadU(d, from(0));
  const auto b = hn::LoadU(d, from(1));
  const auto c = hn::LoadU(d, from(2));
  const auto e = hn::LoadU(d, from(3));
  const auto ab_even = hn::InterleaveLower(d, a, b);
  const auto ab_odd = hn::InterleaveUpper(d, a, b);
  const auto ce_even = hn::InterleaveLower(d, c, e);
  const auto ce_odd = hn::InterleaveUpper(d, c, e);
  const std::array<double*, 4> targets = {to(0), to(1), to(2), to(3)};
  hn::StoreU(hn::ConcatLowerLower(d, ce_even, ab_even), d, targets[0]);
  hn::StoreU(hn::ConcatLowerLower(d, ce_odd, ab_odd), d, targets[1]);
  hn::StoreU(hn::ConcatUpperUpper(d, ce_even, ab_even), d, targets[2]);
  hn::StoreU(hn::ConcatUpperUpper(d, ce_odd, ab_odd), d, targets[3]);
#else
  for (int i = 0; i < 16; ++i) to(i % 4)[i / 4] = from(i / 4)[i % 4];
#endif
}

void rows_to_slots(const double* rows, int64_t count, const std::vector<int32_t>& slots, double* work) {
  const int64_t width = std::ssize(slots);
  if (width == 0) return;
  double* first = work + slots[0] * kBlock;  // an input's slots are in a row
  for (int64_t column = 0; column < width - width % 4; column += 4) {
    for (int64_t row = 0; row < count - count % 4; row += 4) {
      transpose_4x4([&](int i) { return rows + (row + i) * width + column; },
                    [&](int i) { return first + (column + i) * kBlock + row; });
    }
  }
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t column = row < count - count % 4 ? width - width % 4 : 0; column < width; ++column)
      first[column * kBlock + row] = rows[row * width + column];
  }
}

/// Up to four rows, from the lanes that start at `work`.
void slots_to_rows(const double* work, int64_t count, const std::vector<int32_t>& slots, double* rows) {
  const int64_t width = std::ssize(slots);
  const int32_t* slot = slots.data();
  int64_t column = 0;
  for (; count == 4 && column + 4 <= width; column += 4)
    transpose_4x4([&](int i) { return work + slot[column + i] * kBlock; },
                  [&](int i) { return rows + i * width + column; });
  for (; column < width; ++column) {
    for (int64_t row = 0; row < count; ++row) rows[row * width + column] = work[slot[column] * kBlock + row];
  }
}

void stream(const double* from, int64_t count, double* to) {
  const hn::CappedTag<double, 4> d;
  for (int64_t i = 0; i < count; i += static_cast<int64_t>(hn::Lanes(d)))
    hn::Stream(hn::LoadU(d, from + i), d, to + i);
}

HWY_NOINLINE void apply(Op op, int64_t count, const double* as, const double* bs, double* results) {
  switch (op) {
#define BENCH_CASE(name, operands, expression, code) \
  case Op::name:                                     \
    for (int64_t i = 0; i < count; ++i) {            \
      const double a = as[i];                        \
      [[maybe_unused]] const double b = bs[i];       \
      results[i] = static_cast<double>(expression);  \
    }                                                \
    break;
    BENCH_OPERATIONS(BENCH_CASE)
#undef BENCH_CASE
    default:
      break;
  }
}

/// Asks for some arrays a few cache lines at a time.
class Lookahead {
 public:
  void clear() { parts_.clear(); }
  void add(const double* values, int64_t count) { parts_.emplace_back(values, count); }
  HWY_INLINE void fetch(int64_t lines) {
    for (; lines > 0 && !parts_.empty(); --lines) {
      std::span<const double>& part = parts_.back();
      __builtin_prefetch(part.data(), 0, 2);
      if (std::ssize(part) > kLineDoubles) {
        part = part.subspan(kLineDoubles);
      } else {
        parts_.pop_back();
      }
    }
  }

 private:
  std::vector<std::span<const double>> parts_;
};

// Sets each of the accumulator's vectors, `sum`, to an expression in which AT(slot) is that slot's vector.
#define BENCH_AT(slot) hn::Load(Tag(), work + (slot) * kBlock + v * kLanes)
#define BENCH_EACH(expression) BENCH_UNROLL for (int64_t v = 0; v < kVectors; ++v) sums[v] = (expression)

void play(const Tape& tape, int64_t count, double* work, Lookahead& ahead, int64_t lines_a_step) {
  Vector sums[kVectors];
  BENCH_EACH(hn::Zero(Tag()));
  const int32_t* factors = tape.factors.data();
  for (const Tape::Step step : tape.steps) {
    ahead.fetch(lines_a_step);
    if (step.load != Tape::kNone) {
      BENCH_EACH(BENCH_AT(step.load));
    }
    switch (step.action) {
      case Action::add:
        BENCH_EACH(hn::Add(sums[v], BENCH_AT(step.a)));
        break;
      case Action::subtract:
        BENCH_EACH(hn::Sub(sums[v], BENCH_AT(step.a)));
        break;
      case Action::subtract_from:
        BENCH_EACH(hn::Sub(BENCH_AT(step.a), sums[v]));
        break;
      case Action::multiply:
        BENCH_EACH(hn::Mul(sums[v], BENCH_AT(step.a)));
        break;
      case Action::divide:
        BENCH_EACH(hn::Div(sums[v], BENCH_AT(step.a)));
        break;
      case Action::divide_into:
        BENCH_EACH(hn::Div(BENCH_AT(step.a), sums[v]));
        break;
      case Action::negate:
        BENCH_EACH(hn::Neg(sums[v]));
        break;
      case Action::square:
        BENCH_EACH(hn::Mul(sums[v], sums[v]));
        break;
      case Action::add_products:
        for (int64_t i = step.a; i < step.a + 2 * step.b; i += 2) {
          BENCH_EACH(hn::MulAdd(BENCH_AT(factors[i]), BENCH_AT(factors[i + 1]), sums[v]));
        }
        break;
      case Action::subtract_products:
        for (int64_t i = step.a; i < step.a + 2 * step.b; i += 2) {
          BENCH_EACH(hn::NegMulAdd(BENCH_AT(factors[i]), BENCH_AT(factors[i + 1]), sums[v]));
        }
        break;
      case Action::subtract_from_product:
        BENCH_EACH(hn::MulSub(BENCH_AT(factors[step.a]), BENCH_AT(factors[step.a + 1]), sums[v]));
        break;
      case Action::apply:
        apply(step.op, count, work + step.a * kBlock, work + step.b * kBlock, work + step.store * kBlock);
        BENCH_EACH(hn::Zero(Tag()));  // so that the call need not keep it
        continue;
    }
    if (step.store == Tape::kNone) continue;
    BENCH_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) hn::Store(sums[v], Tag(), work + step.store * kBlock + v * kLanes);
  }
}

#undef BENCH_AT
#undef BENCH_EACH

/// The slots, with the constants in theirs, on a cache line, and behind them room for four rows of any
/// output.
double* prepared(const Tape& tape, std::vector<double>& memory) {
  size_t widest = 0;
  for (const auto& output : tape.outputs) widest = std::max(widest, output.size());
  const bool fresh = memory.empty();
  if (fresh) memory.assign(tape.slots * kBlock + 4 * widest + kLineDoubles, 1);
  void* start = memory.data();
  size_t room = memory.size() * sizeof(double);
  auto* work = static_cast<double*>(std::align(kLineDoubles * sizeof(double), 0, start, room));
  for (size_t i = 0; fresh && i < tape.constants.size(); ++i)
    std::fill_n(work + tape.constants[i].first * kBlock, kBlock, tape.constants[i].second);
  return work;
}

void evaluate_blocks(const Pool& pool, const Tape& tape, std::vector<std::vector<double>>& memory,
                     int64_t batch, std::span<const double* const> inputs, std::span<double* const> outputs) {
  int64_t input_values = 0;
  for (const auto& input : tape.inputs) input_values += std::ssize(input);
  const int64_t lines_a_step = ceil_div(input_values * kBlock / kLineDoubles + 1, std::ssize(tape.steps) + 1);
  // Waking a thread costs about as much as a thousand steps.
  const int64_t blocks = ceil_div(batch, kBlock);
  const int64_t threads =
      std::clamp<int64_t>(blocks * (std::ssize(tape.steps) + input_values) / 1000, 1, pool.threads);
  share_out({threads, pool.run}, blocks, [&](const Share& share) {
    double* work = prepared(tape, memory[share.part]);
    double* staging = work + tape.slots * kBlock;
    Lookahead ahead;
    for (int64_t first = share.begin * kBlock; first < std::min(batch, share.end * kBlock); first += kBlock) {
      const int64_t count = std::min(kBlock, batch - first);
      const int64_t next = std::min(kBlock, batch - first - count);
      ahead.clear();
      for (size_t i = 0; i < inputs.size(); ++i) {
        const int64_t width = std::ssize(tape.inputs[i]);
        rows_to_slots(inputs[i] + first * width, count, tape.inputs[i], work);
        if (next * width > 0) ahead.add(inputs[i] + (first + count) * width, next * width);
      }
      play(tape, count, work, ahead, lines_a_step);
      for (size_t i = 0; i < outputs.size(); ++i) {
        const int64_t width = std::ssize(tape.outputs[i]);
        const bool large =
            batch * width >= kStreamedDoubles && reinterpret_cast<uintptr_t>(outputs[i]) % 32 == 0;
        for (int64_t row = 0; row < count; row += 4) {
          double* rows = outputs[i] + (first + row) * width;
          const bool streamed = large && row + 4 <= count;
          slots_to_rows(work + row, std::min<int64_t>(4, count - row), tape.outputs[i],
                        streamed ? staging : rows);
          if (streamed) stream(staging, 4 * width, rows);
        }
      }
    }
    hwy::FlushStream();
  });
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(evaluate_blocks);

LaneEvaluator::LaneEvaluator(const Algorithm& algorithm, Pool pool)
    : pool_(std::move(pool)), tape_(std::make_unique<Tape>(record_tape(algorithm))), work_(pool_.threads) {}

LaneEvaluator::~LaneEvaluator() = default;

void LaneEvaluator::evaluate(int64_t batch, std::span<const double* const> inputs,
                             std::span<double* const> outputs) const {
  HWY_DYNAMIC_DISPATCH(evaluate_blocks)(pool_, *tape_, work_, batch, inputs, outputs);
}

}  // namespace bench::kernels
#endif
