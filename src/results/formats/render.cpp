#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "formats.h"
#include "results/text/comparison_text.h"
#include "results/text/ranking_text.h"
#include "results/text/run_text.h"

namespace bench::report {

const std::vector<std::string>& format_names() {
  static const std::vector<std::string> names = {"text", "classic", "json", "csv", "markdown", "github"};
  return names;
}

std::string render(const ResultFile& file, const std::string& format, const LayerView& view) {
  const Runs& runs = file.runs();
  if (format == "json") return file.json();
  if (format == "csv") return csv(runs);
  if (format == "github") return github_json(runs);
  if (format == "classic") return kClassicStyle.whole(runs);
  const bool markdown = format == "markdown";
  const bool by_epoch = !markdown && runs.size() == 1 && traits_of(runs[0].spec).epochs;
  return (by_epoch ? kTextStyle.whole(runs) : sweep_table(runs, markdown)) +
         layer_tables(runs, view, markdown);
}

std::string render(const std::vector<Comparison>& comparisons, const std::string& format,
                   const Standings& standings) {
  if (format == "json") return comparisons_json(comparisons, standings);
  const auto text_of = [&](const Comparison& one) { return comparison_text(one, format == "markdown"); };
  std::vector<std::string> blocks = mapped(comparisons, text_of);
  blocks.push_back(standings_text(standings, format == "markdown"));
  std::erase(blocks, "");
  return join(blocks, "\n");
}

}  // namespace bench::report
