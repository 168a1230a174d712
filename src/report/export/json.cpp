#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "bench/core/ranges.h"
#include "bench/core/text.h"
#include "bench/report/comparison_text.h"
#include "bench/report/formats.h"
#include "bench/report/wording.h"

namespace bench::report {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(const Comparison& comparison) {
  Json cases = Json::array();
  for (const Comparison::Row& row : comparison.rows) {
    const stats::Judgement judgement = row.judgement.value_or(stats::Judgement{.ratio = NAN});
    cases.push_back(
        {{"name", row.name},
         {"a", row.a},
         {"b", row.b},
         {"ratio", judgement.ratio},
         {"interval", judgement.interval ? Json{judgement.interval->low, judgement.interval->high} : Json()},
         {"verdict", outcome_text(row)},
         {"more_repeats", judgement.more_repeats ? Json(*judgement.more_repeats) : Json()},
         {"fails_gate", comparison.fails_gate(row)},
         {"warnings", row.warnings}});
  }
  return {{"a", comparison.name_a},
          {"b", comparison.name_b},
          {"shared", comparison.shared},
          {"margin", comparison.margin()},
          {"cases", cases},
          {"differences", comparison.differences},
          {"warnings", comparison.warnings},
          {"fails_gate", comparison.fails_gate()}};
}

}  // namespace

std::string github_json(const Runs& runs) {
  auto entries = Json::array();
  const auto add = [&](const std::string& name, const std::string& unit, double value,
                       const std::optional<stats::Interval>& interval, const std::string& extra) {
    auto& entry = entries.emplace_back(Json{{"name", printable(name)}, {"unit", unit}, {"value", value}});
    if (interval) entry["range"] = fmt::format("± {:.1f}", (interval->high - interval->low) / 2);
    entry["extra"] = printable(extra);
  };
  // The action follows a series by its name, so a name holds all that defines the work, and no label. It
  // has no digest either, since a series is there to follow a file as it changes.
  const std::vector<Case> cases = cases_of(runs);
  FieldNames fields = work_fields(specs_of(cases));
  std::erase_if(fields, [](const std::string& field) { return field.ends_with("_digest"); });
  fields = distinguishing_fields({specs_of(cases)}, fields);
  for (const Case& one : cases) {
    if (!one.speed()) continue;
    add(describe(one.spec(), fields), traits_of(one.spec()).unit, *one.speed(), one.interval(),
        trim(fmt::format("geometric mean of {} on {} {}", one.speeds().size(), device_title(one.typical()),
                         one.spec().label)) +
            warnings_text(one.warnings()));
  }
  if (const auto score = score_of(runs)) {
    add(fmt::format("suite {} score {}", score->suite, runs[0].spec.device), "points", score->value,
        score->interval, device_title(runs[0]) + warnings_text(score->warnings));
  }
  return entries.dump(2) + "\n";
}

std::string comparisons_json(const std::vector<Comparison>& comparisons) {
  const Json all = {{"comparisons", mapped(comparisons, json_of)}};
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace bench::report
