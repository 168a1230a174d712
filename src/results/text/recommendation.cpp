// The sentence that a ranking comes down to.
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "ranking_text.h"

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

const Place& place_of(size_t machine, const std::vector<Place>& places) {
  return *std::ranges::find(places, machine, &Place::machine);
}

/// What the choice for the money gives up.
std::string beside_speed(size_t chosen, const std::vector<Place>& by_speed, const Standings& standings) {
  const Place& own = place_of(chosen, by_speed);
  const Place& fastest = by_speed[0];
  if (fastest.machine == chosen) return "";
  return fmt::format("; if time matters more, {} {} {}x as fast", standings.machines[fastest.machine].name,
                     contains(own.level_with, fastest.machine) ? "measured, perhaps by noise," : "is",
                     ratio_text(fastest.value / own.value));
}

struct Choice {
  std::string text;
  size_t machine = 0;  // that it points to most
};

/// Among two or more. Where the money does not tell the best apart, speed may.
Choice choice_among(const std::vector<Place>& places, const std::vector<Place>& by_speed, bool by_money,
                    const Standings& standings) {
  const auto name = [&](const Place& place) { return standings.machines[place.machine].name; };
  const Place& first = places[0];
  const auto is_level = [&](const Place& place) {
    return place.machine == first.machine || contains(first.level_with, place.machine);
  };
  const std::string lead = fmt::format("{}x as {} as {}", ratio_text(first.value / places[1].value),
                                       by_money ? "many samples for the money" : "fast", name(places[1]));
  std::vector<Place> level = places;
  std::erase_if(level, std::not_fn(is_level));
  if (level.size() == 1) {
    const bool fastest_too = by_money && place_of(first.machine, by_speed).worst == 1;
    return {fmt::format("{} {}: it {} {}{}{}{}", by_money ? "Choose" : "For speed, choose", name(first),
                        by_money ? "trains" : "is", lead, places.size() > 2 ? ", the next best" : "",
                        fastest_too ? ", and it is also the fastest" : "",
                        beside_speed(first.machine, by_speed, standings)),
            first.machine};
  }
  if (std::ranges::any_of(level, [](const Place& place) { return !place.interval; })) {
    return {fmt::format(
                "{} measured {}, but a single run gives no interval; measure with --repeat 5 before choosing",
                name(first), lead),
            first.machine};
  }
  const Place& fastest = *std::ranges::find_if(by_speed, is_level);
  const bool stands_out = std::ranges::none_of(
      level, [&](const Place& place) { return contains(fastest.level_with, place.machine); });
  const std::string names = listed(few_of(mapped(level, name)));
  const std::string otherwise = beside_speed(fastest.machine, by_speed, standings);
  if (!by_money || !stands_out) {
    return {
        fmt::format(
            "{} cannot be told apart for {} ({} measured {}), so raise --repeat or choose on other grounds{}",
            names, by_money ? "the money" : "speed", name(first), lead, otherwise),
        first.machine};
  }
  const double behind = first.value / place_of(fastest.machine, places).value;
  return {
      fmt::format(
          "Choose {}: it is the fastest of {}, which cannot be told apart for the money{}{}", name(fastest),
          level.size() == places.size() && level.size() > 2 ? fmt::format("all {}", level.size()) : names,
          behind > 1.005 ? fmt::format(" ({} measured {:.0f}% better, perhaps by noise)", name(first),
                                       100 * (behind - 1))
                         : "",
          otherwise),
      fastest.machine};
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

std::vector<std::string> cautions_of(const Standings& standings, const Ranking& ranking, size_t chosen) {
  using Details = std::vector<std::string>;
  std::vector<size_t> order = {chosen};  // so that it is named, however many share its caution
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
  const bool by_price = by_money.size() > 1;
  Choice choice{"Choose none of these machines as they are"};
  if (by_speed.size() == 1) {
    choice = {
        fmt::format("Choose {}: it alone ran all of the work{}", standings.machines[by_speed[0].machine].name,
                    ranking.bases.size() > 1 ? " without failing a health check" : ""),
        by_speed[0].machine};
  } else if (!by_speed.empty()) {
    choice = choice_among(by_price ? by_money : by_speed, by_speed, by_price, standings);
  }
  std::string text = choice.text;
  const bool one_of_several =
      std::ranges::count_if(standings.rankings, [](const Ranking& one) { return one.entrants() > 1; }) > 1;
  if (one_of_several) text += ", going by " + ranking.work;
  const bool in_part = std::ranges::any_of(
      ranking.bases, [](const auto& entry) { return entry.second.run->share_of_price() < 1; });
  if (in_part)
    text += ". That is for " + counted(ranking.bases.begin()->second.run->spec.ranks, "GPU") +
            " of each machine" + (by_price ? ", at its share of the price" : "");
  const std::vector<std::string> cautions = cautions_of(standings, ranking, choice.machine);
  return text + "." + (cautions.empty() ? "" : " But " + join(cautions, "; ") + ".");
}

}  // namespace bench::report
