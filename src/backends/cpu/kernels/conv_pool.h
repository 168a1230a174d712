#pragma once

#include "support.h"

namespace bench::kernels {

/// The sizes of one sample, with its zero border, and of its pooling windows.
struct PooledShape : ConvShape {
  explicit PooledShape(const ConvShape& conv)
      : ConvShape(conv),
        padded_width(width + 2 * padding),
        pixels((height + 2 * padding) * padded_width),
        down(out_height() / 2),
        across(out_width() / 2),
        inputs(height * width * in),
        outputs(down * across * out) {}

  int64_t first_pixel(int64_t y) const { return (y + padding) * padded_width + padding; }
  /// Leaves the border as it is.
  void pad(const float* sample, float* padded) const {
    for (int64_t y = 0; y < height; ++y)
      std::copy_n(sample + y * width * in, width * in, padded + first_pixel(y) * in);
  }

  int64_t padded_width, pixels;
  int64_t down, across;  // windows
  int64_t inputs, outputs;
};

/// The forward pass of the share's first samples, as many as fill vectors well. Gives their count.
int64_t conv_pool_across_samples(const PooledShape& shape, const Share& share, const float* x,
                                 const float* weight, const float* bias, float* y, uint8_t* winners);

/// The arrays of a backward pass.
struct PooledGradients {
  const float* x;
  const float* weight;
  const uint8_t* winners;
  const float* dy;
  float* dx;
};

// These take the share's first samples, if the processor and their count suit, and give the first that is
// left.

/// Adds the weights' gradient to `sums`, followed by the biases'.
int64_t permuted_weight_gradient(const PooledShape& shape, const Share& share, const PooledGradients& pass,
                                 float* sums);
int64_t permuted_input_gradient(const PooledShape& shape, const Share& share, const PooledGradients& pass);

}  // namespace bench::kernels
