#include "glue.h"

namespace bench::ops {
namespace {

torch::MemoryFormat layout_for(bool channels_last) {
  return channels_last ? torch::MemoryFormat::ChannelsLast : torch::MemoryFormat::Contiguous;
}

/// A thread writes the samples that its kernels then read.
Tensor gather_and_scale(const Tensor& pixels, const Tensor& samples, const Tensor& /*draws*/,
                        const Augmentation& /*augmentation*/, const bool& channels_last) {
  Tensor batch = at::empty({samples.numel(), pixels.size(1), pixels.size(2), pixels.size(3)}, torch::kFloat,
                           layout_for(channels_last));
  BENCH_TRACED("gather_pictures");
  const int64_t values = pixels.numel() / pixels.size(0);
  const int64_t* rows = samples.const_data_ptr<int64_t>();
  at::parallel_for(0, samples.numel(), parts_of(at::internal::GRAIN_SIZE, values),
                   [&](int64_t begin, int64_t end) {
                     for (int64_t sample = begin; sample < end; ++sample) {
                       TORCH_CHECK_INDEX(rows[sample] >= 0 && rows[sample] < pixels.size(0),
                                         "there is no picture ", rows[sample]);
                       const uint8_t* from = pixels.const_data_ptr<uint8_t>() + rows[sample] * values;
                       float* to = floats(batch) + sample * values;
#pragma omp simd
                       for (int64_t i = 0; i < values; ++i) to[i] = static_cast<float>(from[i]) / 255.0F;
                     }
                   });
  return batch;
}

bool is_only_scaled(const Tensor& pixels, const Tensor& samples, const Tensor& /*draws*/,
                    const Augmentation& augmentation, const bool& channels_last) {
  return augmentation.padding == 0 && !augmentation.colours && samples.defined() && samples.is_contiguous() &&
         pixels.numel() > 0 && pixels.is_contiguous(layout_for(channels_last));
}

}  // namespace

Implementation cpu_gather_pictures() {
  return without_gradients(on_cpu(gather_pictures, {"gather-pictures"}, gather_and_scale, is_only_scaled));
}

}  // namespace bench::ops
