// Charts as SVG. A series has a colour from the Okabe-Ito palette, and also a
// pattern, a dash and a marker of its own, so nothing depends on seeing the colours.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/stats/inference.h"

namespace bench::report {

/// Text that stays text in HTML and XML.
std::string escaped(const std::string& text);

/// Text in an SVG cannot flow, so a chart is drawn once for a phone and once for a whole row.
struct Chart {
  std::string narrow, wide;
};

struct Bar {
  std::string label;
  std::vector<double> parts;  // one for each entry of the legend, stacked
  std::string value;          // at most 14 characters
  std::optional<stats::Interval> interval;
  bool failed = false;  // its machine did
};

Chart bar_chart(const std::string& title, const std::vector<std::string>& legend,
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

/// Points that are not finite are left out. None if that leaves no line to draw.
std::optional<Chart> line_chart(const std::string& title, const Axis& x, const Axis& y,
                                std::vector<Line> lines);

}  // namespace bench::report
