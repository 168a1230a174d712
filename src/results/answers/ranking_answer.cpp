#include "answers.h"
#include "base/price.h"
#include "bench/base/ranges.h"
#include "cost.h"
#include "results/text/ranking_text.h"
#include "troubles.h"

namespace bench::report {
namespace {

constexpr Display kBrief;

class RankingAnswer {
 public:
  RankingAnswer(const Standings& standings, const Ranking& ranking)
      : standings_(standings),
        ranking_(ranking),
        pick_(pick_in(standings, ranking)),
        first_(ranking.bases.begin()->second),
        one_case_(first_.cases.size() == 1) {
    if (ranking.currencies.size() == 1) currency_ = *ranking.currencies.begin();
    if (ranking.places.contains(Measure::money)) costed_ = costed_cases(first_.cases);
  }

  std::string headline() const {
    using enum Pick::Kind;
    if (pick_.kind == none) return "Choose none of these machines as they are.";
    const std::string& chosen = name(pick_.machine);
    const std::string cost = one_case_ && !costed_.empty() ? cost_cell(pick_.machine, *costed_[0]) : "-";
    const std::string unit = cost_unit(*first_.run);
    if (ranking_.entrants() == 1 && cost != "-") return fmt::format("{}: {} for a {}.", chosen, cost, unit);
    if (ranking_.entrants() == 1) return chosen + " is the only machine here.";
    if (pick_.kind == alone)
      return fmt::format("Choose {}: it alone ran {}.", chosen,
                         ranking_.bases.size() > 1 ? "the work and failed no check" : "all of the work");

    const Place& own = place_of(pick_.machine, pick_.places);
    const Place& next = pick_.places[&own == pick_.places.data() ? 1 : 0];
    const std::string& rival = name(next.machine);
    const std::string saving = fmt::format("{:.0f}%", 100 * (1 - next.value / own.value));
    const std::string times = ratio_text(own.value / next.value) + "x as fast as " + rival;
    if (pick_.kind == fastest_of_tie)
      return fmt::format("Rent {}: it is faster than {}, at about the same cost.", chosen, rival);
    if (pick_.kind == tie)
      return fmt::format("{} and {} cannot be told apart for {}.", chosen, name(pick_.level[1].machine),
                         pick_.by_money ? "the money" : "speed");
    if (pick_.kind == single_run)
      return fmt::format("{} measured {}, but one run may be noise.", chosen,
                         pick_.by_money ? saving + " cheaper than " + rival : times);
    if (!pick_.by_money) return fmt::format("Choose {}: it is {}{}.", chosen, times, range(next, own));
    if (one_case_)
      return fmt::format("Rent {}: {} for a {}, {} less than {}.", chosen, cost, unit, saving, rival);
    return fmt::format("Rent {}: the same work costs {} less than on {}.", chosen, saving, rival);
  }

  Table table() const {
    const bool in_tokens = one_case_ && first_.run->summary.tokens_per_s;
    const bool checked =
        !standings_.other_health.empty() ||
        std::ranges::any_of(standings_.machines, [](const Entrant& one) { return !one.health.empty(); });
    std::vector<std::string> headings = {"machine", in_tokens ? "tokens/s" : ranking_.unit, "an hour"};
    for (const Case* one : costed_) headings.push_back("a " + cost_unit(one->typical()));
    headings.emplace_back("health");
    Table table(headings, 1, /*last_is_text=*/true);
    for (const size_t machine : order()) {
      const Entrant& entrant = standings_.machines[machine];
      const auto basis = ranking_.bases.find(machine);
      std::vector<std::string> row = {
          entrant.name, "-",
          entrant.price ? money_text(entrant.price->hourly, entrant.price->currency) : "-"};
      if (basis != ranking_.bases.end()) {
        row[1] = kBrief.rate(place_of(machine, ranking_.places.at(Measure::speed)).value *
                             (in_tokens ? tokens_per_sample(*basis->second.run) : 1));
      }
      for (const Case* one : costed_) row.push_back(cost_cell(machine, *one));
      row.push_back(
          checked ? health_cell(mapped(entrant.health, [](const HealthFile* file) { return &file->report; }))
                  : "");
      table.add(row);
    }
    for (const HealthFile* file : standings_.other_health) {
      std::vector<std::string> row(headings.size(), "-");
      row.front() = file->subject();
      row.back() = health_cell({&file->report});
      table.add(row);
    }
    table.drop_empty_columns();
    table.spare = {"an hour"};
    return table;
  }

