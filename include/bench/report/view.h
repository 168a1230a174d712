#pragma once

#include "bench/compare/cases.h"

namespace bench::report {

/// A matrix, whose values go down each column in turn; or with members a struct.
struct MatVariable {
  std::string name;
  size_t rows = 0;
  size_t columns = 0;
  std::vector<double> values;
  std::vector<MatVariable> members;
};

/// How a workload shows its cases, where the usual table would not do.
struct View {
  std::string (*tables)(const std::vector<Case>& cases, bool markdown);
  std::vector<std::string> (*conclusions)(const std::vector<Case>& cases);
  std::vector<MatVariable> (*variables)(const std::vector<Case>& cases);
};

}  // namespace bench::report
