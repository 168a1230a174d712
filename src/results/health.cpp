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

}  // namespace bench
