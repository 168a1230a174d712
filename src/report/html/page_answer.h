#pragma once

#include "bench/compare/comparison.h"

namespace bench::report {

struct Answers {
  std::string html;
  std::string differences;  // between the machines and settings that were compared
};

/// What the page opens with. Every file has its part in it.
Answers answers_for(const std::vector<Side>& sides, const FieldNames& vary);

}  // namespace bench::report
