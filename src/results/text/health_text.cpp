#include "health_text.h"

#include <array>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "wording.h"

namespace bench::report {
namespace {

constexpr size_t kMostDevices = 16;  // beyond them, those that passed everything share one line

std::vector<std::string> raised(const HealthReport& report, Outcome outcome) {
  std::vector<std::string> found;
  for (const std::string& name : report.names_of(outcome)) {
    std::vector<std::string> devices;
    for (const HealthCheck& check : report.checks) {
      if (check.name == name && check.outcome == outcome && !check.device.empty())
        add_once(devices, check.device);
    }
    found.push_back(devices.empty()      ? name
                    : devices.size() > 3 ? fmt::format("{} ({} devices)", name, devices.size())
                                         : fmt::format("{} ({})", name, join(devices, ", ")));
  }
  return found;
}

}  // namespace

std::string outcome_text(Outcome outcome) {
  return std::array{"passed", "could not be read", "doubtful", "failed"}.at(static_cast<size_t>(outcome));
}

std::string finding_text(const HealthCheck& check) {
  return check.figure + (check.expected.empty() ? "" : "; expected " + check.expected) +
         (check.advice.empty() ? "" : ". " + capitalised(check.advice) + ".");
}

std::string health_verdict(const HealthReport& report) {
  const auto count = [&](Outcome outcome) {
    return std::ranges::count(report.checks, outcome, &HealthCheck::outcome);
  };
  std::string text;
  if (count(Outcome::failed) > 0) text = "FAILED: " + listed(raised(report, Outcome::failed)) + ". ";
  if (count(Outcome::doubtful) > 0) text += "Doubtful: " + listed(raised(report, Outcome::doubtful)) + ". ";
  if (report.interrupted) text += "It was interrupted, so run it again. ";
  if (text.empty())
    text = fmt::format("No fault was found in {:g} s on the {}. ", report.seconds,
                       report.machine.gpu ? "GPUs" : "CPU");
  return text + fmt::format("{} passed, {} doubtful, {} failed, {} could not be read.",
                            count(Outcome::passed), count(Outcome::doubtful), count(Outcome::failed),
                            count(Outcome::unread));
}

std::string health_text(const HealthReport& report) {
  std::vector<std::string> devices;
  for (const HealthCheck& check : report.checks) {
    if (!check.device.empty()) add_once(devices, check.device);
  }
  devices.emplace_back();
  std::string text;
  std::vector<double> folded;
  for (const std::string& device : devices) {
    std::string lines;
    bool sound = true;
    for (const HealthCheck& check : report.checks) {
      if (check.device != device) continue;
      lines += fmt::format("  {:<17}  {:<16}  {}\n", outcome_text(check.outcome), check.name,
                           printable(finding_text(check)));
      sound = sound && check.outcome == Outcome::passed;
    }
    const auto readings = std::ranges::find(report.devices, device, &DeviceStress::device);
    const bool read = readings != report.devices.end();
    if (sound && read && report.devices.size() > kMostDevices) {
      folded.push_back(readings->hot_flops_per_s.value_or(0) / 1e9);
    } else if (!lines.empty()) {
      const std::string kind = read && report.machine.gpu ? readings->kind : "";
      const std::string title =
          device.empty() ? "machine  " + report.machine.cpu : fmt::format("{}  {}", device, kind);
      text += fmt::format("{}\n{}", printable(trim(title)), lines);
    }
  }
  if (!folded.empty()) {
    text += fmt::format("{} passed every check, at {} to {} GFLOP/s; --json has each\n",
                        counted(std::ssize(folded), report.machine.gpu ? "GPU" : "core"),
                        rate(std::ranges::min(folded)), rate(std::ranges::max(folded)));
  }
  return text + "\n" + printable(health_verdict(report)) + "\n";
}

}  // namespace bench::report
