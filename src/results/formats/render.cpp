#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "formats.h"
#include "results/answers/answers.h"
#include "results/text/comparison_text.h"
#include "results/text/health_text.h"
#include "results/text/ranking_text.h"
#include "results/text/run_text.h"
#include "results/text/sweep_text.h"

namespace bench::report {
namespace {

std::string joined(std::vector<std::string> blocks, const Display& display) {
  std::erase(blocks, "");
  return wrapped(join(blocks, "\n"), display.columns);
}

std::string runs_text(const ResultFile& file, const Display& display) {
  const Runs& runs = file.runs();
  if (const auto& health = file.health()) {
    std::string answer = acceptance_answer(*health, health->label, runs).text(display.columns);
    if (!display.verbose) return answer;
    return joined(
        {answer, health_text(*health, display.columns), runs.empty() ? "" : sweep_table(runs, display)},
        display);
  }
  if (runs.size() == 1 && traits_of(runs[0].spec).epochs) return kTextStyle.whole(runs, display);
  if (runs.empty() || traits_of(runs[0].spec).view != nullptr)
    return wrapped(sweep_table(runs, display), display.columns);
  return joined(
      {sweep_answer(cases_of(runs)).text(display.columns), display.verbose ? sweep_table(runs, display) : ""},
      display);
}

std::string pair_text(const Comparison& comparison, const Display& display) {
  constexpr size_t kLongName = 24;  // as a command line is
  std::string a = comparison.name_a;
  std::string b = comparison.name_b;
  // The parts of one sweep both begin with its file's name.
  if (const size_t comma = a.find(", ");
      comma != std::string::npos && a != b && b.starts_with(a.substr(0, comma + 2))) {
    a.erase(0, comma + 2);
    b.erase(0, comma + 2);
  }
  const bool named = std::max(column_count(a), column_count(b)) <= kLongName;
  const Answer answer = comparison_answer(comparison, named ? a : "A", named ? b : "B");
  return display.verbose ? printable(answer.headline) + "\n\n" + comparison_text(comparison, display)
                         : answer.text(display.columns);
}

}  // namespace

const std::vector<std::string>& format_names() {
  static const std::vector<std::string> names = {"text", "classic", "json", "csv", "markdown", "github"};
  return names;
}

std::string render(const ResultFile& file, const std::string& format, const Display& display,
                   const LayerView& view) {
  const Runs& runs = file.runs();
  if (format == "json") return file.json();
  if (format == "csv") return csv(runs);
  if (format == "github") return github_json(runs);
  if (format == "classic") return kClassicStyle.whole(runs);
  if (format == "markdown") return sweep_table(runs, kMarkdown) + layer_tables(runs, view, kMarkdown);
  return runs_text(file, display) + layer_tables(runs, view, display);
}

std::string render(const std::vector<Comparison>& comparisons, const std::string& format,
                   const Display& display, const Standings& standings) {
  if (format == "json") return comparisons_json(comparisons, standings);
  if (format == "markdown") {
    auto blocks = mapped(comparisons, [](const Comparison& one) { return comparison_text(one, kMarkdown); });
    blocks.push_back(standings_text(standings, kMarkdown));
    return joined(blocks, kMarkdown);
  }
  constexpr size_t kMostPairs = 5;  // beside a trend
  const bool gated = !comparisons.empty() && comparisons[0].options.fail_slower;
  const bool with_pairs =
      gated || display.verbose ||
      (!standings.ranks_machines() && (standings.trends.empty() || comparisons.size() <= kMostPairs));
  auto blocks = mapped(standings_answers(standings),
                       [&](const Answer& answer) { return answer.text(display.columns); });
  if (display.verbose) blocks.push_back(standings_text(standings, display));
  auto pairs = with_pairs
                   ? mapped(comparisons, [&](const Comparison& one) { return pair_text(one, display); })
                   : std::vector<std::string>{
                         comparisons.empty() ? "" : "--verbose compares the files case by case.\n"};
  // A gate's output ends with its verdict.
  blocks.insert(gated || standings.lead() ? blocks.end() : blocks.begin(), pairs.begin(), pairs.end());
  return joined(blocks, display);
}

std::string render(const HealthReport& report, const Display& display) {
  return joined({health_answer(report, report.label).text(display.columns),
                 display.verbose ? health_text(report, display.columns) : ""},
                display);
}

}  // namespace bench::report
