// Are the GPUs joined as they should be?
#include "base/environment.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "checks.h"
#include "results/published/figures.h"

namespace bench::health {
namespace {

using enum Outcome;

/// Links that are down prove nothing by themselves: a PCIe card's wait for a bridge, and an H100 PCIe uses
/// only 12 of its 18. So they are counted against the model's board, or else against the other GPUs.
std::optional<HealthCheck> nvlinks(const DeviceStress& gpu, const std::vector<DeviceStress>& all) {
  constexpr const char* kName = "NVLink";
  const std::optional<int64_t> rated = published::nvlinks_of(gpu.kind);
  int64_t most = 0;
  for (const DeviceStress& other : all) {
    if (other.kind == gpu.kind) most = std::max(most, other.condition.nvlinks.value_or(0));
  }
  const int64_t wanted = rated.value_or(most);
  if (wanted == 0) return std::nullopt;
  if (!gpu.condition.nvlinks && most == 0)
    return judged(kName, unread, "the driver does not tell", "", "see nvidia-smi nvlink -s");
  const int64_t up = gpu.condition.nvlinks.value_or(0);
  const bool lost = rated && up < most;
  return judged(
      kName,
      up >= wanted ? passed
      : lost       ? failed
                   : doubtful,
      fmt::format("{} of {} links are up", up, wanted),
      rated ? "all of them" : "as many as the other GPUs have",
      lost    ? "it slows every exchange; see nvidia-smi nvlink -s, and have the board reset or repaired"
      : rated ? "ask whether NVLink is switched off for this virtual machine, and whether Fabric Manager runs"
              : "see nvidia-smi nvlink -s, and have its bridges checked");
}

HealthCheck peer_access(const DeviceStress& gpu) {
  constexpr const char* kName = "peer access";
  std::map<std::string, std::vector<std::string>> peers;
  for (const GpuPath& path : gpu.paths) peers[path.peer_access].push_back(path.to);
  const bool wastes_nvlink = std::ranges::any_of(gpu.paths, [](const GpuPath& path) {
    return path.nvlinks > 0 && !path.peer_access.empty() && path.peer_access != "on";
  });
  const Outcome bad = wastes_nvlink ? failed : doubtful;
  if (peers.contains("off")) {
    return judged(kName, bad, "switched off to " + listed(peers["off"]), "on",
                  "exchanges go through the host's memory; ask for the driver's setting to be undone");
  }
  if (peers.contains("unsupported")) {
    if (gpu.kind.find("GeForce") != std::string::npos && !wastes_nvlink)
      return judged(kName, passed, "none, so exchanges go through the host's memory",
                    "none on a GeForce card", "");
    return judged(
        kName, bad, "not available to " + listed(peers["unsupported"]), "on",
        "exchanges go through the host's memory; see nvidia-smi topo -p2p r, and ask for GPUs that have it");
  }
  if (peers.empty() || peers.contains(""))
    return judged(kName, unread, "the driver does not tell", "", "see nvidia-smi topo -p2p r");
  for (const auto& [name, value] :
       {std::pair("NCCL_P2P_DISABLE", "1"), {"NCCL_P2P_LEVEL", "LOC"}, {"NCCL_P2P_LEVEL", "0"}}) {
    if (lower(variable(name)) == lower(value))
      return judged(kName, doubtful, fmt::format("switched off by {}={}", name, value), "on",
                    "unset that, unless NCCL hangs without it");
  }
  return judged(kName, passed, "on to every other GPU", "on", "");
}

}  // namespace

Checks path_checks(const DeviceStress& gpu, const std::vector<DeviceStress>& all) {
  Checks checks = {peer_access(gpu)};
  if (const auto check = nvlinks(gpu, all)) checks.push_back(*check);
  return checks;
}

Reading nvlink_rate(const std::vector<DeviceStress>& gpus) {
  const auto names = mapped(gpus, &DeviceStress::device);
  std::vector<std::string> reached = {names.at(0)};
  double least = INFINITY;
  for (size_t next = 0; next < reached.size(); ++next) {
    const DeviceStress& gpu = *std::ranges::find(gpus, reached[next], &DeviceStress::device);
    int64_t links = 0;
    for (const GpuPath& path : gpu.paths) {
      if (path.nvlinks == 0 || path.peer_access != "on" || !contains(names, path.to)) continue;
      add_once(reached, path.to);
      links = path.switched ? std::max(links, path.nvlinks) : links + path.nvlinks;
    }
    least = std::min(least, static_cast<double>(links) * gpu.nvlink_bytes_per_s.value_or(0));
  }
  return reached.size() == gpus.size() && least > 0 ? Reading(least) : std::nullopt;
}

}  // namespace bench::health
