#pragma once

#include "bench/core/environment.h"
#include "bench/models/catalogue.h"
#include "bench/run/run.h"
#include "support/scratch.h"
#include "support/simulator.h"

namespace bench {

/// A short run on synthetic data whose epochs end with a partial batch.
inline Spec small_spec(const std::string& model = "lenet", const std::string& engine = "eager",
                       const std::string& optimizer = "sgd") {
  const bool large = model == "resnet";
  const Recipe& recipe = find_model(model).recipes[0];
  Spec spec = with_defaults(
      {.engine = engine, .threads = 2, .epochs = 3, .t_max = 3, .limit = large ? 7 : 130, .warmup = 1}, model,
      recipe);
  spec.data = "synthetic";
  spec.optimizer = optimizer;
  spec.lr = (optimizer == "adam" ? 0.001 : recipe.sgd_lr / 2) / (large ? 50 : 1);
  spec.batch_size = large ? 4 : 32;
  if (spec.width) spec.width = 16;
  if (spec.hidden_size) {
    spec.hidden_size = 12;
    spec.num_steps = 4;
    spec.vocab_size = 50;
    spec.dropout = 0;
  }
  return spec;
}

inline Result run_on(Device& device, const Spec& spec, const Places& places = {}) {
  Observer nobody;
  Group alone;
  return run({spec, places}, device, alone, nobody);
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
