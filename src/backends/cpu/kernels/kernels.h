// Float32 CPU kernels on raw pointers. Images are dense and channels-last (NHWC), and so are filters (OHWI).
// The SIMD target is chosen at run time. For one target, bf16 unit and thread count, every result repeats
// exactly.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "bench/ops/activation.h"

namespace bench::kernels {

/// "avx2", "avx512" or "neon". Empty where the kernels would only emulate vectors, and be slow.
std::string simd_target();

/// What a matrix product's factors are rounded to. Its sums, and every array, are float32 either way.
enum class ProductType { fp32, bf16 };

enum class Bf16Unit {
  none,     // the factors are rounded, and multiplied as float32
  vectors,  // AVX-512 BF16
  tiles,    // that, and AMX, which only LibTorch's oneDNN uses
};
Bf16Unit bf16_unit();
/// For tests: from now on the processor seems to have that unit, or without one its own again.
void pretend_bf16_unit(std::optional<Bf16Unit> unit);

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
  ProductType precision = ProductType::fp32;  // only the unfolded convolution follows it
  int64_t groups = 1;

  int64_t out_height() const { return (height + 2 * padding - size) / stride + 1; }
  int64_t out_width() const { return (width + 2 * padding - size) / stride + 1; }
};

/// Winograd needs channel counts that are multiples of this.
inline constexpr int64_t kChannelMultiple = 16;

/// Where to put each channel's mean and biased variance. A convolution sums them while its outputs are in the
/// cache, unless these are null.
struct Moments {
  float* mean = nullptr;
  float* variance = nullptr;
};

// ---- Batches of pictures

/// `count` pictures of that many `values`, scaled to 0..1.
void gather_and_scale(const Pool& pool, int64_t count, int64_t values, const uint8_t* pixels,
                      const int64_t* samples, float* batch);
/// Of `count` matrices, which takes pictures to or from channels-last.
void transpose_each(const Pool& pool, int64_t count, int64_t rows, int64_t columns, const float* from,
                    float* to);

// ---- 3x3 convolution at stride 1 or 2 and padding 1, as Winograd's F(4x4, 3x3). `dx` may be null.

/// The channels that it makes at a time.
inline constexpr int64_t kWinogradBlock = 64;

void winograd_forward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight, float* y,
                      const Moments& moments = {});
void winograd_backward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                       const float* dy, float* dx, float* dweight);

// ---- Any convolution, as matrix products with its unfolded patches. A 1x1 convolution at stride 1 is its
// own patches. `dx` may be null.

void unfolded_forward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight, float* y,
                      const Moments& moments = {}, const float* bias = nullptr);
void unfolded_backward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                       const float* dy, float* dx, float* dweight);

// ---- A depthwise convolution, or one whose groups keep their width and divide a vector. `dx` may be null.

bool grouped_fits(const ConvShape& shape);
void grouped_forward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight, float* y,
                     const Moments& moments = {}, const float* bias = nullptr);
void grouped_backward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                      const float* dy, float* dx, float* dweight);

// ---- 5x5 convolution at stride 1, bias, ReLU and 2x2 max-pooling, for a few channels. `dx` may be null.

bool conv_pool_fits(const ConvShape& shape);
/// `winners` has y's shape, and is for the backward pass: where each maximum came from, and what ReLU did.
void conv_pool_forward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                       const float* bias, float* y, uint8_t* winners);
void conv_pool_backward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                        const uint8_t* winners, const float* dy, float* dx, float* dweight, float* dbias);

// ---- y = f(x W' + bias), where W is out x in. `bias` may be null, and so may each gradient.

enum class Nonlinearity { none, relu, gelu, tanh_gelu };

struct LinearShape {
  int64_t batch, in, out;
  Nonlinearity after = Nonlinearity::none;
  ProductType precision = ProductType::fp32;
};

enum class ValueType { fp32, bf16, fp16 };

/// A layer's matrix as it is stored. One in 16 bits is widened a block at a time, as it is multiplied.
struct Weight {
  Weight(const float* floats) : values(floats) {}  // NOLINT(google-explicit-constructor)
  Weight(const void* stored, ValueType its_type) : values(stored), type(its_type) {}

  const void* values;
  ValueType type = ValueType::fp32;
};

/// LoRA adds scale x A' B' to a layer's product. A is rank x in, and B out x rank. With rank 0 there is none.
struct LowRank {
  int64_t rank = 0;
  float scale = 0;
  const float* a = nullptr;
  const float* b = nullptr;
  float* reduced = nullptr;  // scale x A', which the forward pass leaves for the backward pass
  float* da = nullptr;
  float* db = nullptr;
};

/// A GELU also leaves its derivatives in `slopes`, unless that is null. Without y, only LoRA's `reduced` is
/// made.
void linear_forward(const Pool& pool, const LinearShape& shape, const float* x, Weight weight,
                    const float* bias, float* y, float* slopes = nullptr, const LowRank& lora = {});
/// `kept` is y after a ReLU, and the slopes after a GELU.
void linear_backward(const Pool& pool, const LinearShape& shape, const float* x, Weight weight,
                     const float* kept, const float* dy, float* dx, float* dweight, float* dbias,
                     const LowRank& lora = {});

// ---- Dropout

/// Whether a value is dropped follows from the key, its row and its column alone. So no mask is kept, and
/// none depends on the threads or the SIMD target.
struct Dropout {
  double rate = 0;  // below 1
  uint64_t key = 0;
};

/// Of `count` values, in rows of `width`.
void dropout(const Pool& pool, const Dropout& dropout, int64_t count, int64_t width, const float* x,
             float* y);

// ---- BatchNorm over the rows of a rows x channels matrix, then a shortcut and ReLU if asked for

struct Norm {
  int64_t rows, channels;
  bool relu;
  const float* weight;
  const float* bias;
  const float* mean;
  const float* variance;
  double epsilon;
  ops::Rectifier rectifier = ops::Rectifier::relu;  // the others take no shortcut
};

void channel_moments(const Pool& pool, int64_t rows, int64_t channels, const float* x,
                     const Moments& moments);
/// `shortcut` may be null, and y may be x.
void norm_forward(const Pool& pool, const Norm& norm, const float* x, const float* shortcut, float* y);
/// For a `norm` with x's own moments. `y` and `dshortcut` are both null unless there was a shortcut and a
/// ReLU. `dx` may be x.
void norm_backward(const Pool& pool, const Norm& norm, const float* x, const float* y, const float* dy,
                   float* dx, float* dshortcut, float* dweight, float* dbias);

}  // namespace bench::kernels
