// Many files at once: machines in order, and each machine over time.
#pragma once

#include <array>

#include "machines.h"

namespace bench {

/// Samples a second, for a unit of money, and for a joule.
enum class Measure { speed, money, energy };
inline constexpr std::array kMeasures = {Measure::speed, Measure::money, Measure::energy};

struct Place {
  size_t machine = 0;
  double value = 0;
  std::optional<stats::Interval> interval;
  std::vector<size_t> level_with;  // the machines that it is not shown to differ from
  int64_t best = 1, worst = 1;     // the places that it may really have
  std::vector<double> figures;     // that its value is the mean of
};

struct Ranking {
  /// What a machine's figures rest on: its newest files that are alike.
  struct Basis {
    const Side* newest = nullptr;
    const Result* run = nullptr;  // one of that file's
    size_t files = 0;
    std::set<std::string> warnings;
    std::vector<Case> cases;  // that file's
  };
  struct Absence {
    size_t machine;
    const Side* side;
    std::string obstacle;
  };

  std::string work;
  std::string unit;  // of speed
  size_t cases_left_out = 0;
  std::map<size_t, Basis> bases;  // by machine
  std::vector<Absence> absences;
  std::vector<const Side*> older;                // than their machines' newest
  std::map<Measure, std::vector<Place>> places;  // the best first; only measures that a machine has

  /// That the machines' prices name. With several, there are no places for the money.
  std::set<std::string> currencies;

  /// The machines that tried it.
  size_t entrants() const;
};

struct Trend {
  struct Point {
    const Side* side;
    std::string date;
    double speed;
    std::optional<stats::Interval> interval;
    double level;  // the geometric mean of the files between two changes
  };
  struct Change {
    size_t first;  // the point
    double ratio;  // of the levels
    std::vector<Difference> differences;
  };

  size_t machine = 0;
  std::string work;
  std::string unit;
  std::vector<Point> points;
  std::vector<Change> changes;
  std::set<std::string> warnings;
};

/// Whether `better` is really ahead of `worse`, and by how much, among that many places.
stats::Judgement judge_places(const Place& worse, const Place& better, size_t places);

/// It points into the files that it was made from.
struct Standings {
  std::vector<Entrant> machines;
  std::vector<Ranking> rankings;  // that with the most machines first
  std::vector<Trend> trends;
  std::vector<const HealthFile*> other_health;  // of no machine here

  /// Whether the first ranking says more than setting two files side by side does.
  bool ranks_machines() const;
  /// Whether they have more to say than any pair of files has: a ranking, a trend or a failure.
  bool lead() const { return ranks_machines() || !trends.empty() || has(Outcome::failed); }
  /// Whether any health check that counts ended so.
  bool has(Outcome outcome) const;
};

Standings standings_of(const std::vector<Side>& sides, const std::vector<HealthFile>& health,
                       const FieldNames& vary);

}  // namespace bench
