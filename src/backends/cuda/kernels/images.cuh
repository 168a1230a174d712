#pragma once

#include "packs.cuh"

namespace bench::gpu {

struct Place {
  int channel, row, column;
};

/// Of an element of one dense image, in either layout.
__device__ inline Place place_of(const Images& images, unsigned element) {
  const auto along = [&](unsigned stride, unsigned size) {
    return static_cast<int>(element / stride % size);
  };
  return {along(images.channel_stride, images.channels), along(images.row_stride, images.rows),
          along(images.column_stride, images.columns)};
}

__device__ inline int element_at(const Images& images, int channel, int row, int column) {
  return channel * images.channel_stride + row * images.row_stride + column * images.column_stride;
}

__device__ inline bool is_inside(const Images& images, int row, int column) {
  const auto within = [](unsigned index, unsigned size) { return index < size; };  // a negative one is huge
  return within(row, images.rows) && within(column, images.columns);
}

__device__ inline int image_size(const Images& images) {
  return images.channels * images.rows * images.columns;
}

}  // namespace bench::gpu