  std::vector<std::string> lines() const {
    std::vector<std::string> lines = {speed_line()};
    if (pick_.kind == Pick::Kind::single_run || pick_.kind == Pick::Kind::tie)
      lines.emplace_back("More runs may tell: raise --repeat, to 5 or more.");
    std::map<std::string, std::vector<std::string>> by_caution;
    for (const auto& [machine, basis] : ranking_.bases) {
      const std::optional<Price>& price = standings_.machines[machine].price;
      if (!basis.warnings.empty()) by_caution[warnings_in_words(basis.warnings)].push_back(name(machine));
      if (!costed_.empty() && !price) by_caution["no price was given"].push_back(name(machine));
      if (!costed_.empty() && price && price->currency != currency_)
        by_caution["the price has no currency, and is taken as " + currency_].push_back(name(machine));
    }
    for (const auto& [caution, names] : by_caution)
      lines.push_back(fmt::format("On {}: {}.", listed(names), caution));
    std::ranges::move(absences_text(standings_, ranking_), std::back_inserter(lines));
    lines.push_back(method_text(ranking_, kBrief) + scope());
    return lines;
  }

 private:
  const std::string& name(size_t machine) const { return standings_.machines[machine].name; }

  /// The choice, the other sound machines, and last those that failed or have no figure.
  std::vector<size_t> order() const {
    std::vector<size_t> machines;
    if (pick_.kind != Pick::Kind::none) machines.push_back(pick_.machine);
    for (const auto* places : {&pick_.places, &pick_.by_speed, &ranking_.places.at(Measure::speed)}) {
      for (const Place& place : *places) add_once(machines, place.machine);
    }
    for (size_t machine = 0; machine < standings_.machines.size() && ranking_.entrants() > 1; ++machine)
      add_once(machines, machine);
    return machines;
  }

  /// A machine that failed is no bargain at any price.
  std::string cost_cell(size_t machine, const Case& costed) const {
    const Entrant& entrant = standings_.machines[machine];
    const auto basis = ranking_.bases.find(machine);
    if (!entrant.price || basis == ranking_.bases.end() || !entrant.checks(Outcome::failed).empty())
      return "-";
    const std::vector<Case>& cases = basis->second.cases;
    const auto own = std::ranges::find_if(cases, [&](const Case& one) {
      const Spec& spec = costed.spec();
      return one.spec().model == spec.model && one.spec().engine == spec.engine &&
             one.spec().batch_size == spec.batch_size && one.spec().parameters == spec.parameters;
    });
    const Reading cost =
        one_case_ ? cost_at(place_of(machine, ranking_.places.at(Measure::money)).value, *basis->second.run)
        : own != cases.end() ? cost_of(*own, *entrant.price)
                             : std::nullopt;
    return cost ? money_text(*cost, currency_) : "-";
  }

  /// " (1.24 to 1.37)".
  std::string range(const Place& slower, const Place& faster) const {
    const auto interval = judge_places(slower, faster, ranking_.bases.size()).interval;
    return interval ? fmt::format(" ({} to {})", ratio_text(interval->low), ratio_text(interval->high)) : "";
  }

  /// What a choice for the money means for the speed.
  std::string speed_line() const {
    if (!pick_.by_money) return "";
    const Place& fastest = pick_.by_speed[0];
    const Place& other =
        fastest.machine == pick_.machine ? pick_.by_speed[1] : place_of(pick_.machine, pick_.by_speed);
    const bool sure = !contains(fastest.level_with, other.machine);
    return fmt::format("{} {} {}x as fast as {}{}{}.", name(fastest.machine), sure ? "is" : "measured",
                       ratio_text(fastest.value / other.value), name(other.machine), range(other, fastest),
                       sure ? "" : ", which may be noise");
  }

  std::string scope() const {
    std::string text;
    if (!one_case_ && !costed_.empty()) {
      const auto titles = mapped(costed_, [&](const Case* one) {
        return one->spec().suite
                   ? one->spec().engine + " " + model_title(one->typical())
                   : describe(one->spec(), distinguishing_fields({specs_of(first_.cases)}, {"model"}));
      });
      text = " The costs are of " + listed(titles) + ".";
    }
    if (std::ranges::none_of(ranking_.bases,
                             [](const auto& entry) { return entry.second.run->share_of_price() < 1; }))
      return text;
    return fmt::format("{} All is for {} of each machine{}.", text, counted(first_.run->spec.ranks, "GPU"),
                       costed_.empty() ? "" : ", at its share of the price");
  }

  const Standings& standings_;
  const Ranking& ranking_;
  Pick pick_;
  const Ranking::Basis& first_;
  bool one_case_;
  std::string currency_;
  std::vector<const Case*> costed_;
};

}  // namespace

Answer ranking_answer(const Standings& standings, const Ranking& ranking) {
  const RankingAnswer answer(standings, ranking);
  return {answer.headline(), answer.table(), answer.lines()};
}

}  // namespace bench::report
