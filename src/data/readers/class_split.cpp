#include "class_split.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace bench::io {
namespace {

std::map<int64_t, int64_t> counts_of(Labels labels) {
  std::map<int64_t, int64_t> counts;
  for (const int64_t label : labels) ++counts[label];
  return counts;
}

/// Each class of at least `least` samples is in it, with half of its share or more.
bool is_fair(Labels part, Labels all, int64_t least) {
  std::map<int64_t, int64_t> found = counts_of(part);
  return std::ranges::all_of(counts_of(all), [&](const auto& one) {
    const int64_t share = one.second * std::ssize(part) / std::ssize(all);
    return one.second < least || found[one.first] >= std::max<int64_t>(1, share / 2);
  });
}

int64_t sixth(int64_t count) { return count < 2 ? 0 : std::max<int64_t>(1, count / 6); }

}  // namespace

std::vector<int64_t> limited_rows(Labels labels, int64_t count) {
  std::vector<int64_t> rows(labels.size());
  std::iota(rows.begin(), rows.end(), 0);
  if (count >= std::ssize(labels)) return rows;
  if (!is_fair(labels.first(count), labels, 1)) {
    const std::map<int64_t, int64_t> counts = counts_of(labels);
    std::map<int64_t, int64_t> seen;
    std::vector<double> places;  // within the class, from 0 to 1
    for (const int64_t label : labels)
      places.push_back(static_cast<double>(seen[label]++) / static_cast<double>(counts.at(label)));
    std::ranges::stable_sort(rows, {}, [&](int64_t row) { return places[row]; });
  }
  rows.resize(count);
  std::ranges::sort(rows);
  return rows;
}

HoldOut hold_out(Labels labels, bool by_class) {
  const Labels tail = labels.last(sixth(std::ssize(labels)));
  HoldOut split{.by_class = by_class || !is_fair(tail, labels, 2)};
  std::map<int64_t, int64_t> to_come = counts_of(labels);
  std::map<int64_t, int64_t> held = counts_of(tail);
  for (const auto& [label, count] : split.by_class ? to_come : std::map<int64_t, int64_t>())
    held[label] = sixth(count);
  for (int64_t row = 0; row < std::ssize(labels); ++row)
    (to_come[labels[row]]-- <= held[labels[row]] ? split.test : split.train).push_back(row);
  return split;
}

}  // namespace bench::io
