#include "bench/base/catalogue.h"

#include "bench/ops/op.h"

namespace bench::ops {

const std::vector<Implementation>& implementations() {
  static const std::vector<Implementation> all = {
      BENCH_ENTRY(Implementation, cpu_winograd),
      BENCH_ENTRY(Implementation, cpu_unfolded_conv),
      BENCH_ENTRY(Implementation, cpu_conv_relu_pool),
      BENCH_ENTRY(Implementation, cpu_linear),
      BENCH_ENTRY(Implementation, cpu_linear_relu),
      BENCH_ENTRY(Implementation, cpu_norm_add_relu),
      BENCH_ENTRY(Implementation, cpu_whole_mlp),
      BENCH_ENTRY(Implementation, cpu_mlp_regression),
      BENCH_ENTRY(Implementation, cpu_small_mlp),
      BENCH_ENTRY(Implementation, cpu_small_regression),
      BENCH_ENTRY(Implementation, cpu_hash_grid),
      BENCH_ENTRY(Implementation, cpu_lstm),
      BENCH_ENTRY(Implementation, cpu_cross_entropy),
      BENCH_ENTRY(Implementation, cpu_winograd_norm),
      BENCH_ENTRY(Implementation, cpu_unfolded_conv_norm),
      BENCH_ENTRY(Implementation, cpu_lora_linear),
      BENCH_ENTRY(Implementation, cpu_linear_gelu),
      BENCH_ENTRY(Implementation, cpu_linear_swiglu),
      BENCH_ENTRY(Implementation, cpu_linear_cross_entropy),
      BENCH_ENTRY(Implementation, cpu_attention),
      BENCH_ENTRY(Implementation, cpu_rope),
      BENCH_ENTRY(Implementation, cpu_add_norm),
      BENCH_ENTRY(Implementation, cpu_layer_norm),
      BENCH_ENTRY(Implementation, cpu_update),
      BENCH_ENTRY(Implementation, cpu_gather_pictures),
      BENCH_ENTRY(Implementation, cpu_flatten),
      BENCH_ENTRY(Implementation, gpu_linear),
      BENCH_ENTRY(Implementation, gpu_linear_relu),
      BENCH_ENTRY(Implementation, gpu_output_layer),
      BENCH_ENTRY(Implementation, gpu_lora_linear),
      BENCH_ENTRY(Implementation, gpu_fp8_linear),
      BENCH_ENTRY(Implementation, gpu_linear_swiglu),
      BENCH_ENTRY(Implementation, gpu_linear_heads),
      BENCH_ENTRY(Implementation, gpu_embedding),
      BENCH_ENTRY(Implementation, gpu_lstm_layer),
      BENCH_ENTRY(Implementation, gpu_linear_gelu),
      BENCH_ENTRY(Implementation, gpu_conv2d),
      BENCH_ENTRY(Implementation, gpu_linear_cross_entropy),
      BENCH_ENTRY(Implementation, gpu_cross_entropy),
      BENCH_ENTRY(Implementation, gpu_add_norm),
      BENCH_ENTRY(Implementation, gpu_add_norm_for_fp8),
      BENCH_ENTRY(Implementation, gpu_swiglu),
      BENCH_ENTRY(Implementation, gpu_rope),
      BENCH_ENTRY(Implementation, gpu_norm_add_relu),
      BENCH_ENTRY(Implementation, gpu_residual_norm),
      BENCH_ENTRY(Implementation, gpu_norm_relu_pool),
      BENCH_ENTRY(Implementation, gpu_conv_relu_pool),
      BENCH_ENTRY(Implementation, gpu_max_pool),
      BENCH_ENTRY(Implementation, gpu_gather_pictures),
      BENCH_ENTRY(Implementation, gpu_whole_mlp),
      BENCH_ENTRY(Implementation, gpu_mlp_regression),
      BENCH_ENTRY(Implementation, gpu_hash_grid),
      BENCH_ENTRY(Implementation, gpu_update),
  };
  return all;
}

}  // namespace bench::ops
