// Do bytes move as fast as the links allow? Copies from pinned memory reach about four fifths of a link's
// rate.
#include "bench/base/text.h"
#include "checks.h"
#include "results/published/figures.h"
#include "results/published/limits.h"

namespace bench::health {
namespace {

std::string link_text(const PcieLink& link) {
  return fmt::format("PCIe {}.0 x{} ({})", link.generation, link.width, bandwidth_text(link.bytes_per_s()));
}

/// However a GPU is linked, nothing reaches it faster than its memory goes.
std::optional<HealthCheck> beyond_memory(const char* name, double bytes_per_s, const DeviceStress& gpu) {
  const double most = published::most_bytes_per_s(gpu.kind);
  return bytes_per_s > most ? std::optional(mistimed(name, bandwidth_text(most))) : std::nullopt;
}

/// What a rate is held to.
struct Link {
  std::string name;
  double bytes_per_s;
  double doubtful_below;
  double failed_below;
};

std::optional<Link> over_pcie(const std::optional<PcieLink>& link, double doubtful_below,
                              double failed_below) {
  if (!link) return std::nullopt;
  return Link{link_text(*link), link->bytes_per_s(), doubtful_below, failed_below};
}

/// NCCL reaches three quarters of NVLink's rate. Under a seventh, the bytes went over PCIe.
std::optional<Link> over_nvlink(const std::vector<DeviceStress>& gpus) {
  const Reading rate = nvlink_rate(gpus);
  if (!rate) return std::nullopt;
  return Link{"NVLink (" + bandwidth_text(*rate) + ")", *rate, 0.5, 0.15};
}

HealthCheck against_link(const char* name, const DeviceStress& gpu, double bytes_per_s,
                         const std::string& figure, const std::optional<Link>& link, const char* advice) {
  if (const auto impossible = beyond_memory(name, bytes_per_s, gpu)) return *impossible;
  if (!link)
    return judged(name, Outcome::unread, figure + ", over a link that is not known", "", "see nvidia-smi -q");
  const double share = bytes_per_s / link->bytes_per_s;
  return judged(name, outcome_of(share, link->doubtful_below, link->failed_below),
                fmt::format("{}, which is {:.0f}%", figure, 100 * share),
                fmt::format("{:.0f}% or more of {}", 100 * link->doubtful_below, link->name), advice);
}

HealthCheck link_check(const DeviceStress& gpu) {
  const std::optional<PcieLink>& most = gpu.condition.max_link;
  if (!gpu.loaded_link || !most)
    return judged("PCIe link", Outcome::unread, "the driver does not tell", "",
                  "see nvidia-smi -q under load");
  const std::string figure = link_text(*gpu.loaded_link) + " under load";
  if (*gpu.host_bytes_per_s > most->bytes_per_s() &&  // as over Grace's NVLink
      *gpu.host_bytes_per_s <= published::most_host_bytes_per_s(gpu.kind))
    return judged("PCIe link", Outcome::passed, figure + ", but copies take a faster way", "no limit from it",
                  "");
  // The driver's highest generation allows for the host. Its widest link need not, so a narrow slot or a
  // virtual machine would look like a fault.
  const PcieLink wanted{most->generation, gpu.loaded_link->width};
  const std::string narrower =
      wanted.width < most->width ? fmt::format(", of the GPU's {} lanes", most->width) : "";
  return judged("PCIe link", outcome_of(gpu.loaded_link->bytes_per_s() / wanted.bytes_per_s(), 0.99, 0.3),
                figure + narrower, fmt::format("PCIe {}.0, at any width", most->generation),
                "have its slot and riser checked; it slows loading data and several GPUs");
}

HealthCheck host_rate(const DeviceStress& gpu) {
  constexpr const char* kName = "host to device";
  const double bytes_per_s = *gpu.host_bytes_per_s;
  if (const double most = published::most_host_bytes_per_s(gpu.kind); bytes_per_s > most)
    return mistimed(kName, bandwidth_text(most));
  return against_link(kName, gpu, bytes_per_s, bandwidth_text(bytes_per_s),
                      over_pcie(gpu.loaded_link, 0.5, 0.1),
                      "a switch on the way may be slow or busy, or the host's memory on the other socket");
}

HealthCheck memory_rate(const DeviceStress& gpu) {
  constexpr double kLeast = 0.6;
  if (const auto impossible = beyond_memory("memory rate", *gpu.memory_bytes_per_s, gpu)) return *impossible;
  const std::string ours = bandwidth_text(*gpu.memory_bytes_per_s) + " read plus written";
  const auto figure = published::figure_of(published::Kind::memory, gpu.kind);
  if (!figure) {
    return judged("memory rate", Outcome::unread, ours + ", and bench lists no rating for the " + gpu.kind,
                  "", "compare it with its data sheet");
  }
  const double share = *gpu.memory_bytes_per_s / figure->value;
  return judged("memory rate", outcome_of(share, kLeast),
                fmt::format("{}, which is {:.0f}%", ours, 100 * share),
                fmt::format("{:.0f}% or more of the {} published by others for the {} ({})", 100 * kLeast,
                            bandwidth_text(figure->value), figure->subject, figure->source),
                "ask whether its memory clock is lowered or it is shared");
}

/// None if one of theirs is not known.
std::optional<PcieLink> slowest_link(const std::vector<DeviceStress>& gpus) {
  std::optional<PcieLink> slowest;
  for (const DeviceStress& gpu : gpus) {
    if (!gpu.loaded_link) return std::nullopt;
    if (!slowest || gpu.loaded_link->bytes_per_s() < slowest->bytes_per_s()) slowest = gpu.loaded_link;
  }
  return slowest;
}

constexpr const char* kTopology = "see nvidia-smi topo -m, and ask whether ACS or an IOMMU is in the way";

}  // namespace

Checks bandwidth_checks(const DeviceStress& gpu) {
  if (!gpu.memory_bytes_per_s) return {};
  return {bit_check("copies", gpu.copies, "that were checked"), memory_rate(gpu), link_check(gpu),
          host_rate(gpu)};
}

HealthCheck peer_check(const DeviceStress& gpu, const std::optional<std::string>& failure,
                       const std::vector<DeviceStress>& all) {
  constexpr const char* kName = "device to device";
  const std::string& peer = *gpu.peer;
  const auto other = std::ranges::find(all, peer, &DeviceStress::device);
  if (other == all.end() || !other->peer || (!failure && !gpu.peer_bytes_per_s))
    return judged(kName, Outcome::unread, "the checks of " + peer + " did not get this far", "", "see those");
  if (failure && failure->find("busy or unavailable") != std::string::npos)
    return judged(kName, Outcome::unread, peer + " admits one process at a time", "",
                  "the all-reduce stands for this");
  if (failure)
    return judged(kName, Outcome::failed, fmt::format("copying to {}: {}", peer, *failure), "that it ends",
                  kTopology);
  if (gpu.peer_copies.differed > 0) {
    HealthCheck check = bit_check(kName, gpu.peer_copies, "copies to " + peer);
    check.advice = std::string("do not train on both; ") + kTopology;
    return check;
  }
  // Without peer access, as between GeForce cards, a copy crosses two links in turn.
  const std::optional<Link> nvlink = over_nvlink({gpu, *other});
  return against_link(kName, gpu, *gpu.peer_bytes_per_s,
                      bandwidth_text(*gpu.peer_bytes_per_s) + " to " + peer,
                      nvlink ? nvlink : over_pcie(slowest_link({gpu, *other}), 0.25, 0.05), kTopology);
}

HealthCheck all_reduce_check(AllReduce& sums, const std::vector<DeviceStress>& gpus) {
  const double best = sums.best_bus_bytes_per_s();
  std::optional<Link> link = over_nvlink(gpus);
  if (!link) link = over_pcie(slowest_link(gpus), 0.1, 0);
  if (link) sums.link_bytes_per_s = link->bytes_per_s;
  if (beyond_memory("", best, gpus.at(0))) sums.by_size.clear();
  return against_link(
      "all-reduce", gpus.at(0), best,
      fmt::format("a bus bandwidth of {} over {} GPUs, by {}", bandwidth_text(best), sums.ranks,
                  sums.library),
      link, "run it with NCCL_DEBUG=INFO to see which links NCCL takes, and see nvidia-smi topo -m");
}

}  // namespace bench::health
