// A convolution of few channels, ReLU, and the maximum of each 2 x 2. Only a pool's winner has a gradient, so
// the backward pass does a quarter of the products. Weights and sums are rounded where autocast rounds them.
#pragma once

#include "images.cuh"

namespace bench::gpu {

constexpr int kNoWinner = 4;

/// A thread makes one pooled value.
template <class T>
__global__ void __launch_bounds__(256) conv_pool_forward(const ConvPool a) {
  const Index at = thread_in_grid();
  const Index image = at / image_size(a.output);
  if (image >= a.output.count) return;
  const Place place = place_of(a.output, at - image * image_size(a.output));
  const T* x = static_cast<const T*>(a.x) + image * a.input.image_stride;
  const float* filter = a.weight + place.channel * a.filters.image_stride;
  float sums[4] = {};
  for (int down = 0; down < a.filters.rows; ++down) {
    for (int across = 0; across < a.filters.columns; ++across) {
      const int row = 2 * place.row * a.stride + down - a.padding;
      const int column = 2 * place.column * a.stride + across - a.padding;
#pragma unroll 2
      for (int channel = 0; channel < a.input.channels; ++channel) {
        const float weight = rounded<T>(filter[element_at(a.filters, channel, down, across)]);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int own_row = row + i / 2 * a.stride;
          const int own_column = column + i % 2 * a.stride;
          if (is_inside(a.input, own_row, own_column))
            sums[i] += weight * widen(x[element_at(a.input, channel, own_row, own_column)]);
        }
      }
    }
  }
  float largest = 0;
  int winner = kNoWinner;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float value = rounded<T>(rounded<T>(sums[i]) + rounded<T>(a.bias[place.channel]));
    if (!(value <= largest) && largest >= 0) largest = value, winner = i;  // NaN wins, and stays
  }
  static_cast<T*>(a.y)[at] = narrow<T>(largest);
  a.winners[at] = winner;
}

/// A thread takes one input through every pool whose winner may have seen it.
template <class T>
__global__ void __launch_bounds__(256) conv_pool_input_gradient(const ConvPool a) {
  const Index at = thread_in_grid();
  const Index image = at / image_size(a.input);
  if (image >= a.input.count) return;
  const Place place = place_of(a.input, at - image * image_size(a.input));
  const T* dy = static_cast<const T*>(a.dy) + image * a.output.image_stride;
  const unsigned char* winners = a.winners + image * a.output.image_stride;
  const int top = place.row + a.padding;
  const int left = place.column + a.padding;
  const int pitch = 2 * a.stride;
  const auto first_pool = [&](int position, int size) {
    return position < size ? 0 : (position - size + a.stride) / pitch;
  };
  float sum = 0;
  for (int row = first_pool(top, a.filters.rows); row < a.output.rows && row * pitch <= top; ++row) {
    for (int column = first_pool(left, a.filters.columns);
         column < a.output.columns && column * pitch <= left; ++column) {
#pragma unroll 4
      for (int filter = 0; filter < a.output.channels; ++filter) {
        const int pooled = element_at(a.output, filter, row, column);
        const int winner = winners[pooled];
        const int down = top - (2 * row + winner / 2) * a.stride;
        const int across = left - (2 * column + winner % 2) * a.stride;
        if (winner == kNoWinner || !is_inside(a.filters, down, across)) continue;
        const float weight =
            a.weight[filter * a.filters.image_stride + element_at(a.filters, place.channel, down, across)];
        sum += widen(dy[pooled]) * rounded<T>(weight);
      }
    }
  }
  static_cast<T*>(a.dx)[at] = narrow<T>(sum);
}

/// A thread takes one weight, or after those one bias, over every so-manyth row of pools.
template <class T>
__global__ void __launch_bounds__(256) conv_pool_weight_gradient(const ConvPool a) {
  const int size = image_size(a.filters);
  const int weights = a.output.channels * size;
  const int own = static_cast<int>(thread_in_grid());
  if (own >= weights + a.output.channels) return;
  const bool is_bias = own >= weights;
  const int filter = is_bias ? own - weights : own / size;
  const Place place = place_of(a.filters, own % size);
  float sum = 0;
  for (Index line = blockIdx.y; line < a.output.count * a.output.rows; line += gridDim.y) {
    const Index image = line / a.output.rows;
    const int row = static_cast<int>(line - image * a.output.rows);
    const T* x = static_cast<const T*>(a.x) + image * a.input.image_stride;
#pragma unroll 4
    for (int column = 0; column < a.output.columns; ++column) {
      const Index pooled = image * a.output.image_stride + element_at(a.output, filter, row, column);
      const int winner = a.winners[pooled];
      const float dy = widen(static_cast<const T*>(a.dy)[pooled]);
      const int own_row = (2 * row + winner / 2) * a.stride + place.row - a.padding;
      const int own_column = (2 * column + winner % 2) * a.stride + place.column - a.padding;
      if (winner == kNoWinner || !(is_bias || is_inside(a.input, own_row, own_column))) continue;
      sum += is_bias ? dy : dy * widen(x[element_at(a.input, place.channel, own_row, own_column)]);
    }
  }
  a.partials[static_cast<Index>(blockIdx.y) * (weights + a.output.channels) + own] = sum;
}

}  // namespace bench::gpu
