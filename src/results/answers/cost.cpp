#include "cost.h"

#include "base/price.h"
#include "bench/base/text.h"
#include "bench/results/traits.h"

namespace bench::report {

double tokens_per_sample(const Result& run) {
  const Summary& summary = run.summary;
  return summary.tokens_per_s && summary.samples_per_s ? *summary.tokens_per_s / *summary.samples_per_s : 1;
}

std::string cost_unit(const Result& run) {
  if (run.summary.tokens_per_s) return "billion tokens";
  return "million " + (naming_of(run.spec).images ? "images" : split(traits_of(run.spec).unit, '/')[0]);
}

double cost_at(double samples_per_price, const Result& run) {
  return (run.summary.tokens_per_s ? 1e9 : 1e6) / tokens_per_sample(run) / samples_per_price;
}

Reading cost_of(const Case& one, const Price& price) {
  if (!one.speed()) return std::nullopt;
  const Result& run = one.typical();
  return cost_at(3600 * *one.speed() / (price.hourly * run.share_of_price()), run);
}

std::string cost_text(const Case& one, const Price& price) {
  return money_text(cost_of(one, price).value(), price.currency) + " for a " + cost_unit(one.typical());
}

std::vector<const Case*> costed_cases(const std::vector<Case>& cases) {
  const auto merit = [](const Case* one) {
    return std::pair(one->spec().tuned(), one->spec().model.starts_with("resnet"));
  };
  std::map<std::string, const Case*> by_unit;
  for (const Case& one : cases) {
    if (!one.speed()) continue;
    const Case*& best = by_unit[cost_unit(one.typical())];
    if (best == nullptr || merit(&one) > merit(best)) best = &one;
  }
  std::vector<const Case*> chosen;
  for (const auto& [unit, one] : by_unit) {
    if (chosen.size() < 2) chosen.push_back(one);
  }
  return chosen;
}

}  // namespace bench::report
