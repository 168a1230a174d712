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

HealthCheck against_link(const char* name, const DeviceStress& gpu, double bytes_per_s,
                         const std::string& figure, const std::optional<PcieLink>& link, double least,
                         double failed_below, const char* advice) {
  if (const auto impossible = beyond_memory(name, bytes_per_s, gpu)) return *impossible;
  if (!link)
    return judged(name, Outcome::unread, figure + ", over a link that is not known", "", "see nvidia-smi -q");
  const double share = bytes_per_s / link->bytes_per_s();
  return judged(name, outcome_of(share, least, failed_below),
                fmt::format("{}, which is {:.0f}%", figure, 100 * share),
                fmt::format("{:.0f}% or more of {}", 100 * least, link_text(*link)), advice);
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
  return against_link(kName, gpu, bytes_per_s, bandwidth_text(bytes_per_s), gpu.loaded_link, 0.5, 0.1,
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

std::string bandwidth_text(double bytes_per_s) { return with_commas(bytes_per_s / 1e9) + " GB/s"; }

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
  return against_link(kName, gpu, *gpu.peer_bytes_per_s,
                      bandwidth_text(*gpu.peer_bytes_per_s) + " to " + peer, slowest_link({gpu, *other}),
                      0.25, 0.05, kTopology);
}

HealthCheck all_reduce_check(const AllReduce& sums, const std::vector<DeviceStress>& gpus) {
  // In a ring, each rank sends 2 (n - 1) / n of the buffer.
  const auto ranks = static_cast<double>(sums.ranks);
  const double each = sums.bytes_per_s * 2 * (ranks - 1) / ranks;
  HealthCheck check = against_link(
      "all-reduce", gpus.at(0), each,
      fmt::format("{} on each link of {} GPUs, by {}", bandwidth_text(each), sums.ranks, sums.library),
      slowest_link(gpus), 0.1, 0, kTopology);
  if (check.expected.ends_with(")")) check.expected += ", and far more over NVLink, which is not judged";
  return check;
}

}  // namespace bench::health
