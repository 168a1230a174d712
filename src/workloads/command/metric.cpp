#include "metric.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/interrupt.h"
#include "bench/base/clock.h"
#include "bench/base/error.h"
#include "bench/base/text.h"

namespace bench {
namespace {

// One search is linear, but a line may hold many matches, and each search may read it to its end.
constexpr size_t kMostLineBytes = size_t{1} << 16U;
constexpr double kMostSearchSeconds = 10;
constexpr size_t kContextBytes = 40;

struct OutputLine {
  std::string text;
  bool cut = false;  // only its end is here
};

/// Takes it off `output`. A progress bar ends its lines with a carriage return.
OutputLine take_last_line(std::string_view& output) {
  static const RE2 kEscape(R"(\x1b\[[0-9;?]*[A-Za-z])");
  const size_t end = output.find_last_of("\r\n");
  const std::string_view whole = output.substr(end + 1);
  output = output.substr(0, end == std::string_view::npos ? 0 : end);
  OutputLine line{std::string(whole.substr(whole.size() - std::min(whole.size(), kMostLineBytes))),
                  whole.size() > kMostLineBytes};
  if (line.text.find('\x1b') != std::string::npos) RE2::GlobalReplace(&line.text, kEscape, "");
  return line;
}

/// A match, in its parts, with a little of the line on each side.
struct Match {
  std::string before, head, group, tail, after;
  size_t end = 0;  // in the line
};

Match match_in(const std::string& line, re2::StringPiece whole, re2::StringPiece group) {
  const size_t begin = whole.data() - line.data();
  const size_t end = begin + whole.size();
  const size_t first = group.data() != nullptr ? group.data() - line.data() : end;
  const size_t context = std::min(begin, kContextBytes);
  return {
      line.substr(begin - context, context), line.substr(begin, first - begin),
      line.substr(first, group.size()),      line.substr(first + group.size(), end - first - group.size()),
      line.substr(end, kContextBytes),       end};
}

/// Whether the group has caught only a part of a number, as ([\d.]+) does of 1,234.5, 1 234, 1.2e3, -1, 1.2k
/// or 1m5.2s. What the rest of the pattern matches is taken as meant, unless it is a digit or a sign.
bool is_part_of_a_number(const Match& match) {
  const std::string thousands = R"([ '_\x{a0}\x{2009}\x{2019}\x{202f}])";
  // A line break stands for each edge of the group.
  const std::string around = match.before + match.head + "\n" + match.group + "\n" + match.tail + match.after;
  const auto has = [&](const std::string& pattern) { return RE2::PartialMatch(around, pattern); };
  return has(R"((\d|(^|[\s=:(])-)\n\d.*\n)") || has(R"(\n.*\d\n\d)") ||
         (match.head.empty() &&
          (has(R"(\d([.,]|[eE][-+]?|(h|m|min) ?)\n.*\n)") || has(R"(\d:\n\d\d(\..*)?\n)") ||
           has(R"((^|[^\w./])\d{1,3})" + thousands + R"(\n\d{3}([.,].*)?\n)"))) ||
         (match.tail.empty() && (has(R"(\n.*\n([.,]\d|[eE][-+]?\d|[kKMG]|:\d\d|(h|m|min) ?\d))") ||
                                 has(R"(\n\d{1,3}\n)" + thousands + R"(\d{3}(\D|$))")));
}

double value_of(const Match& match) {
  // The last mark is a sentence's.
  static const RE2 kNumber(R"(\+?((?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?)[.,]?)");
  const std::string text = trim(match.group);
  if (!text.empty() && is_part_of_a_number(match)) {
    throw Error(
        R"(--metric caught '{}' in '{}', which is only part of a number; use ([\d.,e+-]+) for its group, )"
        "put the words around it into the pattern, or have the number printed without spaces",
        text.substr(0, 100),
        trim(match.before + match.head + text + match.tail + match.after).substr(0, 200));
  }
  std::string number;
  const double value =
      RE2::FullMatch(text, kNumber, &number) ? parse_real(replace_all(number, ",", "")).value_or(0) : 0;
  if (!std::isfinite(value) || !std::isfinite(1 / value)) {
    throw Error("--metric caught '{}'; its first group must be a number above 0, such as 1,234.5 or 1.2e3",
                text.substr(0, 100));
  }
  return value;
}

bool is_a_unit(const std::string& word) {
  static const RE2 kUnit(R"(\pL+/\pL+|(n|u|µ|μ|m|nano|micro|milli)?(s|secs?|seconds?)|min(ute)?s?|h|hours?|)"
                         R"((?i:[kmgt]?(i?b|hz|flops?)))");
  return RE2::FullMatch(word, kUnit);
}

/// The word after the figure, if the pattern reaches it or it is a known unit; and such units in the match
/// before the figure.
Figure figure_of(const Match& match) {
  static const RE2 kNextWord(R"(^([\s\x{a0}\x{202f}]*)([\pL%][\pL/]*))");
  static const RE2 kWord(R"(([\pL/]+))");
  Figure figure{.value = value_of(match), .match = match.head + match.group + match.tail};
  const std::string rest = match.tail + match.after;
  std::string space;
  std::string word;
  if (RE2::PartialMatch(rest, kNextWord, &space, &word) &&
      (space.size() < match.tail.size() || is_a_unit(word))) {
    figure.unit = word;
    figure.match =
        match.head + match.group + rest.substr(0, std::max(match.tail.size(), space.size() + word.size()));
  }
  for (re2::StringPiece head(match.head); figure.unit.empty() && RE2::FindAndConsume(&head, kWord, &word);) {
    if (is_a_unit(word) && head.size() < 5) figure.unit = word;  // as in "time (ms): "
  }
  figure.match = trim(figure.match).substr(0, 200);
  return figure;
}

/// tqdm turns its rate over when that passes 1, and the pattern then finds only an earlier one.
void check_not_stale(const Figure& figure, const std::string& later) {
  const std::vector<std::string> parts = split(figure.unit, '/');
  if (parts.size() != 2) return;
  const std::string inverse = parts[1] + "/" + parts[0];
  if (!RE2::PartialMatch(later, R"(\d ?)" + RE2::QuoteMeta(inverse) + R"(\b)")) return;
  throw Error("its progress bar went from {} to {}, so the last match is stale; have it print its own figure",
              figure.unit, inverse);
}

}  // namespace

std::vector<std::string> last_lines(std::string_view output, size_t count) {
  constexpr size_t kShownBytes = 4000;
  std::vector<std::string> lines;
  while (!output.empty() && lines.size() < count) {
    const std::string line = take_last_line(output).text;
    if (!trim(line).empty()) lines.push_back(line.substr(line.size() - std::min(line.size(), kShownBytes)));
  }
  std::ranges::reverse(lines);
  return lines;
}

struct FigurePattern::Compiled : RE2 {
  using RE2::RE2;
};

FigurePattern::FigurePattern(const std::string& text) {
  constexpr const char* kExample = R"(give wall, or a pattern such as '([\d.,]+) samples/s')";
  if (text.size() > 1000) throw Error("--metric is over 1,000 characters long; {}", kExample);
  compiled_ = std::make_shared<const Compiled>(text, RE2::Quiet);
  if (!compiled_->ok()) {
    throw Error("--metric '{}' is not a regular expression in RE2's syntax, which has no lookaround ({}); {}",
                text, compiled_->error(), kExample);
  }
  if (compiled_->NumberOfCapturingGroups() == 0)
    throw Error("--metric '{}' has no group in brackets for the figure; {}", text, kExample);
}

std::optional<Figure> FigurePattern::last_figure(std::string_view output) const {
  const double deadline_s = steady_s() + kMostSearchSeconds;
  for (std::string_view earlier = output; !earlier.empty();) {
    const size_t line_end = earlier.size();
    const OutputLine line = take_last_line(earlier);
    std::array<re2::StringPiece, 2> found;
    std::array<re2::StringPiece, 2> last;
    for (size_t at = 0; at < line.text.size();) {
      if (interrupts() > 0) return std::nullopt;
      if (steady_s() > deadline_s)
        throw Error("--metric searched it for {:g} s; simplify the pattern, or print less",
                    kMostSearchSeconds);
      if (!compiled_->Match(line.text, at, line.text.size(), RE2::UNANCHORED, found.data(), found.size()))
        break;
      at = found[0].data() - line.text.data() + std::max<size_t>(found[0].size(), 1);
      if (!found[0].empty() && (!line.cut || found[1].data() != line.text.data())) last = found;
    }
    if (last[0].empty()) continue;
    const Match match = match_in(line.text, last[0], last[1]);
    Figure figure = figure_of(match);
    check_not_stale(figure, line.text.substr(match.end).append(output.substr(line_end)));
    return figure;
  }
  return std::nullopt;
}

}  // namespace bench
