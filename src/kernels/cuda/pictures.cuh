#pragma once

#include "images.cuh"

namespace bench::gpu {

/// Picks a sample's bytes, shifts and flips them as its draw says, and scales them. The grid's x is the
/// sample.
template <class T>
__global__ void __launch_bounds__(256) gather_pictures(const GatherPictures a) {
  const Index sample = a.samples != nullptr ? a.samples[blockIdx.x] : blockIdx.x;
  const unsigned char* pixels = a.pixels + sample * a.from.image_stride;
  const int shifts = 2 * a.padding + 1;
  const int draw = a.padding > 0 ? static_cast<int>(a.draws[blockIdx.x] % (2 * shifts * shifts)) : 0;
  const int down = draw % shifts - a.padding;
  const int across = draw / shifts % shifts - a.padding;
  const bool flipped = draw >= shifts * shifts;
  const bool channels_last = a.to.channel_stride == 1;

  const int size = image_size(a.to);
  for (int at = (blockIdx.y * blockDim.x + threadIdx.x) * kPack; at < size;
       at += gridDim.y * blockDim.x * kPack) {
    const int count = pack_count(size - at);
    Place place = place_of(a.to, at);
    const auto wraps = [](int& index, int end) { return (index = index + 1 == end ? 0 : index + 1) == 0; };
    const Values y = values_of([&](int i) {
      const int channel = place.channel;
      const int row = place.row + down;
      const int column = (flipped ? a.to.columns - 1 - place.column : place.column) + across;
      const bool inside = i < count && is_inside(a.from, row, column);
      const float value = inside ? pixels[element_at(a.from, channel, row, column)] * (1.0F / 255) : 0;
      const bool next_pixel = !channels_last || wraps(place.channel, a.to.channels);
      if (next_pixel && wraps(place.column, a.to.columns) && wraps(place.row, a.to.rows) && !channels_last)
        ++place.channel;
      const auto own = [&](const float (&three)[3]) {
        return channel == 0 ? three[0] : channel == 1 ? three[1] : three[2];
      };
      return a.normalises ? __fdividef(value - own(a.mean), own(a.deviation)) : value;
    });
    store<T>(a.y, blockIdx.x * a.to.image_stride + at, count, y);
  }
}

}  // namespace bench::gpu
