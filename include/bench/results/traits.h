#pragma once

#include "bench/results/spec.h"

namespace bench {

namespace report {
struct View;
}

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
};

/// Implemented by src/workloads/catalogue.cpp. A workload that this build lacks has the defaults.
const Traits& traits_of(const Spec& spec);

inline bool has_test_pass(const Spec& spec) { return traits_of(spec).trains && !spec.steps && !spec.time; }

}  // namespace bench
