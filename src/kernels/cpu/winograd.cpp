// F(4x4, 3x3) (Lavin and Gray 2015). A 4x4 tile of outputs costs 36 multiplications a pair of channels
// instead of 144: tiles and filters are transformed, each of the 36 frequencies is one matrix product over
// channels, and the result is transformed back. The input's gradient is the same convolution with the filters
// turned round, and the weights' gradient runs the linear steps transposed.
//
// A thread takes some tiles and some output channels from start to end. Transforming again what another has
// transformed costs less than fetching it from that one's cache.
#include "moments.h"
#include "tile_transform.h"

namespace bench::kernels {
namespace {

constexpr int64_t kFrequencies = 36;
constexpr int64_t kTaps = 9;
constexpr int64_t kBlock = 64;  // output channels at a time
/// Tiles at a time. The weights' gradient, whose depth they are, takes twice that.
constexpr int64_t kChunk = 48;

/// A rows x channels matrix for each frequency. Long strides are odd numbers of cache lines, so that neither
/// the 36 parts of a tile nor a column of a matrix compete for one cache set.
struct Spectrum {
  Spectrum(int64_t rows, int64_t channels)
      : row_stride(channels <= kBlock ? channels : odd_lines(channels)),
        plane_stride(odd_lines(rows * row_stride)),
        values(kFrequencies * plane_stride) {}

  float* plane(int64_t frequency) const { return values.get() + frequency * plane_stride; }
  Matrix at(int64_t frequency) const { return {plane(frequency), row_stride}; }
  /// The next frequency's first rows.
  std::span<const float> after(int64_t frequency, int64_t rows) const {
    return {plane((frequency + 1) % kFrequencies), static_cast<size_t>(rows * row_stride)};
  }
  Tile tile(int64_t ahead) const { return {{}, plane(0), plane_stride, ahead}; }

  int64_t row_stride, plane_stride;
  Buffer<> values;
};

struct Range {
  int64_t begin, end;

  int64_t count() const { return end - begin; }
  Range part(int64_t index, int64_t parts, int64_t unit = 1) const {
    const auto edge = [&](int64_t at) {
      return std::min(end, begin + ceil_div(count(), unit) * at / parts * unit);
    };
    return {edge(index), edge(index + 1)};
  }
};

/// Moves tiles between images of that many channels and frequencies.
class Tiling {
 public:
  Tiling(const ConvShape& shape, const float* images, int64_t channels)
      : shape_(shape), images_(const_cast<float*>(images)), channels_(channels), outside_(channels, 0.0F) {}

  static int64_t tiles(const ConvShape& shape) {
    return shape.batch * ceil_div(shape.height, 4) * ceil_div(shape.width, 4);
  }

  void transform(Transform transform, Range tiles, Range channels, const Spectrum& spectrum) const {
    const int64_t border = transform == Transform::input ? 1 : 0;
    Tile tile = spectrum.tile(/*ahead=*/4 * channels_);
    for_each_corner(tiles, [&](int64_t image, int64_t top, int64_t left) {
      float** element = tile.pixels.data();
      for (int64_t y = top - border; y < top + 4 + border; ++y) {
        for (int64_t x = left - border; x < left + 4 + border; ++x) {
          const bool inside = y >= 0 && y < shape_.height && x >= 0 && x < shape_.width;
          *element++ = inside ? pixel(image, y, x) + channels.begin : outside_.get();
        }
      }
      transform_tile(transform, tile, channels.count());
      tile.frequencies += spectrum.row_stride;
    });
  }

  /// Of the tiles' pixels, a stretch of memory at a time.
  void add_moments(Range tiles, Range channels, int64_t part, const MomentSums& sums) const {
    int64_t index = tiles.begin;
    for_each_corner(tiles, [&](int64_t image, int64_t top, int64_t left) {
      const int64_t right = std::min(shape_.width, left + 4);
      const int64_t taken = ++index - tiles.begin;
      if (right < shape_.width && index < tiles.end) return;
      const int64_t from = std::max<int64_t>(0, left + 4 - 4 * taken);
      const int64_t bottom = std::min(shape_.height, top + 4);
      const int64_t lines = right - from == shape_.width ? bottom - top : 1;
      for (int64_t y = top; y < bottom; y += lines)
        sums.add({0, lines * (right - from), channels.begin, channels.count(), part},
                 pixel(image, y, from) + channels.begin);
    });
  }

  /// Part `index` of `parts` of about the memory that those tiles' pixels are in.
  std::span<const float> stretch(Range tiles, int64_t index, int64_t parts) const {
    const int64_t down = ceil_div(shape_.height, 4);
    const auto start = [&](int64_t tile) {
      const int64_t line = ceil_div(tile, ceil_div(shape_.width, 4));
      return pixel(line / down, line % down * 4, 0) - images_;
    };
    const Range own = Range{start(tiles.begin), start(tiles.end)}.part(index, parts);
    return {images_ + own.begin, static_cast<size_t>(own.count())};
  }

