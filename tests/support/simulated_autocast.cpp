// The simulated accelerator casts what CUDA casts: these are LibTorch's own lists for it.
#include <ATen/Operators.h>
#include <ATen/autocast_mode.h>
#include <torch/library.h>

// The lists name their types as they are seen from here.
namespace at::autocast {

#define BENCH_LOWER_PRECISION(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, lower_precision_fp)
#define BENCH_FP32(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32)
#define BENCH_FP32_RESULT(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32_set_opt_dtype)
#define BENCH_WIDEST(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, promote)

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFallthrough());
}

// clang-format off
TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m) {
  AT_FORALL_LOWER_PRECISION_FP(BENCH_LOWER_PRECISION)
  AT_FORALL_FP32(BENCH_FP32)
  AT_FORALL_FP32_SET_OPT_DTYPE(BENCH_FP32_RESULT)
  AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(KERNEL_DIFFERENT_REDISPATCH_SIGNATURE_PRIVATEUSEONE)
  AT_FORALL_PROMOTE(BENCH_WIDEST)
}
// clang-format on

}  // namespace at::autocast
