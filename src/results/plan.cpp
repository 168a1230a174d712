#include "plan.h"

#include <algorithm>

namespace bench {

const Plan& PlanReport::shown() const {
  return cheapest ? plans.at(*cheapest) : *std::ranges::min_element(plans, {}, &Plan::memory_bytes);
}

std::optional<int64_t> cheapest_of(const std::vector<Plan>& plans, bool (*wanted)(const Plan&)) {
  constexpr double kSame = 0.98;  // the estimates cannot tell less, and the simpler plans come first
  const auto rate = [](const Plan& plan) {
    return plan.tokens_per_s.value_or(0) / static_cast<double>(plan.gpus);
  };
  std::optional<int64_t> best;
  for (int64_t place = 0; place < std::ssize(plans); ++place) {
    const Plan& plan = plans[place];
    if (plan.fits && wanted(plan) && (!best || kSame * rate(plan) > rate(plans[*best]))) best = place;
  }
  return best;
}

}  // namespace bench
