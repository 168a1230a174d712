#include "answers.h"
#include "base/price.h"
#include "bench/base/ranges.h"
#include "cost.h"
#include "results/published/figures.h"
#include "results/text/sweep_text.h"

namespace bench::report {
namespace {

constexpr Display kBrief;

/// The few columns that a person chooses by.
class SweepRows {
 public:
  SweepRows(const std::vector<Case>& cases, FieldNames fields, const std::optional<Price>& price)
      : cases_(cases), fields_(std::move(fields)), price_(price), shared_warnings_(cases[0].warnings()) {
    for (const Case& one : cases) {
      const std::set<std::string> own = one.warnings();
      std::erase_if(shared_warnings_, [&](const std::string& code) { return !own.contains(code); });
      if (!one.speed()) continue;
      in_tokens_ = in_tokens_ && one.typical().summary.tokens_per_s;
      add_once(cost_units_, cost_unit(one.typical()));
    }
    in_tokens_ = in_tokens_ && !cost_units_.empty();
  }

  std::string unit() const { return in_tokens_ ? "tokens/s" : traits_of(cases_[0].spec()).unit; }
  Reading speed(const Case& one) const {
    return one.speed() ? Reading(*one.speed() * scale(one)) : std::nullopt;
  }
  const std::set<std::string>& shared_warnings() const { return shared_warnings_; }
  bool has_costs() const { return price_ && cost_units_.size() == 1; }

  Table table() const {
    const Reading target = cases_[0].spec().target_accuracy;
    const std::string quality = quality_heading(cases_);
    std::vector<std::string> headings = fields_;
    headings.insert(headings.end(), {unit(), "95% interval", "ratio", "efficiency", "tokens/s", "p50", "p99",
                                     has_costs() ? "a " + cost_units_[0] : "", quality,
                                     fmt::format("to {:g}%", target.value_or(0)), "MFU", "memory", "notes"});
    Table table(headings, fields_.size(), /*last_is_text=*/true);
    for (const Case& one : cases_) table.add(row(one));
    table.drop_empty_columns();
    table.spare = {"MFU", "p99", quality, "memory", "ratio"};
    return table;
  }

 private:
  double scale(const Case& one) const { return in_tokens_ ? tokens_per_sample(one.typical()) : 1; }

  /// Empty for a model's only case.
  std::string ratio(const Case& one) const {
    const Case& first = first_rival_of(one, cases_);
    const auto is_rival = [&](const Case& other) {
      return &other != &first && other.spec().model == first.spec().model &&
             other.spec().data == first.spec().data;
    };
    if (one.spec().suite || !one.speed() || !first.speed() || std::ranges::none_of(cases_, is_rival))
      return "";
    return ratio_text(*speed(one) / *speed(first));
  }

  std::vector<std::string> row(const Case& one) const {
    const auto time = [&](Reading Summary::* member, double unit_s) {
      const Reading value = one.median(member);
      return value ? time_text(*value * unit_s) : "-";
    };
    const auto percent = [](Reading share) { return share ? figure(100 * *share, 0, "%") : "-"; };
    auto values = values_of(one.spec());
    auto cells = mapped(fields_, [&](const std::string& field) { return values[field]; });
    auto interval = one.interval();
    if (interval) interval = {interval->low * scale(one), interval->high * scale(one)};
    const auto scaling = one.spec().suite ? std::nullopt : scaling_of(one, cases_);
    const Reading cost = has_costs() ? cost_of(one, *price_) : std::nullopt;
    const auto memory = peak_memory_of(one);
    std::set<std::string> warnings = one.warnings();
    std::erase_if(warnings, [&](const std::string& code) { return shared_warnings_.contains(code); });
    cells.insert(cells.end(),
                 {kBrief.rate(speed(one)), kBrief.interval(interval), ratio(one),
                  percent(scaling ? Reading(scaling->efficiency) : std::nullopt),
                  kBrief.rate(in_tokens_ ? std::nullopt : one.rate(&Summary::tokens_per_s)),
                  time(&Summary::latency_ms_p50, 1e-3), time(&Summary::latency_ms_p99, 1e-3),
                  cost ? money_text(*cost, price_->currency) : "-",
                  one.spec().data == "synthetic" ? "" : quality_cell(one, mixed_).value_or("-"),
                  time(&Summary::time_to_target_s, 1), percent(one.rate(&Summary::mfu)),
                  memory ? size_text(static_cast<double>(*memory)) : "-", warnings_in_words(warnings)});
    return cells;
  }

