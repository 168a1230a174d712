#include "augment.h"

namespace bench {
namespace {

/// Bilinear with antialiasing, as in Pillow.
torch::Tensor resized(const torch::Tensor& picture, int64_t rows, int64_t columns) {
  return at::_upsample_bilinear2d_aa(picture.contiguous(torch::MemoryFormat::ChannelsLast), {rows, columns},
                                     /*align_corners=*/false);
}

torch::Tensor middle(const torch::Tensor& picture, int64_t rows, int64_t columns) {
  const auto start = [](int64_t spare) { return std::llrint(static_cast<double>(spare) / 2); };
  return picture.narrow(2, start(picture.size(2) - rows), rows)
      .narrow(3, start(picture.size(3) - columns), columns);
}

/// From 8% to all of the area, and from 3:4 to 4:3. After ten misses it is the middle.
torch::Tensor random_part(const torch::Tensor& picture, Random& random) {
  const auto uniform = [&](double low, double high) {
    return low + (high - low) * static_cast<double>(random.below(1 << 30)) / (1 << 30);
  };
  const int64_t all_rows = picture.size(2);
  const int64_t all_columns = picture.size(3);
  for (int tries = 0; tries < 10; ++tries) {
    const double area = static_cast<double>(all_rows * all_columns) * uniform(0.08, 1);
    const double aspect = std::pow(4.0 / 3, uniform(-1, 1));
    const int64_t rows = std::llrint(std::sqrt(area / aspect));
    const int64_t columns = std::llrint(std::sqrt(area * aspect));
    if (rows < 1 || rows > all_rows || columns < 1 || columns > all_columns) continue;
    const int64_t top = random.below(all_rows - rows + 1);
    return picture.narrow(2, top, rows).narrow(3, random.below(all_columns - columns + 1), columns);
  }
  return middle(picture, std::min(all_rows, (4 * all_columns + 1) / 3),
                std::min(all_columns, (4 * all_rows + 1) / 3));
}

}  // namespace

torch::Tensor finished_inputs(const torch::Tensor& inputs, const torch::Tensor& samples,
                              const torch::Tensor& draws, const Transform& transform,
                              const FeedOptions& options) {
  const bool pictures = inputs.dim() == 4;
  const auto* known = transform.target<ops::Augmentation>();
  torch::Tensor batch;
  if (pictures && inputs.scalar_type() == torch::kByte) {
    batch = options.compute(ops::gather_pictures, inputs, samples, draws,
                            known != nullptr ? *known : ops::Augmentation(), options.channels_last);
    if (known != nullptr) return batch;
  } else {
    batch = samples.defined() ? inputs.index_select(0, samples) : inputs;
    if (batch.scalar_type() == torch::kByte) batch = batch.to(torch::kFloat).div_(255);
  }
  if (transform) batch = transform(batch, draws);
  return pictures && options.channels_last ? batch.contiguous(torch::MemoryFormat::ChannelsLast) : batch;
}

torch::Tensor random_crop(const torch::Tensor& picture, int64_t side, Random random) {
  const torch::Tensor crop = resized(random_part(picture, random), side, side);
  return random.below(2) == 0 ? crop : crop.flip(3);
}

torch::Tensor centre_crop(const torch::Tensor& picture, int64_t side) {
  constexpr int64_t kMostAspect = 16;  // or a thin strip would be enlarged without end, only to be cut off
  const int64_t shorter = std::min(picture.size(2), picture.size(3));
  const int64_t rows = std::min(picture.size(2), kMostAspect * shorter);
  const int64_t columns = std::min(picture.size(3), kMostAspect * shorter);
  const int64_t least = side * 256 / 224;
  return middle(resized(middle(picture, rows, columns), least * rows / shorter, least * columns / shorter),
                side, side);
}

}  // namespace bench
