#include "tiling.h"

namespace bench::kernels {
namespace {

constexpr unsigned kTop = 1, kBottom = 2, kLeft = 4, kRight = 8;

int64_t first_output(int64_t size) { return round_up(size, 4) - size >= 2 ? -1 : 0; }

}  // namespace

Spectrum::Spectrum(int64_t side, int64_t rows, int64_t channels)
    : planes(side * side),
      row_stride(channels <= 4 * kLineFloats ? channels : odd_lines(channels)),
      plane_stride(odd_lines(rows * row_stride)),
      values(planes * plane_stride + channels) {
  std::fill_n(plane(planes), channels, 0.0F);
}

Tile Spectrum::tile(int64_t ahead) const {
  Tile tile{{}, plane(0), {}, ahead};
  for (int64_t i = 0; i < planes; ++i) tile.planes[i] = i * plane_stride;
  return tile;
}

Tiles::Tiles(const ConvShape& shape)
    : scheme(shape.stride == 1 ? kStride1 : kStride2),
      batch_(shape.batch),
      height_(shape.out_height()),
      width_(shape.out_width()),
      down_(ceil_div(height_, 4)),
      across_(ceil_div(width_, 4)) {}

Tiles::Place Tiles::at(int64_t index) const {
  const int64_t top = index / across_ % down_ * 4 + first_output(height_);
  const int64_t left = index % across_ * 4 + first_output(width_);
  return {index / in_image(), top, left,
          (top < 0 ? kTop : 0) | (top + 4 > height_ ? kBottom : 0) | (left < 0 ? kLeft : 0) |
              (left + 4 > width_ ? kRight : 0)};
}

unsigned Tiles::left_out_by(int64_t sum) const {
  const int64_t x = sum / scheme.sums;
  const int64_t y = sum % scheme.sums;
  const int64_t last = scheme.sums - 1;
  return (y == 0 ? kTop : 0) | (y == last ? kBottom : 0) | (x == 0 ? kLeft : 0) | (x == last ? kRight : 0);
}

std::array<int64_t, 36> Tiles::rows(Range tiles) const {
  std::array<int64_t, 16> by_overhangs{};
  for (int64_t index = tiles.begin; index < tiles.end; ++index) ++by_overhangs[at(index).overhangs];
  std::array<int64_t, 36> rows{};
  for (int64_t sum = 0; sum < scheme.sums * scheme.sums; ++sum) {
    const unsigned sides = left_out_by(sum);
    for (unsigned overhangs = 0; overhangs < by_overhangs.size(); ++overhangs)
      rows[sum] += (overhangs & sides) == 0 ? by_overhangs[overhangs] : 0;
  }
  return rows;
}

int64_t Tiles::sum_of(int64_t frequency) const {
  return scheme.sum_of[frequency / scheme.frequencies] * scheme.sums +
         scheme.sum_of[frequency % scheme.frequencies];
}

int64_t Tiles::filter_of(int64_t frequency) const {
  return scheme.filter_of[frequency / scheme.frequencies] * kFilterFrequencies +
         scheme.filter_of[frequency % scheme.frequencies];
}

Tiling::Tiling(const Tiles& tiles, const ConvShape& shape, Side side, const float* images, int64_t channels)
    : tiles_(tiles),
      is_input_(side == Side::input),
      height_(is_input_ ? shape.height : shape.out_height()),
      width_(is_input_ ? shape.width : shape.out_width()),
      stride_(is_input_ ? shape.stride : 1),
      images_(const_cast<float*>(images)),
      channels_(channels),
      outside_(channels, 0.0F) {}

template <int Size>
void Tiling::find_pixels(const Tiles::Place& place, int64_t channel, Tile& tile) const {
  const int64_t border = is_input_ ? 1 : 0;
  const int64_t top = place.top * stride_ - border;
  const int64_t left = place.left * stride_ - border;
  const int64_t step = channels_;
  const int64_t begin = std::max<int64_t>(0, -left);
  const int64_t end = width_ - left;
  float* outside = outside_.get();
  for (int64_t y = 0; y < Size; ++y) {
    float** row = &tile.pixels[y * Size];
    if (top + y < 0 || top + y >= height_) {
      std::fill_n(row, Size, outside);
      continue;
    }
    float* first = pixel(place.image, top + y, left + begin) + channel;
    if (begin == 0 && end >= Size) {
      for (int64_t x = 0; x < Size; ++x) row[x] = first + x * step;
    } else {
      for (int64_t x = 0; x < Size; ++x)
        row[x] = x >= begin && x < end ? first + (x - begin) * step : outside;
    }
  }
}

void Tiling::transform(Transform transform, Range tiles, Range channels, const Spectrum& spectrum) const {
  std::array<unsigned, 81> left_out_by{};
  for (int64_t i = 0; i < spectrum.planes; ++i)
    left_out_by[i] = tiles_.left_out_by(is_input_ ? tiles_.sum_of(i) : i);
  Tile tile = spectrum.tile(/*ahead=*/4 * stride_ * channels_);
  const auto find = !is_input_     ? &Tiling::find_pixels<4>
                    : stride_ == 1 ? &Tiling::find_pixels<6>
                                   : &Tiling::find_pixels<9>;
  auto planes = tile.planes;
  for (int64_t index = tiles.begin; index < tiles.end; ++index, tile.frequencies += spectrum.row_stride) {
    const Tiles::Place place = tiles_.at(index);
    (this->*find)(place, channels.begin, tile);
    const int64_t spare = spectrum.plane(spectrum.planes) - tile.frequencies;
    for (int64_t i = 0; place.overhangs != 0 && i < spectrum.planes; ++i) {
      if ((left_out_by[i] & place.overhangs) == 0) continue;
      tile.planes[i] = spare;
      planes[i] -= spectrum.row_stride;
    }
    transform_tile(tiles_.scheme, transform, tile, channels.count());
    if (place.overhangs != 0) tile.planes = planes;
  }
}

/// A stretch of memory at a time.
void Tiling::add_moments(Range tiles, Range channels, int64_t part, const MomentSums& sums) const {
  for (int64_t index = tiles.begin, end = 0; index < tiles.end; index = end) {
    end = std::min(tiles.end, tiles_.line_end(index));
    const Tiles::Place first = tiles_.at(index);
    const int64_t left = std::max<int64_t>(0, first.left);
    const int64_t width = std::min(width_, first.left + 4 * (end - index)) - left;
    const int64_t top = std::max<int64_t>(0, first.top);
    const int64_t bottom = std::min(height_, first.top + 4);
    const int64_t lines = width == width_ ? bottom - top : 1;
    for (int64_t y = top; y < bottom; y += lines)
      sums.add({0, lines * width, channels.begin, channels.count(), part},
               pixel(first.image, y, left) + channels.begin);
  }
}

std::span<const float> Tiling::stretch(Range tiles) const {
  const auto start = [&](int64_t tile) {
    const Tiles::Place place = tiles_.at(tiles_.line_end(tile - 1));
    return pixel(place.image, std::max<int64_t>(0, place.top * stride_), 0);
  };
  return {start(tiles.begin), start(tiles.end)};
}

}  // namespace bench::kernels
