#include "health.h"

#include "bench/base/ranges.h"

namespace bench {

std::vector<std::string> HealthReport::names_of(Outcome outcome) const {
  std::vector<std::string> names;
  for (const HealthCheck& check : checks) {
    if (check.outcome == outcome) add_once(names, check.name);
  }
  return names;
}

bool HealthReport::judged_its_subject() const {
  return machines.empty() || std::ranges::any_of(checks, [](const HealthCheck& check) {
           return check.outcome != Outcome::unread && (check.name == "network" || check.name == "all-reduce");
         });
}

}  // namespace bench
