#include <algorithm>
#include <span>

#include "commands.h"
#include "gate.h"
#include "saved_files.h"

namespace bench::cli {
namespace {

/// One side for each value of the fields.
std::vector<Side> split_by(const Side& whole, const FieldNames& fields) {
  std::vector<Side> sides;
  for (const Result& run : whole.runs) {
    const std::string name = whole.name + ", " + describe(run.spec, fields);
    auto side = std::ranges::find(sides, name, &Side::name);
    if (side == sides.end())
      side = sides.insert(side, {.name = name, .cut_short = whole.cut_short, .price = whole.price});
    side->runs.push_back(run);
  }
  return sides;
}

}  // namespace

Exit compare_command(const Arguments& arguments, Context& context) {
  Flags flags("bench compare",
              "Says how surely saved results differ from the first, and ranks their machines.",
              "Examples:\n"
              "  bench compare old.json new.json --fail-slower 5%\n"
              "  bench compare cpu.json gpu.json --vary device\n"
              "  bench compare a.json b.json c.json --price '$2.50,$1.10,$0.40'\n"
              "  bench compare sweep.json --vary engine\n");
  const Arguments& files =
      flags.add_words("FILES", "The baseline, then the others; or one sweep, with --vary");
  const Flag& prices = add_prices(flags);
  const GateOptions gate{flags};
  if (!flags.parse(arguments, context.out)) return Exit::ok;
  CompareOptions options = gate.compare_options();

  auto [sides, health] = read_saved(files, prices);
  // A gate's output ends with its verdict, unless more was asked for.
  const bool ranks = prices.given || !health.empty() || (sides.size() > 1 && !options.fail_slower);
  if (sides.size() == 1 && (health.empty() || !options.vary.empty()))
    sides = split_by(sides[0], options.vary);
  if (sides.size() < 2 && (health.empty() || options.fail_slower))
    throw Error("compare needs two result files, or one sweep and a setting that it varies, as --vary");

  options.candidates = std::ssize(sides) - 1;
  const Standings standings = ranks ? standings_of(sides, health, options.vary) : Standings();
  // Among many files, those that hold other work than the first have their own ranking, or are named in it.
  const bool lenient =
      !options.fail_slower && sides.size() > 2 && (standings.ranks_machines() || !standings.trends.empty());
  std::vector<Comparison> comparisons;
  for (const Side& side : std::span(sides).subspan(std::min<size_t>(1, sides.size()))) {
    try {
      Comparison comparison = compare(sides[0], side, options);
      if (!lenient || comparison.unlike.empty()) comparisons.push_back(std::move(comparison));
    } catch (const Error&) {
      if (!lenient || side.runs.empty() || sides[0].runs.empty()) throw;
    }
  }
  return gate.conclude(comparisons, context, standings);
}

}  // namespace bench::cli
