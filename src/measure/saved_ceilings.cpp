#include <fmt/format.h>

#include "bench/base/files.h"
#include "ceilings.h"
#include "results/json.h"
#include "results/published/limits.h"

namespace bench {
namespace {

io::Path path_for(const Machine& machine, int64_t threads) {
  const std::string identity = fmt::format(
      "{} {} {} {} {} {}", machine.cpu, machine.cores, machine.gpu.value_or(std::to_string(threads)),
      machine.gpu_memory_bytes.value_or(0), machine.driver.value_or(""), machine.libtorch);
  return io::cache_dir() / "ceilings" / (io::sha256(identity).substr(0, 16) + ".json");
}

}  // namespace

bool save_ceilings(const Ceilings& ceilings) {
  if (!ceilings.notes.empty() || !published::is_possible(ceilings)) return false;
  const io::Path path = path_for(ceilings.machine, ceilings.threads);
  io::make_folders(path.parent_path());
  io::replace_file(path, to_json(ceilings) + "\n");
  return true;
}

std::optional<Ceilings> saved_ceilings(const Machine& machine, int64_t threads) {
  try {
    const auto saved = from_json<Ceilings>(io::read_file(path_for(machine, threads), 1 << 20));
    return published::is_possible(saved) ? std::optional(saved) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // absent or damaged: `bench devices` writes it anew
  }
}

}  // namespace bench
