// Standings in words and tables, for the terminal and for the page.
#pragma once

#include "results/compare/ranking.h"
#include "table.h"

namespace bench::report {

/// Which machine to choose, and what speaks against that or against the figures.
std::string recommendation(const Standings& standings, const Ranking& ranking);

/// "By speed".
std::string title_of(Measure measure);
/// "1", or "2 to 3" where the places are not really apart.
std::string place_text(const Place& place);
Table ranking_table(const Standings& standings, const Ranking& ranking, Measure measure);
/// What was ranked and how, and then a line on each machine.
std::vector<std::string> ranking_notes(const Standings& standings, const Ranking& ranking);

/// Those that are worth a table: of several machines, unless a plain pair, or of one with a price.
std::vector<const Ranking*> shown_rankings(const Standings& standings);

/// Where the speed changed, by how much, and what else did.
std::string trend_text(const Standings& standings, const Trend& trend);

/// A line for each health check, the failed ones first.
std::vector<std::string> health_lines(const Standings& standings);

std::string standings_text(const Standings& standings, bool markdown);

}  // namespace bench::report
