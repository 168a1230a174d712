#include "troubles.h"

#include <map>

#include "bench/base/ranges.h"
#include "bench/base/text.h"

namespace bench::report {
namespace {

struct Meaning {
  std::string area;
  std::string trouble;
};

Meaning meaning_of(const std::string& check) {
  static const std::map<std::string, std::pair<const char*, const char*>> meanings = {
      {"GPU", {"compute", "an unusable GPU"}},
      {"load", {"compute", "a crash under load"}},
      {"products", {"compute", "wrong arithmetic"}},
      {"suite", {"compute", "failed training"}},
      {"memory", {"memory", "memory errors"}},
      {"copies", {"memory", "corrupted copies"}},
      {"ECC", {"memory", "ECC errors"}},
      {"remapped rows", {"memory", "worn memory"}},
      {"memory rate", {"memory", "an unusual memory rate"}},
      {"heat", {"speed", "slowing when hot"}},
      {"siblings", {"speed", "uneven speed"}},
      {"published rate", {"speed", "an unusual speed"}},
      {"power limit", {"speed", "a low power limit"}},
      {"throttling", {"speed", "throttling"}},
      {"machine speed", {"speed", "a slow machine"}},
      {"MIG", {"sharing", "a divided GPU"}},
      {"other processes", {"sharing", "other processes"}},
      {"stolen time", {"sharing", "stolen time"}},
      {"quota", {"sharing", "a CPU quota"}},
      {"PCIe link", {"links", "a slow PCIe link"}},
      {"host to device", {"links", "poor host copies"}},
      {"device to device", {"links", "poor GPU-to-GPU copies"}},
      {"NVLink", {"links", "missing NVLinks"}},
      {"peer access", {"links", "no peer access"}},
      {"all-reduce", {"links", "a poor all-reduce"}},
      {"network", {"links", "a slow network link"}},
      {"disk", {"disk", "disk errors"}},
      {"disk test", {"disk", "an unfinished disk test"}},
      {"sequential read", {"disk", "slow reading"}},
      {"small files", {"disk", "slow small files"}},
      {"checkpoint", {"disk", "slow writing"}},
      {"free space", {"disk", "little free space"}},
      {"shared memory", {"disk", "a small /dev/shm"}},
      {"data feed", {"disk", "slow data loading"}}};
  const auto found = meanings.find(check);
  return found != meanings.end() ? Meaning{found->second.first, found->second.second}
                                 : Meaning{"compute", check};
}

}  // namespace

std::string area_of(const std::string& check) { return meaning_of(check).area; }

std::string troubles_text(const std::vector<std::string>& checks, size_t most) {
  auto troubles = mapped(checks, [](const std::string& check) { return meaning_of(check).trouble; });
  if (troubles.size() <= most) return listed(troubles);
  return fmt::format("{} and {} more", troubles[0], troubles.size() - 1);
}

std::string health_cell(const std::vector<const HealthReport*>& reports) {
  for (const auto& [outcome, word] :
       {std::pair(Outcome::failed, "FAILED: "), {Outcome::doubtful, "doubtful: "}}) {
    std::vector<std::string> names;
    for (const HealthReport* report : reports) {
      for (const std::string& name : report->names_of(outcome)) add_once(names, name);
    }
    if (!names.empty()) return word + troubles_text(names, 1);
  }
  if (reports.empty()) return "not checked";
  if (std::ranges::all_of(reports, &HealthReport::interrupted)) return "unfinished";
  if (std::ranges::none_of(reports, &HealthReport::judged_its_subject)) return "not judged";
  return std::ranges::all_of(reports, &HealthReport::rehearsal) ? "rehearsed" : "passed";
}

}  // namespace bench::report
