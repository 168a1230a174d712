#pragma once

#include "images.cuh"

namespace bench::gpu {

/// Picks samples' bytes, shifts and flips them as their draws say, and scales them. A thread has one pack of
/// every so-manyth sample, so it works out once where its values lie.
template <class T>
__global__ void __launch_bounds__(256, 3) gather_pictures(const GatherPictures a) {
  const int at = static_cast<int>(thread_in_grid()) * kPack;
  const int count = pack_count(image_size(a.to) - at);
  if (count == 0) return;
  Place places[kPack];
  Elements scale;
  Elements shift;
  for_pack([&](int i) {
    places[i] = place_of(a.to, at + i);
    const int channel = places[i].channel;
    const auto own = [&](const float (&three)[3]) {
      return channel == 0 ? three[0] : channel == 1 ? three[1] : three[2];
    };
    scale[i] = own(a.scale), shift[i] = own(a.shift);
  });

  const unsigned shifts = 2 * a.padding + 1;
#pragma unroll 1
  for (Index image = blockIdx.y; image < a.to.count; image += gridDim.y) {
    const unsigned char* pixels =
        a.pixels + (a.samples != nullptr ? a.samples[image] : image) * a.from.image_stride;
    const unsigned draw = a.padding > 0 ? a.draws[image] % (2 * shifts * shifts) : 0;
    const bool flipped = draw >= shifts * shifts;
    const int down = static_cast<int>(draw % shifts) - a.padding;
    const int left = static_cast<int>(draw / shifts % shifts) - a.padding + (flipped ? a.to.columns - 1 : 0);
    store<T>(a.y, image * a.to.image_stride + at, count, elements_of([&](int i) {
               const int row = down + places[i].row;
               const int column = left + (flipped ? -1 : 1) * places[i].column;
               const int byte = is_inside(a.from, row, column)
                                    ? pixels[element_at(a.from, places[i].channel, row, column)]
                                    : 0;
               return static_cast<float>(byte) * scale[i] + shift[i];
             }));
  }
}

}  // namespace bench::gpu
