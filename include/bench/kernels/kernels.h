// Float32 CPU kernels on raw pointers. Images are dense and channels-last (NHWC), and so are filters (OHWI).
// The SIMD target is chosen at run time. For one target and thread count, every result repeats exactly.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace bench::kernels {

/// "avx2", "avx512" or "neon". Empty where the kernels would only emulate vectors, and be slow.
std::string simd_target();

/// Threads to run on. `run(parts, task)` calls task(0) to task(parts - 1), perhaps at once, and waits for
/// them.
struct Pool {
  int64_t threads = 1;
  std::function<void(int64_t parts, const std::function<void(int64_t)>& task)> run;
};

struct ConvShape {
  int64_t batch, height, width;
  int64_t in, out;  // channels
  int64_t size = 3, stride = 1, padding = 1;

  int64_t out_height() const { return (height + 2 * padding - size) / stride + 1; }
  int64_t out_width() const { return (width + 2 * padding - size) / stride + 1; }
};

/// Winograd and BatchNorm need channel counts that are multiples of this.
inline constexpr int64_t kChannelMultiple = 16;

// ---- 3x3 convolution at stride 1 and padding 1, as Winograd's F(4x4, 3x3)

int64_t winograd_filter_floats(const ConvShape& shape);
/// Also fills `filters` with the transformed weights, which the backward pass needs.
void winograd_forward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                      float* filters, float* y);
void winograd_backward(const Pool& pool, const ConvShape& shape, const float* x, const float* filters,
                       const float* dy, float* dx, float* dweight);

// ---- Any convolution, as matrix products with its unfolded patches. `dx` may be null.

void unfolded_forward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                      float* y);
void unfolded_backward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                       const float* dy, float* dx, float* dweight);

// ---- 5x5 convolution at stride 1, bias, ReLU and 2x2 max-pooling, for a few channels. `dx` may be null.

bool conv_pool_fits(const ConvShape& shape);
/// `winners` has y's shape, and says which position each maximum came from.
void conv_pool_forward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                       const float* bias, float* y, uint16_t* winners);
void conv_pool_backward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                        const float* y, const uint16_t* winners, const float* dy, float* dx, float* dweight,
                        float* dbias);

// ---- y = x W' + bias, and ReLU if asked for. W is out x in. `dx` may be null, and so may `y` without ReLU.

struct LinearShape {
  int64_t batch, in, out;
  bool relu;
};

void linear_forward(const Pool& pool, const LinearShape& shape, const float* x, const float* weight,
                    const float* bias, float* y);
void linear_backward(const Pool& pool, const LinearShape& shape, const float* x, const float* weight,
                     const float* y, const float* dy, float* dx, float* dweight, float* dbias);

// ---- BatchNorm over the rows of a rows x channels matrix, then a shortcut and ReLU if asked for

struct Norm {
  int64_t rows, channels;
  bool relu;
  const float* weight;
  const float* bias;
  const float* mean;
  const float* variance;
  double epsilon;
};

/// Each channel's mean and biased variance.
void channel_moments(const Pool& pool, int64_t rows, int64_t channels, const float* x, float* mean,
                     float* variance);
/// `shortcut` may be null.
void norm_forward(const Pool& pool, const Norm& norm, const float* x, const float* shortcut, float* y);
/// For a `norm` with x's own moments. `y` and `dshortcut` are both null if there was no shortcut.
void norm_backward(const Pool& pool, const Norm& norm, const float* x, const float* y, const float* dy,
                   float* dx, float* dshortcut, float* dweight, float* dbias);

}  // namespace bench::kernels
