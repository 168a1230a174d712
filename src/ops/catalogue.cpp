#include "bench/core/catalogue.h"

#include "bench/ops/op.h"

namespace bench::ops {

const std::vector<Implementation>& implementations() {
  static const std::vector<Implementation> all = {
      BENCH_ENTRY(Implementation, cpu_winograd),       BENCH_ENTRY(Implementation, cpu_unfolded_conv),
      BENCH_ENTRY(Implementation, cpu_conv_relu_pool), BENCH_ENTRY(Implementation, cpu_linear),
      BENCH_ENTRY(Implementation, cpu_linear_relu),    BENCH_ENTRY(Implementation, cpu_norm_add_relu),
      BENCH_ENTRY(Implementation, cpu_whole_mlp),      BENCH_ENTRY(Implementation, cpu_mlp_regression),
      BENCH_ENTRY(Implementation, cpu_hash_grid),      BENCH_ENTRY(Implementation, cpu_lstm),
      BENCH_ENTRY(Implementation, cpu_cross_entropy),
  };
  return all;
}

}  // namespace bench::ops
