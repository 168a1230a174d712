#include "bench/workloads/command/metric.h"

#include <algorithm>
#include <cmath>
#include <regex>

#include "bench/core/error.h"
#include "bench/core/interrupt.h"
#include "bench/core/text.h"

namespace bench {
namespace {

/// std::regex recurses once for each character that it matches.
constexpr size_t kMostLineBytes = 4000;

struct OutputLine {
  std::string text;
  bool cut = false;  // only its end is here
};

/// Takes it off `output`. A progress bar ends its lines with a carriage return.
OutputLine take_last_line(std::string_view& output) {
  static const std::regex kEscape("\x1b\\[[0-9;?]*[A-Za-z]");
  const size_t end = output.find_last_of("\r\n");
  std::string_view line = output.substr(end + 1);
  output = output.substr(0, end == std::string_view::npos ? 0 : end);
  const bool cut = line.size() > kMostLineBytes;
  if (cut) line = line.substr(line.size() - kMostLineBytes);
  const bool coloured = line.find('\x1b') != std::string_view::npos;
  return {coloured ? std::regex_replace(std::string(line), kEscape, "") : std::string(line), cut};
}

/// Whether the group has caught only a part of a number, as ([\d.]+) does of 1,234.5, 1.2e3, -1 or 1.2k. What
/// the rest of the pattern matches is taken as meant, unless it is a digit or a sign.
bool is_part_of_a_number(const std::smatch& match, const std::string& line) {
  static const std::regex kJustBefore(R"((\d|(^|[\s=:(])-)$)");
  static const std::regex kBefore(R"(\d([.,]|[eE][-+]?)$)");
  static const std::regex kAfter(R"(^([.,]\d|[eE][-+]?\d|[kKMG]))");
  const auto& group = match[1];
  const std::string before(group.first - std::min<std::ptrdiff_t>(4, group.first - line.begin()),
                           group.first);
  const std::string after(group.second, line.end());
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  return (is_digit(*group.first) && std::regex_search(before, kJustBefore)) ||
         (!after.empty() && is_digit(after[0]) && is_digit(*(group.second - 1))) ||
         (group.first == match[0].first && std::regex_search(before, kBefore)) ||
         (group.second == match[0].second && std::regex_search(after, kAfter));
}

double figure_in(const std::smatch& match, const std::string& line) {
  // The last mark is a sentence's.
  static const std::regex kNumber(R"(\+?(([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d+)?([eE][-+]?\d+)?)[.,]?)");
  const std::string text = trim(match.str(1));
  if (!text.empty() && is_part_of_a_number(match, line))
    throw Error(R"(--metric caught '{}', which is only part of a number; use ([\d.,e+-]+) for its group)",
                text);
  std::smatch number;
  const double figure = std::regex_match(text, number, kNumber)
                            ? parse_real(replace_all(number.str(1), ",", "")).value_or(0)
                            : 0;
  if (!std::isfinite(figure) || !std::isfinite(1 / figure)) {
    throw Error("--metric caught '{}'; its first group must be a number above 0, such as 1,234.5 or 1.2e3",
                text.substr(0, 100));
  }
  return figure;
}

}  // namespace

std::vector<std::string> last_lines(std::string_view output, size_t count) {
  std::vector<std::string> lines;
  while (!output.empty() && lines.size() < count) {
    if (const OutputLine line = take_last_line(output); !trim(line.text).empty()) lines.push_back(line.text);
  }
  std::ranges::reverse(lines);
  return lines;
}

struct FigurePattern::Compiled {
  std::regex pattern;
};

FigurePattern::FigurePattern(const std::string& text) {
  constexpr const char* kExample = R"(give wall, or a pattern such as '([\d.,]+) samples/s')";
  if (text.size() > 1000) throw Error("--metric is over 1,000 characters long; {}", kExample);
  try {
    compiled_ = std::make_shared<const Compiled>(Compiled{std::regex(text)});
  } catch (const std::regex_error&) {
    throw Error("--metric '{}' is not a regular expression in ECMAScript's grammar; {}", text, kExample);
  }
  if (compiled_->pattern.mark_count() == 0)
    throw Error("--metric '{}' has no group in brackets for the figure; {}", text, kExample);
}

std::optional<double> FigurePattern::last_figure(std::string_view output) const {
  bool slow_later = false;
  bool fast_later = false;
  while (!output.empty() && interrupts() == 0) {
    const OutputLine line = take_last_line(output);
    std::smatch last;
    for (std::sregex_iterator match(line.text.begin(), line.text.end(), compiled_->pattern), end;
         match != end; ++match) {
      if ((*match)[0].first != (*match)[0].second && (!line.cut || match->position(1) > 0)) last = *match;
    }
    const auto has = [](const std::string& text, const char* unit) {
      return text.find(unit) != std::string::npos;
    };
    if (last.empty()) {
      slow_later = slow_later || has(line.text, "s/it");
      fast_later = fast_later || has(line.text, "it/s");
    } else if ((slow_later && has(last.str(), "it/s")) || (fast_later && has(last.str(), "s/it"))) {
      throw Error(
          "its progress bar went between it/s and s/it, so the last match is stale; have it print its own "
          "figure");
    } else {
      return figure_in(last, line.text);
    }
  }
  return std::nullopt;
}

}  // namespace bench
