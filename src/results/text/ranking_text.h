// Standings in words and tables, for the terminal and for the page.
#pragma once

#include "results/compare/ranking.h"
#include "table.h"

namespace bench::report {

/// What a ranking comes down to, among the machines that failed no health check.
struct Pick {
  enum class Kind { none, alone, clear, single_run, tie, fastest_of_tie };
  Kind kind = Kind::none;
  bool by_money = false;
  size_t machine = 0;         // that it points to most
  std::vector<Place> places;  // by the money if it goes by that, and else by speed
  std::vector<Place> by_speed;
  std::vector<Place> level;  // the first of the places, and those that it is not shown to differ from
};
Pick pick_in(const Standings& standings, const Ranking& ranking);
const Place& place_of(size_t machine, const std::vector<Place>& places);

/// Which machine to choose, and what speaks against that or against the figures.
std::string recommendation(const Standings& standings, const Ranking& ranking);

/// "By speed".
std::string title_of(Measure measure);
/// "1", or "2 to 3" where the places are not really apart.
std::string place_text(const Place& place);
Table ranking_table(const Standings& standings, const Ranking& ranking, Measure measure);
/// What was ranked and how.
std::string method_text(const Ranking& ranking, const Display& display);
/// Its price, and what else its figures rest on.
std::vector<std::string> basis_of(const Entrant& machine, const Ranking::Basis& basis);
/// Why a machine or one of its files is not ranked.
std::vector<std::string> absences_text(const Standings& standings, const Ranking& ranking);

/// Those that are worth a table: of several machines, unless a plain pair, or of one with a price.
std::vector<const Ranking*> shown_rankings(const Standings& standings);

/// Where the speed changed, by how much, and what else did.
std::string trend_text(const Standings& standings, const Trend& trend, const Display& display);

/// A line for each health check, the failed ones first.
std::vector<std::string> health_lines(const Standings& standings);

std::string standings_text(const Standings& standings, const Display& display);

}  // namespace bench::report
