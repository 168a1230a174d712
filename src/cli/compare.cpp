#include <algorithm>

#include "bench/report/result_file.h"
#include "commands.h"
#include "gate.h"

namespace bench::cli {
namespace {

/// One side for each value of the fields.
std::vector<Side> split_by(const Side& whole, const FieldNames& fields) {
  std::vector<Side> sides;
  for (const Result& run : whole.runs) {
    const std::string name = whole.name + ", " + describe(run.spec, fields);
    auto side = std::ranges::find(sides, name, &Side::name);
    if (side == sides.end()) side = sides.insert(side, {.name = name, .cut_short = whole.cut_short});
    side->runs.push_back(run);
  }
  return sides;
}

}  // namespace

Exit compare_command(const Arguments& arguments, Context& context) {
  Flags flags("bench compare",
              "Says whether saved results are faster or slower than the first, and how surely.",
              "Examples:\n"
              "  bench compare old.json new.json --fail-slower 5%\n"
              "  bench compare cpu.json gpu.json --vary device\n"
              "  bench compare sweep.json --vary engine\n");
  const Arguments& files =
      flags.add_words("FILES", "The baseline, then the others; or one sweep, with --vary");
  const GateOptions gate{flags};
  if (!flags.parse(arguments, context.out)) return Exit::ok;
  CompareOptions options = gate.compare_options();

  std::vector<Side> sides;
  for (const std::string& file : files) {
    Side& side = sides.emplace_back(Side{file, report::ResultFile::read(file).runs()});
    side.cut_short = is_cut_short(side.runs);
  }
  if (sides.size() == 1) sides = split_by(sides[0], options.vary);
  if (sides.size() < 2)
    throw Error("compare needs two result files, or one sweep and a setting that it varies, as --vary");

  options.candidates = std::ssize(sides) - 1;
  std::vector<Comparison> comparisons;
  for (size_t i = 1; i < sides.size(); ++i) comparisons.push_back(compare(sides[0], sides[i], options));
  return gate.conclude(comparisons, context);
}

}  // namespace bench::cli
