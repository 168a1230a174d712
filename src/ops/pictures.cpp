#include "bench/ops/ops.h"
#include "examples.h"

namespace bench::ops {
namespace {

Tensor shifted_and_flipped(const Tensor& pictures, const Tensor& draws, int64_t padding) {
  const int64_t shifts = 2 * padding + 1;
  const auto choice = [&](int64_t unit, int64_t count) {
    return draws.div(unit, "floor").remainder(count).view({-1, 1, 1, 1});
  };
  const Tensor down = torch::arange(pictures.size(2), draws.options()).view({-1, 1});
  const Tensor across = torch::arange(pictures.size(3), draws.options());
  const Tensor rows = choice(1, shifts) + down;
  const Tensor columns =
      choice(shifts, shifts) + (choice(shifts * shifts, 2) * (pictures.size(3) - 1) - across).abs();
  const Tensor padded = torch::constant_pad_nd(pictures, {padding, padding, padding, padding});
  const Tensor band = padded.gather(2, rows.expand({-1, pictures.size(1), -1, padded.size(3)}));
  return band.gather(3, columns.expand(pictures.sizes()));
}

Tensor plain_gather(const Tensor& pixels, const Tensor& samples, const Tensor& draws,
                    const Augmentation& augmentation, const bool& channels_last) {
  // Rows are copied whole only in the order in which they lie.
  const bool permuted = pixels.is_contiguous(torch::MemoryFormat::ChannelsLast) && channels_last;
  Tensor pictures = permuted ? pixels.permute({0, 2, 3, 1}) : pixels;
  if (samples.defined()) pictures = pictures.index_select(0, samples);
  pictures = pictures.to(torch::kFloat).div_(255);
  pictures = augmentation(permuted ? pictures.permute({0, 3, 1, 2}) : pictures, draws);
  return pictures.contiguous(channels_last ? torch::MemoryFormat::ChannelsLast
                                           : torch::MemoryFormat::Contiguous);
}

Examples<Tensor, Tensor, Tensor, Augmentation, bool> batches_of_pictures() {
  const Tensor pixels = torch::randint(256, {9, 3, 7, 6}, torch::kByte);
  const Tensor samples = torch::randint(9, {20});
  const Colours colours{{0.4, 0.5, 0.6}, {0.2, 0.3, 0.4}};
  return {{pixels.contiguous(torch::MemoryFormat::ChannelsLast),
           samples,
           torch::randint(1L << 40, {20}),
           {4, colours},
           true},
          {pixels, {}, {}, {0, colours}, true},
          {pixels, samples, {}, {}, false}};
}

}  // namespace

Tensor Augmentation::operator()(const Tensor& pictures, const Tensor& draws) const {
  Tensor result = padding > 0 ? shifted_and_flipped(pictures, draws, padding) : pictures;
  // A channel at a time, so that the numbers need not be on the device.
  for (int64_t channel = 0; colours && channel < 3; ++channel)
    result.select(1, channel).sub_(colours->mean.at(channel)).div_(colours->deviation.at(channel));
  return result;
}

const decltype(gather_pictures) gather_pictures = {plain_gather, batches_of_pictures};
const decltype(flatten_pictures) flatten_pictures = {[](const Tensor& x) { return x.flatten(1); },
                                                     [] { return Examples<Tensor>{{drawn({3, 19, 5, 4})}}; }};
const decltype(max_pool_3x3) max_pool_3x3 = {
    [](const Tensor& x) { return torch::max_pool2d(x, /*kernel_size=*/3, /*stride=*/2, /*padding=*/1); },
    [] { return Examples<Tensor>{{drawn_product({3, 19, 5, 4})}, {drawn_product({2, 16, 6, 7})}}; }};

}  // namespace bench::ops
