// F(4x4, 3x3) (Lavin and Gray 2015). A 4x4 tile of outputs costs 36 multiplications a pair of channels
// instead of 144: tiles and filters are transformed, each of the 36 frequencies is one matrix product over
// channels, and the result is transformed back. The backward pass runs the same linear steps transposed.
#include "support.h"
#include "tile_transform.h"

namespace bench::kernels {
namespace {

constexpr int64_t kFrequencies = 36;

/// One side of the 36 products.
struct Factor {
  int64_t rows, columns;
  Matrix first;
  int64_t plane_stride;

  Factor transposed() const { return {columns, rows, first.transposed(), plane_stride}; }
  Matrix at(int64_t frequency) const {
    return {first.values + frequency * plane_stride, first.row_stride, first.column_stride};
  }
};

/// A rows x channels matrix for each frequency. The strides are odd numbers of cache lines, so that neither
/// the 36 parts of a tile nor a column of a matrix compete for one cache set.
struct Planes {
  Planes(int64_t rows, int64_t channels)
      : columns(channels), row_stride(odd_lines(channels)), plane_stride(odd_lines(rows * row_stride)) {}
  static int64_t odd_lines(int64_t floats) { return floats | kLineFloats; }

  int64_t floats() const { return kFrequencies * plane_stride; }
  template <class Float>
  void point_at(Float* base, int64_t row, std::array<Float*, 36>& elements) const {
    for (int64_t i = 0; i < kFrequencies; ++i) elements[i] = base + i * plane_stride + row * row_stride;
  }
  Factor factor(const float* base, int64_t rows) const {
    return {rows, columns, {base, row_stride}, plane_stride};
  }

  int64_t columns, row_stride, plane_stride;
};

struct Spectrum : Planes {
  Spectrum(int64_t rows, int64_t channels) : Planes(rows, channels), values(floats()) {}
  Factor first_rows(int64_t rows) const { return factor(values.get(), rows); }
  float* plane(int64_t frequency) const { return values.get() + frequency * plane_stride; }

  Buffer<> values;
};

/// Moves the tiles of a chunk of images between pixels and frequencies.
class Tiling {
 public:
  Tiling(const Pool& pool, const ConvShape& shape)
      : pool_(pool),
        shape_(shape),
        across_(ceil_div(shape.width, 4)),
        per_image_(across_ * ceil_div(shape.height, 4)) {
    // Enough tiles that packing the filters is a small part of a product, and few enough to stay in cache.
    const int64_t wanted_tiles = 256;
    const int64_t images = round_up(ceil_div(wanted_tiles, per_image_), pool.threads);
    chunk_ = ceil_div(shape.batch, ceil_div(shape.batch, images));
  }

  int64_t chunk_images() const { return chunk_; }
  int64_t tiles(int64_t images) const { return images * per_image_; }

  void to_frequencies(Transform transform, const float* pixels, int64_t images, const Spectrum& to) const {
    const int64_t channels = to.columns;
    share_out(pool_, tiles(images), [&](const Share& share) {
      const Buffer zeros(channels, 0.0F);
      Tile tile{};
      for (int64_t index = share.begin; index < share.end; ++index) {
        point_at_pixels<const float>(transform == Transform::input, pixels, index, channels, zeros.get(),
                                     tile.from);
        to.point_at(to.values.get(), index, tile.to);
        transform_tile(transform, tile, channels);
      }
    });
  }

  void to_pixels(Transform transform, const Spectrum& from, int64_t images, float* pixels) const {
    const int64_t channels = from.columns;
    const bool overlapping = transform == Transform::input_backward;
    const int64_t image_floats = shape_.height * shape_.width * channels;
    share_out(pool_, images, [&](const Share& share) {  // by image, so that no two threads add to one pixel
      const Buffer discarded(channels, 0.0F);
      Tile tile{};
      for (int64_t index = tiles(share.begin); index < tiles(share.end); ++index) {
        if (overlapping && index % per_image_ == 0)
          std::fill_n(pixels + index / per_image_ * image_floats, image_floats, 0.0F);
        from.point_at<const float>(from.values.get(), index, tile.from);
        point_at_pixels(overlapping, pixels, index, channels, discarded.get(), tile.to);
        transform_tile(transform, tile, channels);
      }
    });
  }

