// A price, read as what an amount of work costs.
#pragma once

#include "bench/base/flag.h"
#include "results/compare/cases.h"

namespace bench::report {

/// 1 for a model that has no tokens.
double tokens_per_sample(const Result& run);
/// "billion tokens", "million images" or "million samples".
std::string cost_unit(const Result& run);
/// Of that unit, for a machine that does so many samples for one unit of money.
double cost_at(double samples_per_price, const Result& run);
Reading cost_of(const Case& one, const Price& price);
/// "$1.41 for a billion tokens". The case must have a speed.
std::string cost_text(const Case& one, const Price& price);

/// The cases whose costs stand for all: one for tokens and one for images, tuned and a ResNet if they can be.
std::vector<const Case*> costed_cases(const std::vector<Case>& cases);

}  // namespace bench::report
