#include <fmt/format.h>

#include "bench/base/text.h"
#include "cells.h"
#include "results/text/wording.h"

namespace bench::function {
namespace {

/// With one run a cell there is no interval, so a lead this small is taken for noise.
constexpr double kLeastLead = 1.05;

/// None unless both were measured at some batch size.
std::optional<std::string> crossover(const FunctionCells& cells, const std::string& method,
                                     const std::string& rival) {
  std::optional<int64_t> since;
  std::optional<int64_t> last;
  std::vector<std::string> earlier;
  for (const auto& [batch, row] : cells.by_batch) {
    if (!cells.speed(batch, method) || !cells.speed(batch, rival)) continue;
    last = batch;
    const stats::Judgement judgement =
        stats::judge_independent(row.at(rival)->speeds(), row.at(method)->speeds(), {});
    const bool ahead =
        judgement.interval ? judgement.verdict == stats::Verdict::faster : judgement.ratio > kLeastLead;
    if (ahead) earlier.push_back(std::to_string(batch));
    since = ahead ? since.value_or(batch) : std::optional<int64_t>();
  }
  if (!last) return std::nullopt;
  if (since) return fmt::format("{} overtakes {} from batch {}", method, rival, *since);
  return earlier.empty() ? fmt::format("{} does not overtake {} up to batch {}", method, rival, *last)
                         : fmt::format("{} leads {} only at batch {}", method, rival, join(earlier, ", "));
}

}  // namespace

std::vector<std::string> crossovers_of(const FunctionCells& cells) {
  std::vector<std::string> lines;
  for (const std::string& method : cells.methods) {
    for (const char* rival : {"serial", "parallel", "simd"}) {
      // Whether a GPU is worth having is a question about the CPU at its best.
      const auto text = method != rival && (method == "cuda" || rival == std::string("serial"))
                            ? crossover(cells, method, rival)
                            : std::nullopt;
      if (text) lines.push_back(*text);
    }
  }
  return lines;
}

std::vector<std::string> crossovers(const std::vector<Case>& cases) {
  std::vector<std::string> lines;
  for (const FunctionCells& cells : functions_of(cases)) {
    const std::vector<std::string> own = crossovers_of(cells);
    if (!own.empty())
      lines.push_back(fmt::format("{}: {}{}.", cells.typical->spec.model, join(own, "; "),
                                  report::warnings_text(cells.warnings())));
  }
  return lines;
}

}  // namespace bench::function
