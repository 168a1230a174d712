// Reads what the dry GPU wrote to $DRY_LOG.
#pragma once

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

namespace bench {

struct DryLog {
  using Launches = std::vector<std::string>;

  explicit DryLog(const std::string& path) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      if (line.starts_with("BROKEN ")) broken_rules.push_back(line);
      if (line.starts_with("GRAPH ")) graphs.emplace_back();
      if (line.starts_with("  ")) graphs.back().push_back(line.substr(2));
    }
  }

  /// The last of the longest graphs: the training step, if there is one.
  Launches step() const {
    const auto longest = std::ranges::max_element(graphs.rbegin(), graphs.rend(), {}, &Launches::size);
    return longest != graphs.rend() ? *longest : Launches();
  }
  /// Of that step, the launches with this in their names.
  int64_t count(const std::string& name) const {
    return std::ranges::count_if(step(),
                                 [&](const auto& one) { return one.find(name) != std::string::npos; });
  }

  std::vector<std::string> broken_rules;
  std::vector<Launches> graphs;
};

}  // namespace bench