 private:
  float* pixel(int64_t image, int64_t y, int64_t x) const {
    return images_ + ((image * shape_.height + y) * shape_.width + x) * channels_;
  }

  template <class Visit>
  void for_each_corner(Range tiles, const Visit& visit) const {
    const int64_t across = ceil_div(shape_.width, 4);
    const int64_t down = ceil_div(shape_.height, 4);
    for (int64_t index = tiles.begin; index < tiles.end; ++index)
      visit(index / across / down, index / across % down * 4, index % across * 4);
  }

  const ConvShape& shape_;
  float* images_;
  int64_t channels_;
  Buffer<> outside_;  // zeros to read, or a place for what is not wanted
};

/// Cuts the tiles into groups and the output channels into slices, so that each thread has one of each.
class Tasks {
 public:
  Tasks(const Pool& pool, const ConvShape& shape, int64_t outputs)
      : tiles_{0, Tiling::tiles(shape)}, outputs_{0, outputs} {
    // A thread's products, and the transforms of its tiles and its filters, in multiply-adds.
    constexpr int64_t kTransformCost = 12;
    const auto cost = [&](int64_t slices) {
      const int64_t tiles = ceil_div(tiles_.end, pool.threads / slices);
      const int64_t channels = std::min(outputs, ceil_div(ceil_div(outputs, kBlock), slices) * kBlock);
      return tiles * channels + kTransformCost * (tiles + channels);
    };
    for (int64_t slices = 2; slices <= std::min(pool.threads, ceil_div(outputs, kBlock)); ++slices) {
      if (cost(slices) < cost(slices_)) slices_ = slices;
    }
    groups = std::min(pool.threads / slices_, tiles_.end);
  }

  int64_t count() const { return groups * slices_; }
  int64_t group(int64_t task) const { return task / slices_; }
  Range tiles(int64_t task) const { return tiles_.part(group(task), groups); }
  Range outputs(int64_t task) const { return outputs_.part(task % slices_, slices_, kBlock); }

  int64_t groups;

 private:
  Range tiles_, outputs_;
  int64_t slices_ = 1;
};

/// A task's work, in chunks of tiles and blocks of output channels. What belongs to a block, its filters or
/// their gradient, is held for all blocks only if there are several chunks.
class Steps {
 public:
  Steps(Range tiles, Range outputs, int64_t inputs, int64_t most_in_chunk)
      : chunks(tiles.count() <= std::max(inputs, most_in_chunk) ? 1 : ceil_div(tiles.count(), most_in_chunk)),
        tiles_(tiles),
        outputs_(outputs) {}

  int64_t most_tiles() const { return round_up(ceil_div(tiles_.count(), chunks) + kUnit, kUnit); }
  Range chunk(int64_t index) const { return tiles_.part(index, chunks, kUnit); }
  int64_t blocks() const { return ceil_div(outputs_.count(), kBlock); }
  Range block(int64_t index) const { return outputs_.part(index, blocks(), kBlock); }

  /// The share of the next chunk's that a block's product prefetches, if every other one takes a share.
  std::span<const float> next_pixels(const Tiling& tiling, int64_t after, int64_t block,
                                     int64_t frequency) const {
    return tiling.stretch(chunk(after + 1), (block * kFrequencies + frequency) / 2,
                          blocks() * kFrequencies / 2);
  }

  std::vector<Spectrum> held(int64_t rows, int64_t channels) const {
    std::vector<Spectrum> spectra;
    const int64_t count = chunks > 1 ? blocks() : 1;
    spectra.reserve(count);
    for (int64_t i = 0; i < count; ++i) spectra.emplace_back(rows, channels);
    return spectra;
  }

  int64_t chunks;

