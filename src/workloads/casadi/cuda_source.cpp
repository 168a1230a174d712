#include "cuda_source.h"

#include <fmt/format.h>

#include <array>
#include <bit>

#include "casadi.h"

namespace bench::function {
namespace {

using kernels::Op;

/// The threads of a warp have each slot side by side, so their loads coalesce. The distance between slots is
/// then a constant, which lets the compiler keep them in registers.
constexpr int64_t kWarp = 32;
/// Compile time grows faster than a function's length, so the algorithm is cut into parts.
constexpr size_t kPartInstructions = 1500;

struct Operation {
  const char* name;
  const char* expression;
};
#define BENCH_TEXT(name, operands, expression, code) Operation{#name, #expression},
constexpr std::array kOperations = {BENCH_OPERATIONS(BENCH_TEXT)};
#undef BENCH_TEXT

constexpr const char* kPreamble = R"(#ifdef __CUDACC__
#define INLINE static __device__ __forceinline__
#define PART static __device__ __noinline__
INLINE double exactly(unsigned long long bits) { return __longlong_as_double((long long)bits); }
#else
#include <math.h>
#include <string.h>
#define INLINE static inline
#define PART static
double erfinv(double);
INLINE double exactly(unsigned long long bits) { double value; memcpy(&value, &bits, 8); return value; }
#endif
)";

constexpr const char* kKernel = R"(#ifdef __CUDACC__
extern "C" __global__ void {0}(const double* const* in, double* const* out, double* work, long long batch) {{
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < batch) instance(in, out, work, i);
}}
#else
extern "C" void {0}(const double* const* in, double* const* out, double* work, long long batch) {{
  for (long long i = 0; i < batch; ++i) instance(in, out, work, i);
}}
#endif
)";

std::string statement(const kernels::Algorithm& algorithm, const kernels::Instruction& next) {
  const auto slot = [](int64_t number) { return fmt::format("w[{}]", number * kWarp); };
  if (next.op == Op::output)
    return fmt::format("  out[{}][i * {} + {}] = {};\n", next.result, algorithm.outputs[next.result], next.b,
                       slot(next.a));
  std::string value;
  if (next.op == Op::input) {
    value = fmt::format("in[{}][i * {} + {}]", next.a, algorithm.inputs[next.a], next.b);
  } else if (next.op == Op::constant) {
    value = fmt::format("exactly({:#x}ULL)", std::bit_cast<uint64_t>(next.constant));
  } else {
    value = fmt::format("op_{}({}, {})", kOperations.at(static_cast<size_t>(next.op)).name, slot(next.a),
                        operand_count(next.op) == 2 ? slot(next.b) : "0");
  }
  return fmt::format("  {} = {};\n", slot(next.result), value);
}

}  // namespace

std::string cuda_source(const kernels::Algorithm& algorithm) {
  std::string text = kPreamble;
  for (const Operation& operation : kOperations)
    text += fmt::format("INLINE double op_{}(double a, double b) {{ (void)b; return {}; }}\n", operation.name,
                        operation.expression);
  std::string calls;
  for (size_t first = 0; first < algorithm.instructions.size(); first += kPartInstructions) {
    text += fmt::format(
        "PART void part_{}(const double* const* __restrict__ in, double* const* __restrict__ out, double* "
        "__restrict__ w, long long i) {{\n",
        first);
    for (size_t k = first; k < std::min(first + kPartInstructions, algorithm.instructions.size()); ++k)
      text += statement(algorithm, algorithm.instructions[k]);
    text += "}\n";
    calls += fmt::format("  part_{}(in, out, w, i);\n", first);
  }
  text += fmt::format(
      "INLINE void instance(const double* const* in, double* const* out, double* work, long long i) {{\n"
      "  double* w = work + i / {0} * {1} + i % {0};\n{2}}}\n",
      kWarp, kWarp * algorithm.slots, calls);
  return text + fmt::format(kKernel, kEntry);
}

int64_t work_doubles(const kernels::Algorithm& algorithm, int64_t batch) {
  return (batch + kWarp - 1) / kWarp * kWarp * algorithm.slots;
}

}  // namespace bench::function
