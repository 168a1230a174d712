#pragma once

#include <vector>

#include "bench/core/spec.h"

namespace bench {

/// A fixed set of cases. Any change to one needs a new version, since scores are compared by version.
struct Suite {
  struct Entry {
    std::string model;
    std::string engine;
    int64_t batch_size;
    double time;
    int64_t warmup;
    std::vector<std::string> flags;  // further ones
  };

  std::string version;
  int64_t repeats;
  int64_t limit;
  std::vector<Entry> entries;
};

inline const Suite kFullSuite = {"1",
                                 5,
                                 12800,
                                 {{"lenet", "eager", 128, 2, 20},
                                  {"lenet", "tuned", 128, 2, 20},
                                  {"resnet", "eager", 32, 3, 1},
                                  {"resnet", "tuned", 128, 4, 1},
                                  {"lstm", "tuned", 20, 1.5, 3, {"--preset=small"}},
                                  {"mlp", "tuned", 4096, 1, 20, {"--lr=0.001"}}}};

inline const Suite kQuickSuite = {"1-quick",
                                  2,
                                  2560,
                                  {{"lenet", "eager", 128, 0.25, 3},

                                   {"resnet", "tuned", 1, 1.5, 1},
                                   {"lstm", "tuned", 20, 0.5, 2, {"--preset=small", "--vocab_size=1000"}},
                                   {"mlp", "tuned", 1280, 0.15, 5, {"--lr=0.001"}}}};

}  // namespace bench