 private:
  static constexpr int64_t kUnit = 6;  // the rows of a product's tile
  Range tiles_, outputs_;
};

/// For a block of the convolution's output channels, or `backward` of its input channels, with a row for each
/// channel of the other side.
void transform_filters(const ConvShape& shape, const float* weight, bool backward, Range block,
                       const Spectrum& to) {
  const int64_t length = kTaps * shape.in;
  const Buffer turned(backward ? 0 : length * kBlock);
  if (!backward)
    transpose({weight + block.begin * length, length}, block.count(), length, turned.get(), kBlock);
  Tile tile = to.tile(backward ? 2 * length : kBlock);
  for (int64_t row = 0; row < (backward ? shape.out : shape.in); ++row, tile.frequencies += to.row_stride) {
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      tile.pixels[tap] =
          backward ? const_cast<float*>(weight) + row * length + (kTaps - 1 - tap) * shape.in + block.begin
                   : &turned[(tap * shape.in + row) * kBlock];
    }
    transform_tile(Transform::filter, tile, block.count());
  }
}

void convolve(const Pool& pool, const ConvShape& shape, const float* x, const float* weight, bool backward,
              float* y, const Moments& moments) {
  const int64_t in = backward ? shape.out : shape.in;
  const int64_t out = backward ? shape.in : shape.out;
  const MomentSums sums(pool, out, moments);
  const Tasks tasks(pool, shape, out);
  for_each(pool, tasks.count(), [&](int64_t task) {
    const Steps steps(tasks.tiles(task), tasks.outputs(task), in, kChunk);
    const Tiling from(shape, x, in);
    const Tiling to(shape, y, out);
    const Spectrum inputs(steps.most_tiles(), in);
    const Spectrum outputs(steps.most_tiles(), kBlock);
    const std::vector<Spectrum> held = steps.held(in, kBlock);
    for (int64_t chunk = 0; chunk < steps.chunks; ++chunk) {
      const Range tiles = steps.chunk(chunk);
      from.transform(Transform::input, tiles, {0, in}, inputs);
      for (int64_t index = 0; index < steps.blocks(); ++index) {
        const Range block = steps.block(index);
        const Spectrum& filters = held[index % held.size()];
        if (chunk == 0) transform_filters(shape, weight, backward, block, filters);
        for (int64_t f = 0; f < kFrequencies; ++f) {
          Product product{tiles.count(),    block.count(),     in, inputs.at(f), filters.at(f),
                          outputs.plane(f), outputs.row_stride};
          // In small chunks, what would keep the transforms waiting is the pixels that they read and write.
          product.upcoming = steps.chunks == 1 ? filters.after(f, in)
                             : f % 2 == 0      ? to.stretch(tiles, f / 2, kFrequencies / 2)
                                               : steps.next_pixels(from, chunk, index, f);
          multiply(product);
        }
        to.transform(Transform::output, tiles, block, outputs);
        if (moments.mean != nullptr) to.add_moments(tiles, block, task, sums);
      }
    }
  });
  sums.finish(shape.batch * shape.height * shape.width);
}

void finish_filters(const ConvShape& shape, const Spectrum& dfilters, Range block, float* dweight) {
  Tile tile = dfilters.tile(kTaps * shape.in);
  for (int64_t out = block.begin; out < block.end; ++out, tile.frequencies += dfilters.row_stride) {
    for (int64_t tap = 0; tap < kTaps; ++tap) tile.pixels[tap] = dweight + (out * kTaps + tap) * shape.in;
    transform_tile(Transform::filter_backward, tile, shape.in);
  }
}

void weight_gradient(const Pool& pool, const ConvShape& shape, const float* x, const float* dy,
                     float* dweight) {
  const Tasks tasks(pool, shape, shape.out);
  const SummedParts parts(tasks.groups, shape.out * kTaps * shape.in, dweight);
  for_each(pool, tasks.count(), [&](int64_t task) {
    const Steps steps(tasks.tiles(task), tasks.outputs(task), shape.in, 2 * kChunk);
    const Tiling images(shape, x, shape.in);
    const Tiling gradients(shape, dy, shape.out);
    const Spectrum inputs(steps.most_tiles(), shape.in);
    const Spectrum doutputs(steps.most_tiles(), kBlock);
    const std::vector<Spectrum> held = steps.held(kBlock, shape.in);
    for (int64_t chunk = 0; chunk < steps.chunks; ++chunk) {
      const Range tiles = steps.chunk(chunk);
      images.transform(Transform::input, tiles, {0, shape.in}, inputs);
      for (int64_t index = 0; index < steps.blocks(); ++index) {
        const Range block = steps.block(index);
        const Spectrum& dfilters = held[index % held.size()];
        gradients.transform(Transform::output_backward, tiles, block, doutputs);
        for (int64_t f = 0; f < kFrequencies; ++f) {
          Product product{block.count(), shape.in,          tiles.count(),      doutputs.at(f).transposed(),
                          inputs.at(f),  dfilters.plane(f), dfilters.row_stride};
          product.accumulate = chunk > 0;
          product.upcoming = steps.chunks == 1
                                 ? inputs.after(f, tiles.count())
                                 : steps.next_pixels(f % 2 == 0 ? gradients : images, chunk, index, f);
          multiply(product);
        }
        if (chunk + 1 == steps.chunks) finish_filters(shape, dfilters, block, parts.of(tasks.group(task)));
      }
    }
  });
  parts.sum(pool);
}

}  // namespace

void winograd_forward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight, float* y,
                      const Moments& moments) {
  convolve(pool, shape, x, weight, /*backward=*/false, y, moments);
}

void winograd_backward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                       const float* dy, float* dx, float* dweight) {
  weight_gradient(pool, shape, x, dy, dweight);
  if (dx != nullptr) convolve(pool, shape, dy, weight, /*backward=*/true, dx, {});
}

}  // namespace bench::kernels
