// The sentence that a ranking comes down to.
#include "bench/core/ranges.h"
#include "bench/core/text.h"
#include "bench/report/ranking_text.h"

namespace bench::report {
namespace {

constexpr size_t kMostNames = 3;

std::vector<std::string> few_of(std::vector<std::string> names) {
  if (names.size() <= kMostNames) return names;
  const size_t others = names.size() - kMostNames + 1;
  names.resize(kMostNames - 1);
  names.push_back(fmt::format("{} others", others));
  return names;
}

std::vector<Place> sound_places(const Standings& standings, const Ranking& ranking, Measure measure) {
  std::vector<Place> places =
      ranking.places.contains(measure) ? ranking.places.at(measure) : std::vector<Place>();
  std::erase_if(places, [&](const Place& place) {
    return !standings.machines[place.machine].checks(Outcome::failed).empty();
  });
  return places;
}

/// For two or more.
std::string choice_among(const std::vector<Place>& places, Measure measure, const Standings& standings) {
  const auto name = [&](const Place& place) { return standings.machines[place.machine].name; };
  const Place& first = places[0];
  const bool by_money = measure == Measure::money;
  const std::string lead = fmt::format("{}x as {} as {}", ratio_text(first.value / places[1].value),
                                       by_money ? "many samples for the money" : "fast", name(places[1]));
  std::vector<std::string> rivals;
  bool single_runs = !first.interval;
  for (const Place& place : places) {
    if (!contains(first.level_with, place.machine)) continue;
    rivals.push_back(name(place));
    single_runs = single_runs || !place.interval;
  }
  if (rivals.empty()) {
    return fmt::format("{} {}: it {} {}{}", by_money ? "Choose" : "For speed, choose", name(first),
                       by_money ? "trains" : "is", lead, places.size() > 2 ? ", the next best" : "");
  }
  return fmt::format("{} measured best, {}{}, but is not clearly ahead of {}{}", name(first),
                     by_money ? "with " : "", lead, listed(few_of(rivals)),
                     single_runs ? ", since a single run gives no interval" : "");
}

/// What the best for the money gives up.
std::string beside_speed(size_t chosen, const std::vector<Place>& by_speed, const Standings& standings) {
  const Place& own = *std::ranges::find(by_speed, chosen, &Place::machine);
  const Place& fastest = by_speed[0];
  if (fastest.machine == chosen) return own.worst == 1 ? ", and it is also the fastest" : "";
  return fmt::format("; if time matters more, {} {} {}x as fast", standings.machines[fastest.machine].name,
                     contains(own.level_with, fastest.machine) ? "measured, perhaps by noise," : "is",
                     ratio_text(fastest.value / own.value));
}

/// "a and b VERB (details)", or nothing.
void add_caution(std::vector<std::string>& cautions, const std::vector<size_t>& machines,
                 const Standings& standings, const char* one, const char* several,
                 const std::function<std::optional<std::vector<std::string>>(size_t)>& details_of) {
  std::vector<std::string> names;
  std::vector<std::string> details;
  for (const size_t machine : machines) {
    const auto own = details_of(machine);
    if (!own) continue;
    names.push_back(standings.machines[machine].name);
    for (const std::string& detail : *own) add_once(details, detail);
  }
  if (names.empty()) return;
  cautions.push_back(fmt::format("{} {}{}", listed(few_of(names)), names.size() == 1 ? one : several,
                                 details.empty() ? "" : " (" + join(details, ", ") + ")"));
}

std::vector<std::string> cautions_of(const Standings& standings, const Ranking& ranking, Measure measure) {
  using Details = std::vector<std::string>;
  std::vector<size_t> order = mapped(ranking.places.at(measure), &Place::machine);  // the chosen one is named
  for (size_t machine = 0; machine < standings.machines.size(); ++machine) add_once(order, machine);
  const auto if_any = [](const Details& details) {
    return details.empty() ? std::nullopt : std::optional(details);
  };
  const auto only_if = [](bool holds) { return holds ? std::optional(Details()) : std::nullopt; };
  std::vector<std::string> cautions;
  add_caution(cautions, order, standings, "failed its health check", "failed their health checks",
              [&](size_t machine) { return if_any(standings.machines[machine].checks(Outcome::failed)); });
  add_caution(cautions, order, standings, "has a doubtful health check", "have doubtful health checks",
              [&](size_t machine) { return if_any(standings.machines[machine].checks(Outcome::doubtful)); });
  add_caution(cautions, order, standings, "ran with warnings", "ran with warnings", [&](size_t machine) {
    const auto basis = ranking.bases.find(machine);
    return if_any(basis == ranking.bases.end()
                      ? Details()
                      : Details(basis->second.warnings.begin(), basis->second.warnings.end()));
  });
  add_caution(cautions, order, standings, "has no price", "have no price", [&](size_t machine) {
    return only_if(ranking.places.contains(Measure::money) && ranking.bases.contains(machine) &&
                   !standings.machines[machine].price);
  });
  add_caution(cautions, order, standings, "is not ranked", "are not ranked",
              [&](size_t machine) { return only_if(!ranking.bases.contains(machine)); });
  for (const HealthFile* file : standings.other_health) {
    if (!file->report.names_of(Outcome::failed).empty())
      cautions.push_back(file->name + " is a failed health check that matches no machine here");
  }
  return cautions;
}

}  // namespace

std::string recommendation(const Standings& standings, const Ranking& ranking) {
  const std::vector<Place> by_speed = sound_places(standings, ranking, Measure::speed);
  const std::vector<Place> by_money = sound_places(standings, ranking, Measure::money);
  const Measure measure = by_money.size() > 1 ? Measure::money : Measure::speed;
  std::string text;
  if (by_speed.empty()) {
    text = "Choose none of these machines as they are";
  } else if (by_speed.size() == 1) {
    text = fmt::format("Choose {}: it alone {}", standings.machines[by_speed[0].machine].name,
                       ranking.bases.size() > 1 ? "ran all of the work without failing a health check"
                                                : "ran all of the work");
  } else if (measure == Measure::money) {
    text =
        choice_among(by_money, measure, standings) + beside_speed(by_money[0].machine, by_speed, standings);
  } else {
    text = choice_among(by_speed, measure, standings);
  }
  const bool one_of_several =
      std::ranges::count_if(standings.rankings, [](const Ranking& one) { return one.entrants() > 1; }) > 1;
  if (one_of_several) text += ", going by " + ranking.work;
  const std::vector<std::string> cautions = cautions_of(standings, ranking, measure);
  return text + "." + (cautions.empty() ? "" : " But " + join(cautions, "; ") + ".");
}

}  // namespace bench::report
