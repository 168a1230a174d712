#pragma once

#include "display.h"
#include "results/compare/cases.h"

namespace bench::report {

/// A matrix, whose values go down each column in turn; or text; or a struct array.
struct MatVariable {
  std::string name;
  size_t rows = 0;
  size_t columns = 0;
  std::vector<double> values;
  std::optional<std::string> text;
  std::vector<MatVariable> members;  // of a struct: `columns` elements' in turn, or a blank one's if none
};

/// How a workload shows its cases, where the usual table would not do.
struct View {
  std::string (*tables)(const std::vector<Case>& cases, const Display& display);
  std::vector<std::string> (*conclusions)(const std::vector<Case>& cases);
  std::vector<MatVariable> (*variables)(const std::vector<Case>& cases);
};

}  // namespace bench::report
