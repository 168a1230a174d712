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

const Place& fastest_level(const Pick& pick) {
  const auto level = mapped(pick.level, &Place::machine);
  return *std::ranges::find_if(pick.by_speed,
                               [&](const Place& place) { return contains(level, place.machine); });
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

/// Among two or more.
std::string pick_text(const Pick& pick, const Standings& standings) {
  const auto name = [&](const Place& place) { return standings.machines[place.machine].name; };
  const Place& first = pick.places[0];
  const Place& chosen = place_of(pick.machine, pick.places);
  const std::string lead =
      fmt::format("{}x as {} as {}", ratio_text(first.value / pick.places[1].value),
                  pick.by_money ? "many samples for the money" : "fast", name(pick.places[1]));
  const std::string names = listed(few_of(mapped(pick.level, name)));
  const std::string otherwise = beside_speed(fastest_level(pick).machine, pick.by_speed, standings);
  if (pick.kind == Pick::Kind::clear) {
    const bool fastest_too = pick.by_money && place_of(first.machine, pick.by_speed).worst == 1;
    return fmt::format("{} {}: it {} {}{}{}{}", pick.by_money ? "Choose" : "For speed, choose", name(first),
                       pick.by_money ? "trains" : "is", lead, pick.places.size() > 2 ? ", the next best" : "",
                       fastest_too ? ", and it is also the fastest" : "", otherwise);
  }
  if (pick.kind == Pick::Kind::single_run) {
    return fmt::format(
        "{} measured {}, but a single run gives no interval; measure with --repeat 5 before choosing",
        name(first), lead);
  }
  if (pick.kind == Pick::Kind::tie) {
    return fmt::format(
        "{} cannot be told apart for {} ({} measured {}), so raise --repeat or choose on other grounds{}",
        names, pick.by_money ? "the money" : "speed", name(first), lead, otherwise);
  }
  const double behind = first.value / chosen.value;
  const size_t level = pick.level.size();
  return fmt::format(
      "Choose {}: it is the fastest of {}, which cannot be told apart for the money{}{}", name(chosen),
      level == pick.places.size() && level > 2 ? fmt::format("all {}", level) : names,
      behind > 1.005
          ? fmt::format(" ({} measured {:.0f}% better, perhaps by noise)", name(first), 100 * (behind - 1))
          : "",
      otherwise);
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

const Place& place_of(size_t machine, const std::vector<Place>& places) {
  return *std::ranges::find(places, machine, &Place::machine);
}

/// Where the money does not tell the best apart, speed may.
Pick pick_in(const Standings& standings, const Ranking& ranking) {
  using enum Pick::Kind;
  Pick pick{.places = sound_places(standings, ranking, Measure::money),
            .by_speed = sound_places(standings, ranking, Measure::speed)};
  pick.by_money = pick.places.size() > 1;
  if (!pick.by_money) pick.places = pick.by_speed;
  if (pick.places.empty()) return pick;
  const Place& first = pick.places[0];
  pick.machine = first.machine;
  std::ranges::copy_if(pick.places, std::back_inserter(pick.level), [&](const Place& place) {
    return place.machine == first.machine || contains(first.level_with, place.machine);
  });
  const Place& fastest = fastest_level(pick);
  const bool stands_out = std::ranges::none_of(
      pick.level, [&](const Place& place) { return contains(fastest.level_with, place.machine); });
  pick.kind = pick.places.size() == 1  ? alone
              : pick.level.size() == 1 ? clear
              : std::ranges::any_of(pick.level, [](const Place& place) { return !place.interval; })
                  ? single_run
              : pick.by_money && stands_out ? fastest_of_tie
                                            : tie;
  if (pick.kind == fastest_of_tie) pick.machine = fastest.machine;
  return pick;
}

std::string recommendation(const Standings& standings, const Ranking& ranking) {
  const Pick pick = pick_in(standings, ranking);
  std::string text =
      pick.kind == Pick::Kind::none ? "Choose none of these machines as they are"
      : pick.kind == Pick::Kind::alone
          ? fmt::format("Choose {}: it alone ran all of the work{}", standings.machines[pick.machine].name,
                        ranking.bases.size() > 1 ? " without failing a health check" : "")
          : pick_text(pick, standings);
  const bool one_of_several =
      std::ranges::count_if(standings.rankings, [](const Ranking& one) { return one.entrants() > 1; }) > 1;
  if (one_of_several) text += ", going by " + ranking.work;
  const bool in_part = std::ranges::any_of(
      ranking.bases, [](const auto& entry) { return entry.second.run->share_of_price() < 1; });
  if (in_part)
    text += ". That is for " + counted(ranking.bases.begin()->second.run->spec.ranks, "GPU") +
            " of each machine" + (pick.by_money ? ", at its share of the price" : "");
  const std::vector<std::string> cautions = cautions_of(standings, ranking, pick.machine);
  return text + "." + (cautions.empty() ? "" : " But " + join(cautions, "; ") + ".");
}

}  // namespace bench::report
