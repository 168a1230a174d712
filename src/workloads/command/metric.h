#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

/// The last lines that are not blank, as a terminal would part them and without their colours.
std::vector<std::string> last_lines(std::string_view output, size_t count);

struct Figure {
  double value = 0;
  std::string unit;   // the words beside it that may be one; empty if there are none
  std::string match;  // to show, with the unit
};

/// Finds a figure in a command's output.
class FigurePattern {
 public:
  /// Throws Error unless it is a regular expression with a group.
  explicit FigurePattern(const std::string& text);

  /// The first group of the last match, if there is one. Throws Error unless that is all of a number above 0.
  std::optional<Figure> last_figure(std::string_view output) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace bench