  const std::vector<Case>& cases_;
  FieldNames fields_;
  std::optional<Price> price_;
  std::set<std::string> shared_warnings_;
  std::vector<std::string> cost_units_;
  bool in_tokens_ = true;
  bool mixed_ = has_mixed_metrics(cases_);
};

/// Where no case is another's rival.
std::string plain_headline(const std::vector<Case>& cases, const SweepRows& rows) {
  std::vector<double> speeds;
  for (const Case& one : cases) {
    if (const Reading speed = rows.speed(one)) speeds.push_back(*speed);
  }
  const Result& run = cases[0].typical();
  if (cases.size() == 1)
    return model_title(run) + ": " +
           (speeds.empty() ? outcome_of(run) : kBrief.rate(speeds[0]) + " " + rows.unit()) + ".";
  if (speeds.empty()) return "No case has a speed.";
  return fmt::format("{} of different work, at {} {}.", counted(std::ssize(cases), "case"),
                     kBrief.interval({{std::ranges::min(speeds), std::ranges::max(speeds)}}), rows.unit());
}

void add_published(const std::vector<Case>& cases, std::vector<std::string>& lines) {
  for (const Case& one : cases) {
    const Result& run = one.typical();
    for (const published::Figure& figure :
         one.speed() ? published::training_speeds(run) : std::vector<published::Figure>()) {
      add_once(lines, fmt::format("Others report {} {}/s a GPU for {}{}, by another recipe ({}).",
                                  kBrief.rate(figure.value), run.summary.tokens_per_s ? "tokens" : "samples",
                                  model_title(run), run.spec.precision == Precision::fp8 ? " in fp8" : "",
                                  split(figure.source, ',')[0]));
    }
  }
}

}  // namespace

Answer sweep_answer(const std::vector<Case>& cases, const std::optional<Price>& given) {
  const std::vector<Spec> specs = specs_of(cases);
  const std::optional<Price> price = given ? given : price_of(cases[0].typical());
  FieldNames fields = distinguishing_fields({specs}, varying_fields(specs, {"model", "engine", "suite"}));
  if (fields.empty() && specs[0].suite) fields = {"model"};  // its headline names no case
  const SweepRows rows(cases, fields, price);
  std::vector<std::string> lines = conclusions(cases, fields, kBrief);
  if (lines.empty()) lines.push_back(plain_headline(cases, rows));
  Answer answer{lines[0], rows.table(), {lines.begin() + 1, lines.end()}};
  if (cases.size() == 1 && !cases[0].speed()) answer.table.reset();
  for (const Case* one : price && !rows.has_costs() ? costed_cases(cases) : std::vector<const Case*>()) {
    answer.lines.push_back(
        fmt::format("{} (batch {}) costs {}, at {}.",
                    capitalised(trim(one->spec().engine + " " + model_title(one->typical()))),
                    one->spec().batch_size, cost_text(*one, *price), price_text(*price, one->typical())));
  }
  if (rows.has_costs())
    answer.lines.push_back("Costs are at " + price_text(*price, cases[0].typical()) + ".");
  if (!rows.shared_warnings().empty())
    answer.lines.push_back((cases.size() > 1 ? "In every case: " : "Beware: ") +
                           warnings_in_words(rows.shared_warnings()) + ".");
  add_published(cases, answer.lines);
  if (const auto& verdict = cases[0].typical().verdict; verdict && cases.size() == 1 && cases[0].speed())
    answer.lines.push_back(advice_line(*verdict));
  std::vector<std::string> settings = shared_settings(cases, kBrief);
  if (specs[0].suite) settings[0].clear();
  std::erase(settings, "");
  answer.lines.push_back(join(settings, "; "));
  return answer;
}

}  // namespace bench::report
