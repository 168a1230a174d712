// The GPU's kernels as source, which NVRTC compiles on the user's machine.
#pragma once

#include <string>
#include <vector>

#define BENCH_IN_EACH_TYPE(X, name, ...)    \
  X(name<float __VA_OPT__(, ) __VA_ARGS__>) \
  X(name<Bf16 __VA_OPT__(, ) __VA_ARGS__>) X(name<Half __VA_OPT__(, ) __VA_ARGS__>)

// Every kernel that is ever launched. The tests compile each for the host, and for each architecture.
// clang-format off
#define BENCH_GPU_KERNELS(X)                          \
  X(sum_partials<float>)                              \
  BENCH_IN_EACH_TYPE(X, sum_columns)                  \
  BENCH_IN_EACH_TYPE(X, bias_gelu_forward)            \
  BENCH_IN_EACH_TYPE(X, bias_gelu_backward)           \
  BENCH_IN_EACH_TYPE(X, swiglu_forward)               \
  BENCH_IN_EACH_TYPE(X, swiglu_backward)              \
  BENCH_IN_EACH_TYPE(X, rope)                         \
  BENCH_IN_EACH_TYPE(X, turn_heads, 2)                \
  BENCH_IN_EACH_TYPE(X, turn_heads, 3)                \
  BENCH_IN_EACH_TYPE(X, join_heads, 1)                \
  BENCH_IN_EACH_TYPE(X, join_heads, 2)                \
  BENCH_IN_EACH_TYPE(X, join_heads, 3)                \
  BENCH_IN_EACH_TYPE(X, add_norm_forward)             \
  BENCH_IN_EACH_TYPE(X, add_norm_backward, 1)         \
  BENCH_IN_EACH_TYPE(X, add_norm_backward, 3)         \
  BENCH_IN_EACH_TYPE(X, cross_entropy)                \
  BENCH_IN_EACH_TYPE(X, add_rows)                     \
  BENCH_IN_EACH_TYPE(X, find_amax)                    \
  BENCH_IN_EACH_TYPE(X, cast_fp8, 3)                  \
  X(cast_fp8<Bf16, 2>)                                \
  X(lstm_cell_forward<Bf16>)                          \
  X(lstm_cell_backward<Bf16>)                         \
  BENCH_IN_EACH_TYPE(X, batch_norm_moments)           \
  BENCH_IN_EACH_TYPE(X, batch_norm_forward, 1)        \
  BENCH_IN_EACH_TYPE(X, batch_norm_forward, 2)        \
  BENCH_IN_EACH_TYPE(X, batch_norm_gradient_sums, 1)  \
  BENCH_IN_EACH_TYPE(X, batch_norm_gradient_sums, 2)  \
  BENCH_IN_EACH_TYPE(X, batch_norm_backward, 1)       \
  BENCH_IN_EACH_TYPE(X, batch_norm_backward, 2)       \
  X(gather_pictures<float>)                           \
  BENCH_IN_EACH_TYPE(X, conv_pool_forward)            \
  BENCH_IN_EACH_TYPE(X, conv_pool_input_gradient)     \
  BENCH_IN_EACH_TYPE(X, conv_pool_weight_gradient)    \
  BENCH_IN_EACH_TYPE(X, max_pool_forward)             \
  BENCH_IN_EACH_TYPE(X, max_pool_backward)            \
  BENCH_IN_EACH_TYPE(X, norm_pool_forward)            \
  BENCH_IN_EACH_TYPE(X, norm_pool_gradient_sums)      \
  BENCH_IN_EACH_TYPE(X, norm_pool_backward)           \
  X(hash_grid_forward<float>)                         \
  X(hash_grid_backward<float>)                        \
  BENCH_IN_EACH_TYPE(X, mlp, 16)                      \
  BENCH_IN_EACH_TYPE(X, mlp, 32)                      \
  BENCH_IN_EACH_TYPE(X, mlp, 64)                      \
  BENCH_IN_EACH_TYPE(X, mlp, 128)                     \
  X(mlp_totals<float>)                                \
  BENCH_IN_EACH_TYPE(X, gradient_squares)             \
  X(update_narrow_weights<Bf16>)                      \
  X(plan_update<float>)                               \
  BENCH_IN_EACH_TYPE(X, update_weights)
// clang-format on

namespace bench::gpu {

struct SourceFile {
  const char* name;  // as #include has it
  const char* text;
};

const std::vector<SourceFile>& source_files();

/// A kernel's name is its C++ without spaces, such as "mlp<Bf16,64>".
inline std::string kernel_name(std::string expression) {
  std::erase(expression, ' ');
  return expression;
}

inline std::vector<std::string> kernel_names() {
#define BENCH_NAME(...) kernel_name(#__VA_ARGS__),
  return {BENCH_GPU_KERNELS(BENCH_NAME)};
#undef BENCH_NAME
}

}  // namespace bench::gpu
