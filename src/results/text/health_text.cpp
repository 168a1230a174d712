#include "health_text.h"

#include <array>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "table.h"

namespace bench::report {
namespace {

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

std::string paths_text(const HealthReport& report, size_t columns) {
  Table table({"from", "to", "PCIe", "NVLinks", "peer access"}, 3);
  for (const DeviceStress& gpu : report.devices) {
    for (const GpuPath& path : gpu.paths) {
      if (gpu.device < path.to)
        table.add({gpu.device, path.to, path.route, std::to_string(path.nvlinks), path.peer_access});
    }
  }
  return table.rows().size() > 1 ? "\n" + table.text(columns) : "";
}

}  // namespace

std::string outcome_text(Outcome outcome) {
  return std::array{"passed", "not read", "doubtful", "failed"}.at(static_cast<size_t>(outcome));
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
  if (text.empty() && report.machines.empty())
    text = fmt::format("No fault was found in {:g} s on the {}. ", report.seconds,
                       report.machine.gpu ? "GPUs" : "CPU");
  return text + fmt::format("{} passed, {} doubtful, {} failed, {} could not be read.",
                            count(Outcome::passed), count(Outcome::doubtful), count(Outcome::failed),
                            count(Outcome::unread));
}

std::string health_text(const HealthReport& report, size_t columns) {
  std::vector<std::string> devices;
  for (const HealthCheck& check : report.checks) {
    if (!check.device.empty()) add_once(devices, check.device);
  }
  devices.emplace_back();
  std::string text;
  for (const std::string& device : devices) {
    std::string lines;
    for (const HealthCheck& check : report.checks) {
      if (check.device == device)
        lines += fmt::format("  {:<8}  {}\n", outcome_text(check.outcome),
                             printable(check.name + ": " + finding_text(check)));
    }
    const auto readings = std::ranges::find(report.devices, device, &DeviceStress::device);
    const std::string kind = readings != report.devices.end() && report.machine.gpu ? readings->kind : "";
    const std::string title =
        device.empty() ? "machine  " + report.machine.cpu : fmt::format("{}  {}", device, kind);
    if (!lines.empty()) text += fmt::format("{}\n{}", printable(trim(title)), lines);
  }
  return text + paths_text(report, columns) + "\n" + printable(health_verdict(report)) + "\n";
}

}  // namespace bench::report
