#pragma once

#include "bench/run/run.h"
#include "support/scratch.h"
#include "support/simulator.h"

namespace bench {

/// A short run on synthetic data whose epochs end with a partial batch.
inline Spec small_spec(const std::string& model = "lenet", const std::string& engine = "eager",
                       const std::string& optimizer = "sgd") {
  const bool large = model == "resnet";
  return {.model = model,
          .data = "synthetic",
          .engine = engine,
          .optimizer = optimizer,
          .lr = (optimizer == "adam" ? 0.001 : 0.05) / (large ? 50 : 1),
          .batch_size = large ? 4 : 32,
          .threads = 2,
          .epochs = 3,
          .t_max = 3,
          .limit = large ? 7 : 130,
          .warmup = 1};
}

inline Result run_on(Device& device, const Spec& spec, const Places& places = {}) {
  Observer nobody;
  return run({spec, places}, device, nobody);
}

inline Result run_on_cpu(const Spec& spec, const Places& places = {}) {
  Device cpu;
  return run_on(cpu, spec, places);
}

inline std::string notes_of(const Result& result) {
  std::string text;
  for (const Note& note : result.notes) text += note.code + ": " + note.text + "\n";
  return text;
}

inline auto near(const std::vector<double>& expected, double tolerance) {
  return testing::Pointwise(testing::DoubleNear(tolerance), expected);
}

}  // namespace bench