 private:
  /// A tile's 4x4 pixels, or 6x6 with its border. Those beyond the image are `outside`.
  template <class Float>
  void point_at_pixels(bool with_border, Float* pixels, int64_t index, int64_t channels, Float* outside,
                       std::array<Float*, 36>& elements) const {
    const int64_t border = with_border ? 1 : 0;
    const int64_t image = index / per_image_;
    const int64_t top = index % per_image_ / across_ * 4;
    const int64_t left = index % across_ * 4;
    size_t element = 0;
    for (int64_t y = top - border; y < top + 4 + border; ++y) {
      for (int64_t x = left - border; x < left + 4 + border; ++x) {
        const bool inside = y >= 0 && y < shape_.height && x >= 0 && x < shape_.width;
        elements[element++] =
            inside ? pixels + ((image * shape_.height + y) * shape_.width + x) * channels : outside;
      }
    }
  }

  const Pool& pool_;
  const ConvShape& shape_;
  int64_t across_, per_image_, chunk_;
};

/// C = A B, or C += A B, for each frequency, sliced so that all threads get equal work.
void multiply_planes(const Pool& pool, const Factor& a, const Factor& b, const Spectrum& c,
                     bool accumulate = false) {
  const int64_t slices = kFrequencies % pool.threads == 0 ? 1 : ceil_div(4 * pool.threads, kFrequencies);
  for_each(pool, kFrequencies * slices, [&](int64_t task) {
    const int64_t f = task / slices;
    const Product whole{a.rows, b.columns, a.columns, a.at(f), b.at(f), c.plane(f), c.row_stride, accumulate};
    multiply(slice(whole, task % slices, slices));
  });
}

}  // namespace

int64_t winograd_filter_floats(const ConvShape& shape) { return Planes(shape.out, shape.in).floats(); }

void winograd_forward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                      float* filters, float* y) {
  const Planes filter_planes(shape.out, shape.in);
  for_each(pool, shape.out, [&](int64_t out) {
    Tile tile{};
    for (int64_t tap = 0; tap < 9; ++tap) tile.from[tap] = weight + (out * 9 + tap) * shape.in;
    filter_planes.point_at(filters, out, tile.to);
    transform_tile(Transform::filter, tile, shape.in);
  });

  const Tiling tiling(pool, shape);
  const int64_t area = shape.height * shape.width;
  const Spectrum inputs(tiling.tiles(tiling.chunk_images()), shape.in);
  const Spectrum outputs(tiling.tiles(tiling.chunk_images()), shape.out);
  for (int64_t first = 0; first < shape.batch; first += tiling.chunk_images()) {
    const int64_t images = std::min(tiling.chunk_images(), shape.batch - first);
    tiling.to_frequencies(Transform::input, x + first * area * shape.in, images, inputs);
    multiply_planes(pool, inputs.first_rows(tiling.tiles(images)),
                    filter_planes.factor(filters, shape.out).transposed(), outputs);
    tiling.to_pixels(Transform::output, outputs, images, y + first * area * shape.out);
  }
}

void winograd_backward(const Pool& pool, const ConvShape& shape, const float* x, const float* filters,
                       const float* dy, float* dx, float* dweight) {
  const Tiling tiling(pool, shape);
  const int64_t area = shape.height * shape.width;
  const Spectrum inputs(tiling.tiles(tiling.chunk_images()), shape.in);  // and then their gradients
  const Spectrum doutputs(tiling.tiles(tiling.chunk_images()), shape.out);
  const Spectrum dfilters(shape.out, shape.in);
  for (int64_t first = 0; first < shape.batch; first += tiling.chunk_images()) {
    const int64_t images = std::min(tiling.chunk_images(), shape.batch - first);
    const int64_t tiles = tiling.tiles(images);
    tiling.to_frequencies(Transform::input, x + first * area * shape.in, images, inputs);
    tiling.to_frequencies(Transform::output_backward, dy + first * area * shape.out, images, doutputs);
    multiply_planes(pool, doutputs.first_rows(tiles).transposed(), inputs.first_rows(tiles), dfilters,
                    /*accumulate=*/first > 0);
    multiply_planes(pool, doutputs.first_rows(tiles), dfilters.factor(filters, shape.out), inputs);
    tiling.to_pixels(Transform::input_backward, inputs, images, dx + first * area * shape.in);
  }

  for_each(pool, shape.out, [&](int64_t out) {
    Tile tile{};
    dfilters.point_at<const float>(dfilters.values.get(), out, tile.from);
    for (int64_t tap = 0; tap < 9; ++tap) tile.to[tap] = dweight + (out * 9 + tap) * shape.in;
    transform_tile(Transform::filter_backward, tile, shape.in);
  });
}

}  // namespace bench::kernels
