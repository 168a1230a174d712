#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/base/error.h"

namespace bench {

/// A `name = value` line. CLI11's own reader splits values at spaces and differs between its versions, and a
/// config file must mean the same to every build.
struct ConfigLine {
  int number = 0;
  std::string name;
  std::optional<std::string> value;  // none if a quote is not closed, or has text after it

  Error refusal(const std::string& path, const std::string& problem) const;
};

/// Throws Error for a line of another form. `path` is for messages.
std::vector<ConfigLine> parse_config(const std::string& text, const std::string& path);

}  // namespace bench
