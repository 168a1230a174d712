#include <fmt/format.h>

#include <algorithm>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "placement.h"

namespace bench {
namespace {

/// On the first of them, with the others behind it.
Placement on_gpus(const std::vector<size_t>& indices, const Host& host, bool all_wanted) {
  const std::vector<DeviceId> gpus = mapped(indices, DeviceId::gpu);
  return {gpus[0], host.gpus().gpus[indices[0]], {}, gpus, all_wanted};
}

std::vector<size_t> usable_gpus(const GpuList& found) {
  std::vector<size_t> indices;
  for (size_t index = 0; index < found.gpus.size(); ++index) {
    if (found.gpus[index].problem.empty()) indices.push_back(index);
  }
  return indices;
}

size_t numbered_gpu(const Flag& device, const std::string& number, const Host& host) {
  const auto index = parse_integer(number);
  if (!index || *index < 0)
    throw device.unfit("cpu, cuda, auto, cuda:all, or cuda:N with N from 0, as in cuda:0+1");
  const GpuList& found = host.gpus();
  std::string problem = found.problem;
  if (*index < std::ssize(found.gpus)) {
    problem = found.gpus[*index].problem;
    if (problem.empty()) return *index;
  } else if (!found.gpus.empty()) {
    problem = fmt::format("the last GPU here is cuda:{}", found.gpus.size() - 1);
  }
  throw Error("cannot use cuda:{}: {}; choose another --device", *index, problem);
}

std::vector<size_t> named_gpus(const Flag& device, const std::string& names, const Host& host) {
  if (lower(names) == "all") {
    std::vector<size_t> usable = usable_gpus(host.gpus());
    if (usable.empty())
      throw Error("cannot use cuda:all: {}; choose another --device", why_no_gpu(host.gpus()));
    return usable;
  }
  std::vector<size_t> indices;
  for (const std::string& number : split(names, '+')) {
    const size_t index = numbered_gpu(device, number, host);
    if (contains(indices, index)) throw device.unfit("a list of different GPUs");
    indices.push_back(index);
  }
  return indices;
}

}  // namespace

std::string why_no_gpu(const GpuList& found) {
  return found.gpus.empty() ? found.problem : found.gpus[0].problem;
}

Host this_host(Executor& executor) {
  return {[](int64_t ranks) { return io::default_threads(ranks); }, io::cpu_features(),
          [&executor, found = std::optional<GpuList>()]() mutable -> const GpuList& {
            if (!found) found = executor.list_gpus();
            return *found;
          },
          executor.launched_ranks(), executor.available_bytes()};
}

Placement place_on(const DeviceId& gpu, const Host& host) {
  return on_gpus({static_cast<size_t>(gpu.gpus.at(0))}, host, /*all_wanted=*/true);
}

Placement place(const Flag& device, const Host& host) {
  const std::vector<std::string> parts = split(device.text, ':');
  if (Flag{device.name, parts[0]}.match(
          choices_of({"rocm", "hip", "amd", "mps", "metal", "xpu", "tpu", "xla"})))
    throw Error("--device {} is not supported; give cuda for an NVIDIA GPU, or cpu", device.text);
  const std::string kind = Flag{device.name, parts[0]}.choice({{"cpu"}, {"cuda", {"gpu"}}, {"auto"}});
  if (parts.size() > 1) {
    const std::string names = kind == "cuda" && parts.size() == 2 ? parts[1] : "";
    return on_gpus(named_gpus(device, names, host), host, /*all_wanted=*/true);
  }
  if (kind == "cpu") return {};

  const std::vector<size_t> usable = usable_gpus(host.gpus());
  if (!usable.empty()) return on_gpus(usable, host, /*all_wanted=*/false);
  if (kind == "auto") return {};
  if (host.gpus().present || !host.gpus().gpus.empty()) {
    throw Error(
        "this machine has an NVIDIA GPU that bench cannot use: {}; mend that, or give --device cpu to "
        "measure the CPU",
        why_no_gpu(host.gpus()));
  }
  Placement fallback;
  add_warning(fallback.notes, kCpuFallback,
              "NOT ON A GPU: {}. These are CPU figures; --device cpu asks for them", why_no_gpu(host.gpus()));
  return fallback;
}

}  // namespace bench
