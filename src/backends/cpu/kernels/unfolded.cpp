// Each output pixel's patch of the input is copied into a row, which makes the convolution a matrix product.
#include <cstring>

#include "linear.h"
#include "moments.h"

namespace bench::kernels {
namespace {

/// Enough that packing the weights is a small part of a product, and few enough to stay in the cache.
constexpr int64_t kRowsPerThread = 256;

/// The patches of a chunk of the output's lines, which are counted through the batch.
class Patches {
 public:
  Patches(const Pool& pool, const ConvShape& shape)
      : pool_(pool),
        shape_(shape),
        lines_(shape.batch * shape.out_height()),
        chunks_(ceil_div(lines_, ceil_div(kRowsPerThread * pool.threads, shape.out_width()))),
        length_(shape.size * shape.size * shape.in),
        stride_(length_ < kLineFloats ? length_ : odd_lines(length_)),
        values_(ceil_div(lines_, chunks_) * shape.out_width() * stride_) {}

  /// Calls visit(first row, rows) for each chunk.
  template <class Visit>
  void for_each_chunk(const Visit& visit) {
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      begin_ = lines_ * chunk / chunks_;
      end_ = lines_ * (chunk + 1) / chunks_;
      visit(begin_ * shape_.out_width(), (end_ - begin_) * shape_.out_width());
    }
  }

  float* values() const { return values_.get(); }
  Matrix matrix() const { return {values(), stride_}; }

  void unfold(const float* x) const {
    const int64_t run = shape_.size * shape_.in;
    // A stem's runs are too short to call memmove for. They go in fours, where there is room to overshoot.
    const bool in_fours = run <= 2 * kLineFloats && length_ + 3 <= stride_;
    const int64_t last = shape_.batch * shape_.height * shape_.width * shape_.in - run - 3;
    for_each(pool_, end_ - begin_, [&](int64_t line) {
      for_each_run(begin_ + line, [=](float* row, int64_t begin, int64_t end, int64_t pixel) {
        if (in_fours && end - begin == run && pixel <= last) {
          for (int64_t at = 0; at < run; at += 4) {
            std::memcpy(row + at, x + pixel + at, 4 * sizeof(float));
            asm("");  // or the compiler makes a memmove of it again
          }
          return;
        }
        if (end - begin < run) std::fill_n(row, run, 0.0F);
        std::copy_n(x + pixel, end - begin, row + begin);
      });
    });
  }

  /// The transpose of unfold. It goes by images, so that no two threads add to one pixel.
  void fold(float* dx) const {
    const int64_t height = shape_.out_height();
    const int64_t line_floats = shape_.width * shape_.in;
    // The input's lines above this one have been reached by the output's above that one.
    const auto reached = [&](int64_t y) {
      if (y == 0 || y == height) return y == 0 ? 0 : shape_.height;
      return std::clamp<int64_t>((y - 1) * shape_.stride + shape_.size - shape_.padding, 0, shape_.height);
    };
    for_each(pool_, ceil_div(end_, height) - begin_ / height, [&](int64_t index) {
      const int64_t image = begin_ / height + index;
      float* pixels = dx + image * shape_.height * line_floats;
      for (int64_t line = std::max(begin_, image * height); line < std::min(end_, (image + 1) * height);
           ++line) {
        std::fill(pixels + reached(line % height) * line_floats,
                  pixels + reached(line % height + 1) * line_floats, 0.0F);
        for_each_run(line, [&](const float* row, int64_t begin, int64_t end, int64_t pixel) {
          add_row(end - begin, row + begin, dx + pixel);
        });
      }
    });
  }

 private:
  /// Visits each row of each patch: its floats from `begin` to `end` are in the image, starting at `pixel`.
  template <class Visit>
  void for_each_run(int64_t line, const Visit& visit) const {
    const ConvShape s = shape_;  // a copy, which stores cannot alias
    const int64_t image = line / s.out_height();
    const int64_t top = line % s.out_height() * s.stride - s.padding;
    float* patch = values() + (line - begin_) * s.out_width() * stride_;
    for (int64_t left = -s.padding; left + s.size <= s.width + s.padding;
         left += s.stride, patch += stride_) {
      const int64_t begin = std::clamp<int64_t>(-left, 0, s.size);
      const int64_t end = std::clamp(s.width - left, begin, s.size);
      for (int64_t y = top; y < top + s.size; ++y) {
        float* row = patch + (y - top) * s.size * s.in;
        if (y < 0 || y >= s.height || begin == end) {
          visit(row, 0, 0, 0);
        } else {
          visit(row, begin * s.in, end * s.in, ((image * s.height + y) * s.width + left + begin) * s.in);
        }
      }
    }
  }

