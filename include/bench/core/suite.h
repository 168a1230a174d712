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
                                  {"resnet", "eager", 32, 3, 2},
                                  {"resnet", "tuned", 128, 4, 2}}};

inline const Suite kQuickSuite = {
    "1-quick",
    3,
    2560,
    {{"lenet", "eager", 128, 0.3, 5}, {"lenet", "tuned", 128, 0.3, 5}, {"resnet", "tuned", 2, 0.9, 2}}};

}  // namespace bench
