// Each output pixel's patch of the input is copied into a row, which makes the convolution a matrix product.
#include "support.h"

namespace bench::kernels {
namespace {

/// The patches of a chunk of images.
class Patches {
 public:
  Patches(const Pool& pool, const ConvShape& shape)
      : pool_(pool),
        shape_(shape),
        per_image_(shape.out_height() * shape.out_width()),
        chunk_(std::min(shape.batch, round_up(ceil_div(512 * pool.threads, per_image_), pool.threads))),
        length_(shape.size * shape.size * shape.in),
        stride_(length_ < kLineFloats ? length_ : round_up(length_, kLineFloats) | kLineFloats),
        values_(chunk_ * per_image_ * stride_) {}

  int64_t chunk_images() const { return chunk_; }
  int64_t rows(int64_t images) const { return images * per_image_; }
  int64_t length() const { return length_; }
  int64_t stride() const { return stride_; }
  float* values() const { return values_.get(); }
  Matrix matrix() const { return {values(), stride_}; }
  int64_t image_floats() const { return shape_.height * shape_.width * shape_.in; }

  void unfold(const float* x, int64_t images) const {
    for_each(pool_, images, [&](int64_t image) {
      for_each_run(image, [&](float* row, int64_t begin, int64_t end, int64_t pixel) {
        std::fill(row, row + begin, 0.0F);
        std::copy_n(x + pixel, end - begin, row + begin);
        std::fill(row + end, row + shape_.size * shape_.in, 0.0F);
      });
    });
  }

  /// The transpose of unfold.
  void fold(float* dx, int64_t images) const {
    for_each(pool_, images, [&](int64_t image) {
      std::fill_n(dx + image * image_floats(), image_floats(), 0.0F);
      for_each_run(image, [&](const float* row, int64_t begin, int64_t end, int64_t pixel) {
        for (int64_t i = begin; i < end; ++i) dx[pixel + i - begin] += row[i];
      });
    });
  }

 private:
  /// Visits each row of each patch: its floats from `begin` to `end` are in the image, starting at `pixel`.
  template <class Visit>
  void for_each_run(int64_t image, const Visit& visit) const {
    const ConvShape& s = shape_;
    float* patch = values() + rows(image) * stride_;
    for (int64_t top = -s.padding; top + s.size <= s.height + s.padding; top += s.stride) {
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
  }

  const Pool& pool_;
  const ConvShape& shape_;
  int64_t per_image_, chunk_, length_, stride_;
  Buffer<> values_;
};

}  // namespace

void unfolded_forward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                      float* y) {
  const Patches patches(pool, shape);
  for (int64_t first = 0; first < shape.batch; first += patches.chunk_images()) {
    const int64_t images = std::min(patches.chunk_images(), shape.batch - first);
    patches.unfold(x + first * patches.image_floats(), images);
    multiply(pool,
             {patches.rows(images), shape.out, patches.length(), patches.matrix(),
              Matrix{weight, patches.length()}.transposed(), y + patches.rows(first) * shape.out, shape.out});
  }
}

void unfolded_backward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                       const float* dy, float* dx, float* dweight) {
  const Patches patches(pool, shape);
  for (int64_t first = 0; first < shape.batch; first += patches.chunk_images()) {
    const int64_t images = std::min(patches.chunk_images(), shape.batch - first);
    const Matrix gradient{dy + patches.rows(first) * shape.out, shape.out};
    patches.unfold(x + first * patches.image_floats(), images);
    multiply(pool, {shape.out, patches.length(), patches.rows(images), gradient.transposed(),
                    patches.matrix(), dweight, patches.length(), /*accumulate=*/first > 0});
    if (dx == nullptr) continue;
    multiply(pool, {patches.rows(images),
                    patches.length(),
                    shape.out,
                    gradient,
                    {weight, patches.length()},
                    patches.values(),
                    patches.stride()});
    patches.fold(dx + first * patches.image_floats(), images);
  }
}

}  // namespace bench::kernels
