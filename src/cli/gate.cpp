#include "gate.h"

#include <fmt/format.h>

#include <algorithm>
#include <ostream>

#include "bench/core/text.h"

namespace bench::cli {
namespace {

const std::vector<Choice> kFormats = {{"text"}, {"markdown", {"md"}}, {"json"}};

}  // namespace

report::FieldNames varied_fields(const Flag& vary) {
  std::vector<Choice> fields;
  for (const Field& field : fields_of(Spec())) {
    if (field.name != "suite") fields.push_back({field.name, {replace_all(field.name, "_", "-")}});
  }
  return vary.given ? vary.choices(fields) : report::FieldNames();
}

report::CompareOptions GateOptions::compare_options() const {
  format.choice(kFormats);
  report::CompareOptions options;
  if (const auto percent = fail_slower.percentage()) options.fail_slower = *percent / 100;
  options.fail_inconclusive = fail_inconclusive.on() || strict.on();
  if (fail_inconclusive.on() && !options.fail_slower) options.fail_slower = stats::Rules().margin;
  options.vary = varied_fields(vary);
  return options;
}

Exit GateOptions::conclude(const std::vector<report::Comparison>& comparisons, Context& context) const {
  for (const report::Comparison& comparison : comparisons) {
    if (comparison.unlike.empty() || comparison.options.fail_slower)
      continue;  // under a gate, these are missing cases
    throw Error(fmt::format("'{}' and '{}' have no case in common, since {}", comparison.name_a,
                            comparison.name_b, report::unlike_text(comparison.unlike)));
  }
  context.out << report::render(comparisons, format.choice(kFormats));
  if (std::ranges::any_of(comparisons, [](const auto& comparison) { return comparison.fails_gate(); }))
    return Exit::regression;
  for (const report::Comparison& comparison : comparisons) {
    if (const auto reason = comparison.why_undecided())
      throw Error("the gate could not have failed, because " + *reason);
  }
  const bool doubtful =
      std::ranges::any_of(comparisons, [](const auto& comparison) { return !comparison.warnings.empty(); });
  if (doubtful && strict.on()) throw Error("failed under --strict, because of the warnings", Exit::failed);
  return Exit::ok;
}

}  // namespace bench::cli
