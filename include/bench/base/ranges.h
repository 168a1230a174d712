#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace bench {

/// What `change` gives for each item.
auto mapped(const auto& items, const auto& change) {
  std::vector<std::decay_t<decltype(std::invoke(change, *std::begin(items)))>> results;
  results.reserve(std::size(items));
  for (const auto& item : items) results.push_back(std::invoke(change, item));
  return results;
}

bool contains(const auto& items, const auto& item) {
  return std::ranges::find(items, item) != std::end(items);
}

template <class Item>
void add_once(std::vector<Item>& items, const std::type_identity_t<Item>& item) {
  if (!contains(items, item)) items.push_back(item);
}

}  // namespace bench
