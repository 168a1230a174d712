#include "chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "bench/base/text.h"

namespace bench::report {
namespace {

constexpr double kNarrow = 380;
constexpr double kWide = 860;
constexpr double kMargin = 8;
constexpr double kLine = 17;

constexpr std::array kColours = {"#2f8fd0", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#8c8c8c"};
constexpr std::array kDashes = {"none", "7 3", "2 2", "9 2 2 2", "4 4", "1 4"};
constexpr std::array kStripes = {"0 1", "1.5 4", "1 1.5", "4 5", "1 8", "3 2"};
constexpr std::array kMarkers = {
    "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0", "m-3.2-3.2h6.4v6.4h-6.4z", "m0-4.4l4 7.4h-8z",
    "m0-4.6l4.6 4.6l-4.6 4.6l-4.6-4.6z",           "m0 4.4l4-7.4h-8z",        "m-4.4 0l7.4 4v-8z"};

constexpr const char* kStyle =
    "svg.chart{--ink:#1b1f24;--paper:#fff;--rule:#d8dde3;--bad:#b3261e}"
    "@media(prefers-color-scheme:dark){svg.chart{--ink:#e6e9ed;--paper:#1b2027;--rule:#3a424c;--bad:#ff9c94}}"
    ".chart text{font:12px Roboto,Helvetica,Arial,DejaVu Sans,sans-serif;fill:var(--ink,#1b1f24)}.chart "
    ".title{font-weight:600}"
    ".chart .paper{fill:var(--paper,#fff)}.chart .rule{stroke:var(--rule,#d8dde3)}"
    ".chart text.failed{fill:var(--bad,#b3261e);font-weight:600}"
    ".chart rect.failed{fill:none;stroke:var(--bad,#b3261e);stroke-dasharray:4 3}"
    ".chart .ink{stroke:var(--ink,#1b1f24);stroke-width:1.5;fill:none}";

/// No less than a wide typeface needs. A character outside ASCII is charged to its first byte.
double width_of(unsigned char byte) {
  if (byte >= 0x80) return byte >= 0xc0 ? 16 : 0;
  if (std::string_view("MWmw@%&<>=+#~^").find(static_cast<char>(byte)) != std::string_view::npos) return 12.2;
  if (std::string_view(" .,:;'|iljftr()").find(static_cast<char>(byte)) != std::string_view::npos) return 5;
  return std::isupper(byte) != 0 ? 9.6 : 7.8;
}

/// At spaces where it can.
std::vector<std::string> lines_of(const std::string& text, double room) {
  std::vector<std::string> lines;
  for (std::string rest = printable(text); !rest.empty(); rest = trim(rest)) {
    size_t end = 0;
    for (double used = 0; end < rest.size() && (used += width_of(rest[end])) <= room;) ++end;
    if (const size_t space = rest.rfind(' ', end);
        end < rest.size() && space != std::string::npos && space > 0)
      end = space;
    lines.push_back(rest.substr(0, end));
    rest.erase(0, end);
  }
  return lines;
}

/// Drawn from the top down.
class Canvas {
 public:
  Canvas(const std::string& title, double chart_width) : title_(title), width_(chart_width) {
    for (const std::string& line : lines_of(title, 0.88 * (width_ - 2 * kMargin)))
      text(kMargin, y += kLine, line, R"( class="title")");
    y += 4;
  }

  template <class... Arguments>
  void add(fmt::format_string<Arguments...> shape, Arguments&&... arguments) {
    body_ += fmt::format(shape, std::forward<Arguments>(arguments)...);
  }

  void text(double left, double baseline, const std::string& words, const char* attributes = "") {
    add(R"(<text x="{:.1f}" y="{:.1f}"{}>{}</text>)", left, baseline, attributes, escaped(words));
  }

  void paragraph(double left, const std::string& words, const char* attributes = "") {
    for (const std::string& line : lines_of(words, width_ - kMargin - left))
      text(left, y += kLine, line, attributes);
  }

  void block(double left, double top, double width, size_t series) {
    add(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="13" fill="{}"/>)", left, top, width,
        kColours.at(series % kMostLines));
    add(R"(<path d="M{:.1f} {:.1f}h{:.1f}" stroke="#000" stroke-opacity=".45" stroke-width="13" stroke-dasharray="{}"/>)",
        left, top + 6.5, width, kStripes.at(series % kMostLines));
  }

  void stroke(const std::string& path, size_t series) {
    add(R"(<path d="{}" fill="none" stroke="{}" stroke-width="1.8" stroke-dasharray="{}"/>)", path,
        kColours.at(series), kDashes.at(series));
  }

  void marker(double at_x, double at_y, size_t series) {
    add(R"(<path d="M{:.1f} {:.1f}{}" fill="{}"/>)", at_x, at_y, kMarkers.at(series), kColours.at(series));
  }

  std::string svg() const {
    return fmt::format(
               R"(<svg xmlns="http://www.w3.org/2000/svg" class="chart" viewBox="0 0 {0} {1:.0f}" role="img" aria-label="{2}">)"
               R"(<style>{3}</style><rect class="paper" width="{0}" height="{1:.0f}"/>{4}</svg>)",
               width_, y + 10, escaped(title_), kStyle, body_) +
           "\n";
  }

  double y = 2;

 private:
  std::string title_;
  double width_;
  std::string body_;
};

std::string tick_text(double value) {
  for (const auto& [unit, letter] : {std::pair(1e9, "G"), {1e6, "M"}, {1e3, "k"}}) {
    if (std::abs(value) >= unit && std::abs(value) < 1e12)
      return fmt::format("{:.4g}{}", value / unit, letter);
  }
  return fmt::format("{:.4g}", value);
}

class Scale {
 public:
  Scale(const Axis& axis, const std::set<double>& values, double from, double to) : from_(from), to_(to) {
    low_ = *values.begin();
    high_ = *values.rbegin();
    logarithmic_ = axis.may_be_logarithmic && low_ > 0 && high_ >= (axis.from_zero ? 50 : 8) * low_;
    const bool whole = std::ranges::all_of(values, [](double value) { return value == std::floor(value); });
    if (whole && !axis.from_zero && values.size() > 1 && values.size() <= 20) {
      ticks_.assign(values.begin(), values.end());
    } else if (logarithmic_) {
      const auto first = static_cast<int>(std::floor(std::log10(low_)));
      for (int power = first; ticks_.empty() || ticks_.back() < high_; ++power)
        ticks_.push_back(std::pow(10.0, power));
    } else {
      choose_even_ticks(axis.from_zero ? std::min(0.0, low_) : low_, whole);
    }
    low_ = ticks_.front();
    high_ = ticks_.back();
  }

