#include "published_text.h"

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "results/published/figures.h"
#include "results/published/limits.h"
#include "wording.h"

namespace bench::report {
namespace {

using published::Figure;

std::string beside(const Figure& figure, const std::string& theirs, const std::string& ours) {
  return fmt::format("by others, for {}: {}{}. From {}", figure.subject, theirs,
                     ours.empty() ? "" : "; ours is " + ours, published::provenance(figure));
}

std::string share_of(const Figure& figure, double ours) {
  return fmt::format("{:.0f}% of that", 100 * ours / figure.value);
}

}  // namespace

std::vector<std::string> published_lines(const std::vector<Case>& cases) {
  struct Beside {
    Figure figure;
    const char* unit;
    std::vector<std::string> ours;
  };
  std::vector<Beside> found;
  std::vector<std::string> unlisted;
  std::map<std::string, std::vector<Spec>> by_model;
  for (const Case& one : cases) {
    if (published::is_comparable(one.typical())) by_model[one.spec().model].push_back(one.spec());
  }
  const FieldNames fields =
      distinguishing_fields(mapped(by_model, [](const auto& entry) { return entry.second; }));
  for (const Case& one : cases) {
    const Result& run = one.typical();
    if (!one.speed() || !published::is_comparable(run)) continue;
    const std::vector<Figure> figures = published::training_speeds(run);
    if (figures.empty())
      add_once(unlisted,
               fmt::format("{}{} on the {}", run.model.title,
                           run.spec.precision == Precision::fp8 ? " in fp8" : "", *run.machine.gpu));
    const Reading tokens = one.rate(&Summary::tokens_per_s);
    const double ours = tokens.value_or(*one.speed()) / static_cast<double>(run.spec.ranks);
    for (const Figure& figure : figures) {
      auto entry = std::ranges::find(found, figure, &Beside::figure);
      if (entry == found.end()) entry = found.insert(entry, {figure, tokens ? "tokens/s" : "samples/s"});
      const std::string name = describe(run.spec, fields);
      entry->ours.push_back(
          fmt::format("{}, {}{}", rate(ours), share_of(figure, ours), name.empty() ? "" : " (" + name + ")"));
    }
  }
  auto lines = mapped(found, [](const Beside& one) {
    return beside(one.figure, fmt::format("{} {} a GPU", rate(one.figure.value), one.unit),
                  join(one.ours, ", and "));
  });
  if (!unlisted.empty()) lines.push_back("by others: bench lists no speed for " + one_of(unlisted));
  return lines;
}

std::vector<std::string> published_lines(const Ceilings& ceilings) {
  using enum published::Kind;
  if (!ceilings.machine.gpu || !published::is_possible(ceilings)) return {};
  const std::string& gpu = *ceilings.machine.gpu;
  const Precision precision =
      published::figure_of(peak, gpu, Precision::bf16) ? Precision::bf16 : Precision::fp16;
  const auto ours = std::ranges::find(ceilings.matrix, precision, &MatrixRate::precision);
  std::vector<std::string> lines;
  for (const auto& [kind, what] :
       {std::pair(peak, "at its peak"), {matrix, "in a short run"}, {sustained, "sustained"}}) {
    const auto figure = published::figure_of(kind, gpu, precision);
    if (!figure) continue;
    const bool alike = ours != ceilings.matrix.end() && kind != sustained;  // a ceiling is a short run's
    lines.push_back(
        beside(*figure, flops_text(figure->value) + " " + what,
               alike ? share_of(*figure, ours->flops_per_s) + " in " + to_string(precision) : ""));
  }
  const auto in_fp8 = std::ranges::find(ceilings.matrix, Precision::fp8, &MatrixRate::precision);
  if (const auto figure = published::figure_of(peak, gpu, Precision::fp8);
      figure && in_fp8 != ceilings.matrix.end()) {
    lines.push_back(beside(*figure, flops_text(figure->value) + " at its peak in fp8",
                           share_of(*figure, in_fp8->flops_per_s)));
  }
  if (const auto figure = published::figure_of(memory, gpu)) {
    lines.push_back(beside(*figure, rate(figure->value / 1e9) + " GB/s of memory",
                           share_of(*figure, ceilings.memory_bytes_per_s)));
  }
  if (lines.empty()) lines.push_back("by others: bench lists no figure for the " + gpu);
  return lines;
}

}  // namespace bench::report