  const Pool& pool_;
  const ConvShape& shape_;
  int64_t lines_, chunks_, length_, stride_;
  Buffer<> values_;
  int64_t begin_ = 0, end_ = 0;
};

bool is_pointwise(const ConvShape& shape) {
  return shape.size == 1 && shape.stride == 1 && shape.padding == 0;
}

/// The layer that takes a row for each pixel.
LinearShape as_linear(const ConvShape& shape) {
  return {shape.batch * shape.out_height() * shape.out_width(), shape.size * shape.size * shape.in, shape.out,
          Nonlinearity::none, shape.precision};
}

/// Where they come out even, and are more than the weights, each thread has images of its own and shares no
/// patches. Otherwise all threads work on one group.
int64_t groups_for(const Pool& pool, const ConvShape& shape) {
  const bool even = 8 * round_up(shape.batch, pool.threads) <= 9 * shape.batch;
  return even && as_linear(shape).batch >= pool.threads * shape.out ? parts_for(pool, shape.batch) : 1;
}

/// Calls task(group, its threads, its shape, its first input's place, its first output's).
template <class Task>
void for_each_group(const Pool& pool, const ConvShape& shape, const Task& task) {
  const int64_t groups = groups_for(pool, shape);
  share_out({groups, pool.run}, shape.batch, [&](const Share& share) {
    ConvShape own = shape;
    own.batch = share.end - share.begin;
    task(share.part, groups > 1 ? Pool() : pool, own, share.begin * shape.height * shape.width * shape.in,
         share.begin * shape.out_height() * shape.out_width() * shape.out);
  });
}

}  // namespace

void unfolded_forward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight, float* y,
                      const Moments& moments, const float* bias) {
  const MomentSums sums(pool, shape.out, moments);
  const auto convolve = [&](const Pool& threads, int64_t group, const Matrix& patches, int64_t rows,
                            float* outputs) {
    Product product = output_product(as_linear(shape), nullptr, weight, outputs);
    product.a = patches;
    product.rows = rows;
    product.bias = bias;
    multiply(threads, product, [&](Block block) {
      block.part += group;
      sums.add(block, outputs + block.row * shape.out + block.column);
    });
  };
  if (is_pointwise(shape)) {
    convolve(pool, 0, {x, shape.in}, as_linear(shape).batch, y);
  } else {
    for_each_group(pool, shape,
                   [&](int64_t group, const Pool& threads, const ConvShape& own, int64_t in, int64_t out) {
                     Patches patches(threads, own);
                     patches.for_each_chunk([&](int64_t first, int64_t rows) {
                       patches.unfold(x + in);
                       convolve(threads, group, patches.matrix(), rows, y + out + first * shape.out);
                     });
                   });
  }
  sums.finish(as_linear(shape).batch);
}

void unfolded_backward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                       const float* dy, float* dx, float* dweight) {
  const LinearShape whole = as_linear(shape);
  if (is_pointwise(shape)) return linear_backward(pool, whole, x, weight, nullptr, dy, dx, dweight, nullptr);
  const SummedParts parts(groups_for(pool, shape), whole.out * whole.in, dweight);
  for_each_group(pool, shape,
                 [&](int64_t group, const Pool& threads, const ConvShape& own, int64_t in, int64_t out) {
                   Patches patches(threads, own);
                   patches.for_each_chunk([&](int64_t first, int64_t rows) {
                     LinearShape layer = whole;
                     layer.batch = rows;
                     const Matrix gradient{dy + out + first * shape.out, shape.out};
                     patches.unfold(x + in);
                     Product for_weight =
                         weight_product(layer, gradient, nullptr, parts.of(group), /*accumulate=*/first > 0);
                     for_weight.b = patches.matrix();
                     multiply(threads, for_weight);
                     if (dx == nullptr) return;
                     Product for_patches = input_product(layer, gradient, weight, patches.values());
                     for_patches.c_stride = patches.matrix().row_stride;
                     multiply(threads, for_patches);
                     patches.fold(dx + in);
                   });
                 });
  parts.sum(pool);
}

}  // namespace bench::kernels
