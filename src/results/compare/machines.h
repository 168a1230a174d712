// Which files are from one machine.
#pragma once

#include "comparison.h"
#include "results/health.h"

namespace bench {

struct HealthFile {
  std::string name;
  HealthReport report;

  const std::string& subject() const { return report.label.empty() ? name : report.label; }
};

/// One machine, set up in one way. It points into the files that it was made from.
struct Entrant {
  std::string name;
  std::vector<const Side*> sides;         // the oldest first
  std::optional<Price> price;             // the one that was given, or else the latest that was saved
  std::vector<const HealthFile*> health;  // those that no later one outdates
  size_t hosts = 0;                       // more than one, if a label has joined them

  /// The checks that ended so.
  std::vector<std::string> checks(Outcome outcome) const;
  /// By their labels if both have one, and otherwise by their host.
  bool is_subject_of(const HealthReport& report) const;
};

/// Files are one machine's if they agree in hardware, quota, threads on a CPU and the fields that `vary`, and
/// have the same label, or else no label and the same host. A file that repeats another's runs is left out,
/// and so is a profile.
std::vector<Entrant> machines_of(const std::vector<Side>& sides, const std::vector<HealthFile>& health,
                                 const FieldNames& vary);

/// The first that says what machine it ran on, as one that never started does not.
const Result& described_run(const Side& side);
/// That of its last run. Empty in files from before runs were dated.
std::string date_of(const Side& side);

}  // namespace bench
