#include "gate.h"

#include <algorithm>
#include <ostream>

#include "bench/base/text.h"
#include "bench/models/catalogue.h"
#include "results/text/comparison_text.h"

namespace bench::cli {
namespace {

const std::vector<Choice> kFormats = {{"text"}, {"markdown", {"md"}}, {"json"}};

}  // namespace

FieldNames varied_fields(const Flag& vary) {
  std::vector<Spec> specs;
  for (const Model& model : catalogue()) {
    Spec& spec = specs.emplace_back();
    for (const Default& one : model.recipes[0].parameters) spec.parameters[one.parameter.key()] = one.value;
  }
  std::vector<Choice> fields;
  for (const Field& field : fields_of(with_keys_of({}, specs))) {
    if (field.name != "suite") fields.push_back({field.name, {replace_all(field.name, "_", "-")}});
  }
  return vary.given ? vary.choices(fields) : FieldNames();
}

CompareOptions GateOptions::compare_options() const {
  format.choice(kFormats);
  CompareOptions options;
  if (const auto percent = fail_slower.percentage()) options.fail_slower = *percent / 100;
  options.fail_inconclusive = !pass_inconclusive.on();
  for (const Flag* contrary : {&fail_inconclusive, &strict}) {
    if (pass_inconclusive.on() && contrary->on())
      throw Error("--pass-inconclusive and --{} contradict each other; drop one", contrary->name);
  }
  if (pass_inconclusive.on() && !options.fail_slower)
    throw Error("--pass-inconclusive needs a gate; add --fail-slower 5%");
  if (fail_inconclusive.on() && !options.fail_slower) options.fail_slower = stats::Rules().margin;
  options.vary = varied_fields(vary);
  return options;
}

Exit GateOptions::conclude(const std::vector<Comparison>& comparisons, Context& context,
                           const Standings& standings) const {
  for (const Comparison& comparison : comparisons) {
    if (comparison.unlike.empty() || comparison.options.fail_slower)
      continue;  // under a gate, these are missing cases
    throw Error("'{}' and '{}' have no case in common, since {}", comparison.name_a, comparison.name_b,
                report::unlike_text(comparison.unlike));
  }
  context.out << report::render(comparisons, format.choice(kFormats), {context.columns, verbose.on()},
                                standings);
  if (std::ranges::any_of(comparisons, [](const auto& comparison) { return comparison.fails_gate(); }))
    return Exit::regression;
  for (const Comparison& comparison : comparisons) {
    if (const auto reason = report::why_undecided(comparison))
      throw Error("the gate is not decided, because " + *reason);
  }
  const bool doubtful =
      standings.has(Outcome::failed) || standings.has(Outcome::doubtful) ||
      std::ranges::any_of(comparisons, [](const auto& comparison) { return !comparison.warnings.empty(); });
  if (doubtful && strict.on()) throw Error("failed under --strict, because of the warnings", Exit::failed);
  return Exit::ok;
}

}  // namespace bench::cli
