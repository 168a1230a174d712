// F(4x4, 3x3) (Lavin and Gray 2015). A 4x4 tile of outputs costs 36 multiplications a pair of channels
// instead of 144, or 81 at stride 2: tiles and filters are transformed, each frequency is one matrix product
// over channels, and the result is transformed back. The gradients run the linear steps transposed, but for
// the input's at stride 1, which is the same convolution with the filters turned round.
//
// A thread takes some tiles and some output channels from start to end. Transforming again what another has
// transformed costs less than fetching it from that one's cache.
#include <bitset>

#include "tiling.h"

namespace bench::kernels {
namespace {

using Side = Tiling::Side;

constexpr int64_t kTaps = 9;
constexpr int64_t kBlock = kWinogradBlock;
/// Tiles at a time. The weights' gradient, whose depth they are, takes twice that.
constexpr int64_t kChunk = 48;

/// Cuts the tiles into groups and the output channels into slices, so that each thread has one of each.
class Tasks {
 public:
  /// A group has a multiple of `unit` tiles.
  Tasks(const Pool& pool, const Tiles& all, int64_t outputs, int64_t unit = 1)
      : tiles_{0, all.count()}, outputs_{0, outputs}, unit_(unit) {
    // A thread's products, and the transforms of its tiles and its filters, in multiply-adds.
    constexpr int64_t kTransformCost = 12;
    const auto cost = [&](int64_t slices) {
      const int64_t tiles = ceil_div(all.count() / unit, pool.threads / slices) * unit;
      const int64_t channels = std::min(outputs, ceil_div(ceil_div(outputs, kBlock), slices) * kBlock);
      return all.products() * tiles * (channels + kTransformCost) +
             kFilterFrequencies * kFilterFrequencies * channels * kTransformCost;
    };
    for (int64_t slices = 2; slices <= std::min(pool.threads, ceil_div(outputs, kBlock)); ++slices) {
      if (cost(slices) < cost(slices_)) slices_ = slices;
    }
    groups = std::min(pool.threads / slices_, all.count() / unit);
  }

  int64_t count() const { return groups * slices_; }
  int64_t group(int64_t task) const { return task / slices_; }
  Range tiles(int64_t task) const { return tiles_.part(group(task), groups, unit_); }
  Range outputs(int64_t task) const { return outputs_.part(task % slices_, slices_, kBlock); }

  int64_t groups;

 private:
  Range tiles_, outputs_;
  int64_t unit_;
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

  std::vector<Spectrum> held(int64_t rows, int64_t channels) const {
    std::vector<Spectrum> spectra;
    const int64_t count = chunks > 1 ? blocks() : 1;
    spectra.reserve(count);
    for (int64_t i = 0; i < count; ++i) spectra.emplace_back(kFilterFrequencies, rows, channels);
    return spectra;
  }

  int64_t chunks;