  double at(double value) const {
    const auto measure = [&](double number) { return logarithmic_ ? std::log(number) : number; };
    return from_ + (to_ - from_) * (measure(std::clamp(value, low_, high_)) - measure(low_)) /
                       (measure(high_) - measure(low_));
  }

  /// Those that are at least `room` apart.
  std::vector<double> ticks(double room) const {
    std::vector<double> kept;
    for (const double tick : ticks_) {
      if (kept.empty() || std::abs(at(tick) - at(kept.back())) >= room) kept.push_back(tick);
    }
    return kept;
  }

  std::string caption(const Axis& axis) const { return axis.title + (logarithmic_ ? " (log scale)" : ""); }

 private:
  void choose_even_ticks(double low, bool whole) {
    const double rough = std::max({high_ - low, 1e-3 * std::abs(high_), whole ? 4.0 : 1e-12}) / 4;
    const double power = std::pow(10.0, std::floor(std::log10(rough)));
    const double step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : rough > power ? 2 : 1);
    for (int i = 0; i < 2 || ticks_.back() < high_; ++i)
      ticks_.push_back((std::floor(low / step) + i) * step);
  }

  double from_, to_, low_, high_;
  bool logarithmic_;
  std::vector<double> ticks_;
};

void draw_line(Canvas& canvas, const Line& line, size_t series, const Scale& across, const Scale& up) {
  std::string path;
  for (const Point& point : line.points)
    path += fmt::format("{}{:.1f} {:.1f}", path.empty() ? 'M' : 'L', across.at(point.x), up.at(point.y));
  canvas.stroke(path, series);
  const size_t every = line.points.size() <= 20 ? 1 : line.points.size() / 6;
  for (size_t i = series % every; i < line.points.size(); i += every) {
    const Point& point = line.points[i];
    if (point.interval) {
      canvas.add(R"(<path d="M{:.1f} {:.1f}V{:.1f}" stroke="{}"/>)", across.at(point.x),
                 up.at(point.interval->low), up.at(point.interval->high), kColours.at(series));
    }
    canvas.marker(across.at(point.x), up.at(point.y), series);
  }
}

std::string bars_svg(const std::string& title, const std::vector<std::string>& legend,
                     const std::vector<Bar>& bars, double width) {
  const double longest = width - 2 * kMargin - 116;
  const auto length = [](double value) { return std::isfinite(value) && value > 0 ? value : 0; };
  double most = 1e-300;
  for (const Bar& bar : bars) {
    double sum = 0;
    for (const double part : bar.parts) sum += length(part);
    // An interval from two runs can be many times its value. It is cut off rather than shrink the bars to
    // nothing.
    most = std::max({most, sum, bar.interval ? std::min(length(bar.interval->high), 2 * sum) : 0});
  }
  const auto scaled = [&](double value) { return longest * std::min(1.0, length(value) / most); };

  Canvas canvas(title, width);
  for (size_t i = 0; legend.size() > 1 && i < legend.size(); ++i) {
    canvas.block(kMargin, canvas.y + 6, 22, i);
    canvas.paragraph(kMargin + 28, legend[i]);
  }
  for (const Bar& bar : bars) {
    canvas.y += 3;
    canvas.paragraph(kMargin, bar.label, bar.failed ? R"( class="failed")" : "");
    double right = kMargin;
    for (size_t i = 0; i < bar.parts.size(); right += scaled(bar.parts[i++])) {
      if (length(bar.parts[i]) == 0) continue;
      if (bar.failed) {
        canvas.add(R"(<rect class="failed" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="13"/>)", right,
                   canvas.y + 6, scaled(bar.parts[i]));
      } else {
        canvas.block(right, canvas.y + 6, scaled(bar.parts[i]), i);
      }
    }
    if (bar.interval) {
      const double high = kMargin + scaled(bar.interval->high);
      canvas.add(R"(<path class="ink" d="M{:.1f} {:.1f}v9m0-4.5H{:.1f}{}"/>)",
                 kMargin + scaled(bar.interval->low), canvas.y + 8, high,
                 bar.interval->high <= most ? "m0-4.5v9" : "m-4-4l4 4l-4 4");
      right = std::max(right, high);
    }
    canvas.text(right + 6, canvas.y += kLine, bar.value);
  }
  return canvas.svg();
}

std::string lines_svg(const std::string& title, const Axis& x, const Axis& y, const std::vector<Line>& lines,
                      double width) {
  constexpr double kLeft = 62;
  constexpr double kHeight = 170;
  const double right = width - 26;
  std::set<double> xs;
  std::set<double> ys;
  for (const Line& line : lines) {
    for (const Point& point : line.points) {
      xs.insert(point.x);
      ys.insert(point.y);
    }
  }
  Canvas canvas(title, width);
  const double top = canvas.y + kLine + 16;
  const Scale across(x, xs, kLeft, right);
  const Scale up(y, ys, top + kHeight, top);
  canvas.text(kMargin, canvas.y + kLine, up.caption(y));
  for (const double tick : up.ticks(20)) {
    canvas.add(R"(<path class="rule" d="M{} {:.1f}H{}"/>)", kLeft, up.at(tick), right);
    canvas.text(kLeft - 7, up.at(tick) + 4, tick_text(tick), R"( text-anchor="end")");
  }
  canvas.y = top + kHeight + 21;
  for (const double tick : across.ticks(48))
    canvas.text(across.at(tick), canvas.y, tick < 1e5 ? fmt::format("{:g}", tick) : tick_text(tick),
                R"( text-anchor="middle")");
  canvas.text((kLeft + right) / 2, canvas.y += kLine, across.caption(x), R"( text-anchor="middle")");
  for (size_t i = 0; i < lines.size(); ++i) {
    draw_line(canvas, lines[i], i, across, up);
    if (lines[i].name.empty()) continue;
    canvas.stroke(fmt::format("M{} {:.1f}h34", kMargin, canvas.y + 13), i);
    canvas.marker(kMargin + 17, canvas.y + 13, i);
    canvas.paragraph(kMargin + 40, lines[i].name);
  }
  return canvas.svg();
}

}  // namespace

std::string escaped(const std::string& text) {
  std::string result = replace_all(printable(text), "&", "&amp;");
  for (const auto& [letter, entity] : {std::pair("<", "&lt;"), {">", "&gt;"}, {"\"", "&quot;"}})
    result = replace_all(result, letter, entity);
  return result;
}

Chart bar_chart(const std::string& title, const std::vector<std::string>& legend,
                const std::vector<Bar>& bars) {
  return {bars_svg(title, legend, bars, kNarrow), bars_svg(title, legend, bars, kWide)};
}

std::optional<Chart> line_chart(const std::string& title, const Axis& x, const Axis& y,
                                std::vector<Line> lines) {
  for (Line& line : lines) {
    std::erase_if(line.points,
                  [](const Point& point) { return !(std::abs(point.x) < 1e99 && std::abs(point.y) < 1e99); });
    std::ranges::stable_sort(line.points, {}, &Point::x);
  }
  if (std::ranges::all_of(lines, [](const Line& line) { return line.points.size() < 2; }))
    return std::nullopt;
  return Chart{lines_svg(title, x, y, lines, kNarrow), lines_svg(title, x, y, lines, kWide)};
}

}  // namespace bench::report
