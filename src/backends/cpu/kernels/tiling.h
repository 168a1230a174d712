// Where Winograd's tiles lie in images, and where their frequencies are kept.
#pragma once

#include "moments.h"
#include "tile_transform.h"

namespace bench::kernels {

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

/// A rows x channels matrix for each of side x side frequencies. Long strides are odd numbers of cache lines,
/// so that neither the parts of a tile nor a column of a matrix compete for one cache set.
struct Spectrum {
  Spectrum(int64_t side, int64_t rows, int64_t channels);

  float* plane(int64_t frequency) const { return values.get() + frequency * plane_stride; }
  Matrix at(int64_t frequency) const { return {plane(frequency), row_stride}; }
  std::span<const float> first_rows(int64_t frequency, int64_t rows) const {
    return {plane(frequency), static_cast<size_t>(rows * row_stride)};
  }
  /// At the first row.
  Tile tile(int64_t ahead) const;

  int64_t planes, row_stride, plane_stride;
  Buffer<> values;  // after the planes, a spare row: zeros to read, or a place for what is not wanted
};

/// The tiles of a convolution's outputs, counted through the batch. One that overhangs the image leaves out
/// the sums that reach only the overhang, and has no row in their planes. So that both ends can, tiles start
/// one output early where two or more are to spare.
class Tiles {
 public:
  explicit Tiles(const ConvShape& shape);

  struct Place {
    int64_t image, top, left;
    unsigned overhangs;  // a bit for each side
  };
  Place at(int64_t index) const;
  int64_t in_image() const { return down_ * across_; }
  int64_t count() const { return batch_ * in_image(); }
  int64_t products() const { return scheme.frequencies * scheme.frequencies; }
  /// The first of the next line.
  int64_t line_end(int64_t index) const { return round_up(index + 1, across_); }

  /// The sides whose overhang makes a tile leave out that plane of sums.
  unsigned left_out_by(int64_t sum) const;
  /// How many of those tiles each plane of sums has.
  std::array<int64_t, 36> rows(Range tiles) const;
  /// For a plane of the input's frequencies.
  int64_t sum_of(int64_t frequency) const;
  int64_t filter_of(int64_t frequency) const;

  const Scheme& scheme;

 private:
  int64_t batch_, height_, width_, down_, across_;
};

/// Moves tiles between frequencies and the images on one side of a convolution.
class Tiling {
 public:
  enum class Side { input, output };
  Tiling(const Tiles& tiles, const ConvShape& shape, Side side, const float* images, int64_t channels);

  void transform(Transform transform, Range tiles, Range channels, const Spectrum& spectrum) const;
  /// Of the outputs' tiles.
  void add_moments(Range tiles, Range channels, int64_t part, const MomentSums& sums) const;
  /// About the memory that those tiles' pixels are in.
  std::span<const float> stretch(Range tiles) const;

 private:
  template <int Size>
  void find_pixels(const Tiles::Place& place, int64_t channel, Tile& tile) const;
  float* pixel(int64_t image, int64_t y, int64_t x) const {
    return images_ + ((image * height_ + y) * width_ + x) * channels_;
  }

  const Tiles& tiles_;
  bool is_input_;
  int64_t height_, width_, stride_;
  float* images_;
  int64_t channels_;
  Buffer<> outside_;  // zeros to read, or a place for what is not wanted
};

}  // namespace bench::kernels