 private:
  static constexpr int64_t kUnit = 6;  // the rows of a product's tile
  Range tiles_, outputs_;
};

std::span<const float> share_of(std::span<const float> values, int64_t index, int64_t parts) {
  const Range own = Range{0, std::ssize(values)}.part(index, parts);
  return values.subspan(own.begin, own.count());
}

enum class Pass { forward, turned_round, transposed };

/// For a block of the channels that the pass makes, with a row for each of those that it reads.
void transform_filters(const Scheme& scheme, const ConvShape& shape, const float* weight, Pass pass,
                       Range block, const Spectrum& to) {
  const bool backward = pass != Pass::forward;
  const int64_t length = kTaps * shape.in;
  const Buffer turned(backward ? 0 : length * kBlock);
  if (!backward)
    transpose({weight + block.begin * length, length}, block.count(), length, turned.get(), kBlock);
  Tile tile = to.tile(backward ? 2 * length : kBlock);
  for (int64_t row = 0; row < (backward ? shape.out : shape.in); ++row, tile.frequencies += to.row_stride) {
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      tile.pixels[pass == Pass::turned_round ? kTaps - 1 - tap : tap] =
          backward ? const_cast<float*>(weight) + row * length + tap * shape.in + block.begin
                   : &turned[(tap * shape.in + row) * kBlock];
    }
    transform_tile(scheme, Transform::filter, tile, block.count());
  }
}

void convolve(const Pool& pool, const ConvShape& shape, const float* x, const float* weight, Pass pass,
              float* y, const Moments& moments) {
  const bool transposed = pass == Pass::transposed;
  const int64_t in = pass == Pass::forward ? shape.in : shape.out;
  const int64_t out = pass == Pass::forward ? shape.out : shape.in;
  const MomentSums sums(pool, out, moments);
  const Tiles all(shape);
  const Scheme& scheme = all.scheme;
  const int64_t products = all.products();
  // Transposed, an image's tiles overlap, so one thread takes them.
  const Tasks tasks(pool, all, out, transposed ? all.in_image() : 1);
  for_each(pool, tasks.count(), [&](int64_t task) {
    const Steps steps(tasks.tiles(task), tasks.outputs(task), in, kChunk);
    const Tiling from(all, shape, transposed ? Side::output : Side::input, x, in);
    const Tiling to(all, shape, transposed ? Side::input : Side::output, y, out);
    const Spectrum inputs(transposed ? scheme.sums : scheme.frequencies, steps.most_tiles(), in);
    const Spectrum outputs(transposed ? scheme.frequencies : scheme.sums, steps.most_tiles(), kBlock);
    const std::vector<Spectrum> held = steps.held(in, kBlock);
    for (int64_t chunk = 0; chunk < steps.chunks; ++chunk) {
      const Range tiles = steps.chunk(chunk);
      const auto rows = all.rows(tiles);
      const auto written = to.stretch(tiles);
      const auto read_next = from.stretch(steps.chunk(chunk + 1));
      from.transform(transposed ? Transform::output_backward : Transform::input, tiles, {0, in}, inputs);
      for (int64_t index = 0; index < steps.blocks(); ++index) {
        const Range block = steps.block(index);
        const Spectrum& filters = held[index % held.size()];
        if (chunk == 0) transform_filters(scheme, shape, weight, pass, block, filters);
        std::bitset<36> begun;
        for (int64_t f = 0; f < products; ++f) {
          const int64_t sum = all.sum_of(f);
          Product product{rows[sum],
                          block.count(),
                          in,
                          inputs.at(transposed ? sum : f),
                          filters.at(all.filter_of(f)),
                          outputs.plane(transposed ? f : sum),
                          outputs.row_stride};
          product.accumulate = !transposed && begun[sum];
          begun.set(sum);
          // In small chunks, what would keep the transforms waiting is the pixels that they read and write.
          product.upcoming = steps.chunks == 1 ? filters.first_rows(all.filter_of((f + 1) % products), in)
                             : f % 2 == 0      ? share_of(written, f / 2, ceil_div(products, 2))
                                               : share_of(read_next, index * (products / 2) + f / 2,
                                                          steps.blocks() * (products / 2));
          multiply(product);
        }
        to.transform(transposed ? Transform::input_backward : Transform::output, tiles, block, outputs);
        if (moments.mean != nullptr) to.add_moments(tiles, block, task, sums);
      }
    }
  });
  sums.finish(shape.batch * shape.out_height() * shape.out_width());
}

void finish_filters(const Scheme& scheme, const ConvShape& shape, const Spectrum& dfilters, Range block,
                    float* dweight) {
  Tile tile = dfilters.tile(kTaps * shape.in);
  for (int64_t out = block.begin; out < block.end; ++out, tile.frequencies += dfilters.row_stride) {
    for (int64_t tap = 0; tap < kTaps; ++tap) tile.pixels[tap] = dweight + (out * kTaps + tap) * shape.in;
    transform_tile(scheme, Transform::filter_backward, tile, shape.in);
  }
}

void weight_gradient(const Pool& pool, const ConvShape& shape, const float* x, const float* dy,
                     float* dweight) {
  const Tiles all(shape);
  const Scheme& scheme = all.scheme;
  const int64_t products = all.products();
  const Tasks tasks(pool, all, shape.out);
  const SummedParts parts(tasks.groups, shape.out * kTaps * shape.in, dweight);
  for_each(pool, tasks.count(), [&](int64_t task) {
    const Steps steps(tasks.tiles(task), tasks.outputs(task), shape.in, 2 * kChunk);
    const Tiling images(all, shape, Side::input, x, shape.in);
    const Tiling gradients(all, shape, Side::output, dy, shape.out);
    const Spectrum inputs(scheme.frequencies, steps.most_tiles(), shape.in);
    const Spectrum doutputs(scheme.sums, steps.most_tiles(), kBlock);
    const std::vector<Spectrum> held = steps.held(kBlock, shape.in);
    for (int64_t chunk = 0; chunk < steps.chunks; ++chunk) {
      const Range tiles = steps.chunk(chunk);
      const auto rows = all.rows(tiles);
      const std::array read_next = {gradients.stretch(steps.chunk(chunk + 1)),
                                    images.stretch(steps.chunk(chunk + 1))};
      images.transform(Transform::input, tiles, {0, shape.in}, inputs);
      for (int64_t index = 0; index < steps.blocks(); ++index) {
        const Range block = steps.block(index);
        const Spectrum& dfilters = held[index % held.size()];
        gradients.transform(Transform::output_backward, tiles, block, doutputs);
        std::bitset<36> begun;
        for (int64_t f = 0; f < products; ++f) {
          const int64_t sum = all.sum_of(f);
          const int64_t filter = all.filter_of(f);
          Product product{block.count(),      shape.in,
                          rows[sum],          doutputs.at(sum).transposed(),
                          inputs.at(f),       dfilters.plane(filter),
                          dfilters.row_stride};
          product.accumulate = chunk > 0 || begun[filter];
          begun.set(filter);
          const int64_t next = (f + 1) % products;
          const int64_t shares = ceil_div(products, 2);
          product.upcoming =
              steps.chunks == 1 ? inputs.first_rows(next, rows[all.sum_of(next)])
                                : share_of(read_next[f % 2], index * shares + f / 2, steps.blocks() * shares);
          if (product.depth > 0) {
            multiply(product);
          } else if (!product.accumulate) {
            std::fill_n(product.c, dfilters.plane_stride, 0.0F);
          }
        }
        if (chunk + 1 == steps.chunks)
          finish_filters(scheme, shape, dfilters, block, parts.of(tasks.group(task)));
      }
    }
  });
  parts.sum(pool);
}

}  // namespace

void winograd_forward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight, float* y,
                      const Moments& moments) {
  convolve(pool, shape, x, weight, Pass::forward, y, moments);
}

void winograd_backward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                       const float* dy, float* dx, float* dweight) {
  weight_gradient(pool, shape, x, dy, dweight);
  if (dx != nullptr)
    convolve(pool, shape, dy, weight, shape.stride == 1 ? Pass::turned_round : Pass::transposed, dx, {});
}

}  // namespace bench::kernels
