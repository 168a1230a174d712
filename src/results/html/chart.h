// Charts as SVG, narrow enough for a phone. A series has a colour from the Okabe-Ito palette, and also a
// pattern, a dash and a marker of its own, so nothing depends on seeing the colours.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/stats/inference.h"

namespace bench::report {

/// Text that stays text in HTML and XML.
std::string escaped(const std::string& text);

struct Bar {
  std::string label;
  std::vector<double> parts;  // one for each entry of the legend, stacked
  std::string value;          // at most 14 characters
  std::optional<stats::Interval> interval;
};

std::string bar_chart(const std::string& title, const std::vector<std::string>& legend,
                      const std::vector<Bar>& bars);

struct Point {
  double x, y;
  std::optional<stats::Interval> interval;
};

struct Line {
  std::string name;
  std::vector<Point> points;
};

/// An axis whose values span a wide range is logarithmic if it may be.
struct Axis {
  std::string title;
  bool may_be_logarithmic = false;
  bool from_zero = false;
};

inline constexpr size_t kMostLines = 6;

/// Points that are not finite are left out. Empty if that leaves none.
std::string line_chart(const std::string& title, const Axis& x, const Axis& y, std::vector<Line> lines);

}  // namespace bench::report
