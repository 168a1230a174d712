#include <array>
#include <cmath>
#include <numeric>
#include <set>
#include <vector>

#include "bench/io/images.h"

namespace bench::io {
namespace {

using Column = std::vector<uint8_t>;

constexpr int64_t kMostRows = 5000;
constexpr size_t kLeastRows = 20;
constexpr size_t kFewClasses = 32;  // which may be any of a larger set's
constexpr double kClearlyMore = 5;

/// The F statistic of an analysis of variance of the pictures, grouped by `column`: about 1 by chance.
double separation(const std::vector<std::string_view>& pictures, const Column& column) {
  std::array<double, 256> counts{};
  for (const uint8_t value : column) ++counts.at(value);
  const auto rows = static_cast<double>(column.size());
  const auto groups = static_cast<double>(std::set(column.begin(), column.end()).size());
  if (groups < 2 || rows < 2 * groups) return 0;

  double between = 0;
  double within = 0;
  for (size_t pixel = 0; pixel < pictures[0].size(); ++pixel) {
    std::array<double, 256> sums{};
    double squares = 0;
    for (size_t row = 0; row < pictures.size(); ++row) {
      const double value = static_cast<uint8_t>(pictures[row][pixel]);
      sums.at(column[row]) += value;
      squares += value * value;
    }
    double explained = 0;
    for (size_t group = 0; group < sums.size(); ++group)
      explained += sums.at(group) * sums.at(group) / std::max(counts.at(group), 1.0);
    between += explained - std::pow(std::reduce(sums.begin(), sums.end()), 2) / rows;
    within += squares - explained;
  }
  return between / (groups - 1) / (std::max(within, 1.0) / (rows - groups));
}

}  // namespace

bool label_looks_last(const Images& images) {
  const int64_t size = images.rows * images.columns;
  std::vector<std::string_view> pictures;
  Column first;
  Column last;
  int64_t unlike_neighbour = 0;  // less those that are like it
  for (int64_t row = 0; row < images.count(); row += images.count() / kMostRows + 1) {
    const std::string_view picture = std::string_view(images.pixels).substr(row * size, size);
    pictures.push_back(picture.substr(0, size - 1));
    first.push_back(images.labels[row]);
    last.push_back(picture.back());
    if (picture.back() != 0) unlike_neighbour += picture.back() != picture[size - 2] ? 1 : -1;
  }
  if (last.size() < kLeastRows || unlike_neighbour <= 0) return false;
  const std::set values(last.begin(), last.end());
  const bool counts_classes = values.size() <= kFewClasses || *values.rbegin() < 2 * values.size();
  return counts_classes &&
         separation(pictures, last) > kClearlyMore * std::max(1.0, separation(pictures, first));
}

}  // namespace bench::io
