#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/base/error.h"

namespace bench {

using Arguments = std::vector<std::string>;

struct Choice {
  std::string name;
  std::vector<std::string> aliases;
};

std::vector<Choice> choices_of(const std::vector<std::string>& names);
std::vector<std::string> names_of(const std::vector<Choice>& choices);

/// Of a machine for an hour.
struct Price {
  double hourly = 0;
  std::string currency;  // a code such as USD, or ¥, which is two countries'; empty if none was given

  auto operator<=>(const Price&) const = default;
};

/// What a flag was set to, or its default. Each reader throws Error, naming the flag, if the text is unfit.
struct Flag {
  std::string name;
  std::string text;
  bool is_switch = false;
  bool given = false;

  bool on() const { return text == "true"; }
  /// Neither given nor with a default, or "auto".
  bool automatic() const;

  int64_t integer(int64_t least, int64_t most) const;
  std::optional<int64_t> optional_integer(int64_t least, int64_t most) const;
  double positive() const;
  std::optional<double> optional_positive() const;
  /// "2.50", "$2.50" or "2.50 EUR".
  Price price() const;
  /// "5%" or "5" as 5.
  std::optional<double> percentage() const;
  std::optional<std::string> match(const std::vector<Choice>& choices) const;
  std::string choice(const std::vector<Choice>& choices) const;
  /// Empty if the flag was not given.
  std::string path() const;

  /// A flag for each item of a comma list.
  std::vector<Flag> items() const;
  std::vector<std::string> choices(const std::vector<Choice>& choices) const;
  /// A comma list of numbers and ranges: FIRST:LAST:+STEP, FIRST:LAST:xFACTOR or FIRST:LAST.
  std::vector<int64_t> integers(int64_t least, int64_t most) const;

  Error unfit(const std::string& need) const;
};

inline constexpr size_t kMaxRuns = 100000;

}  // namespace bench
