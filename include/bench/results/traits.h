#pragma once

#include <vector>

#include "bench/results/spec.h"

namespace bench {

namespace report {
struct View;
}

/// What only a case's model knows about how to speak of it.
struct Naming {
  bool images = false;               // its samples are
  std::vector<std::string> resized;  // the sizes that are not its preset's, whose name then no longer fits
};

/// What a workload's runs are like. Shared code asks this, never which workload it has.
struct Traits {
  std::string title = "{model}";  // of its charts; it may also have {data}
  std::string unit = "samples/s";
  bool epochs = false;   // it passes over data, so it is shown epoch by epoch and phase by phase
  bool trains = false;   // it has an optimizer, losses and a metric
  bool watched = false;  // watching slows its steps, so their speed is no rival to another run's
  const report::View* view = nullptr;  // tables of its own, in place of the usual ones
  std::string figure;                  // what its runs give in place of a count of samples, if they do
  bool inverse = false;                // its speed is one over that
  Naming (*naming)(const Spec& spec) = nullptr;
};

/// Implemented by src/workloads/catalogue.cpp. A workload that this build lacks has the defaults.
const Traits& traits_of(const Spec& spec);

inline Naming naming_of(const Spec& spec) {
  return traits_of(spec).naming != nullptr ? traits_of(spec).naming(spec) : Naming();
}

inline bool has_test_pass(const Spec& spec) { return traits_of(spec).trains && !spec.steps && !spec.time; }

}  // namespace bench
