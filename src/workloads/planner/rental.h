// The hardware that a plan is for, and what is known of its speed.
#pragma once

#include "bench/base/flag.h"
#include "results/compare/cases.h"
#include "results/published/figures.h"
#include "step_time.h"

namespace bench {

class Rental {
 public:
  /// Throws Error for a GPU that is not listed.
  static Rental listed(const Flag& gpu);
  /// That of a result file's decoders. Throws Error if it has no run of one that finished.
  static Rental measured(const std::string& path);

  std::string title;
  std::optional<Gpu> gpu;      // none for a CPU
  std::optional<Price> price;  // of one GPU or rank, where a result has it

  /// Of one of so many ranks.
  double memory_bytes(int64_t ranks) const;
  /// The fastest of the file's runs. Null for a listed GPU.
  const Result* best_run() const { return runs_.empty() ? nullptr : runs_.data(); }
  /// False if that name is surely another device's.
  bool may_be(const std::string& name) const;

  /// None where the arithmetic's or the links' speed is unknown. Throws Error if the results have no run in
  /// that engine and precision.
  std::optional<Estimate> step_s(const Spec& spec) const;
  /// Where those times come from.
  std::string basis(const Spec& spec) const;
  /// What would give the times that are missing.
  std::string remedy(const Spec& spec) const;

 private:
  std::optional<Rates> published_rates(const Spec& spec) const;
  std::optional<Estimate> computing_s(const Spec& spec) const;
  /// The one whose work is most like the Spec's.
  const Result& nearest_run(const Spec& spec) const;
  bool lacks_cores(const Spec& spec) const;
  Reading measured_bus_rate(int64_t ranks) const;
  std::optional<Estimate> bus_rate(int64_t ranks) const;

  std::optional<published::Card> card_;
  std::string file_;
  Runs runs_;  // the fastest first
  std::optional<AllReduce> all_reduce_;
};

}  // namespace bench
