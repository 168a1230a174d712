#include <unistd.h>

#include <filesystem>

#include "bench/core/environment.h"
#include "bench/core/text.h"
#include "bench/process/launch.h"

namespace bench {
namespace {

bool is_set(const char* name) { return !variable(name).empty(); }

std::optional<Launch> launch_from(Launcher launcher, const char* rank, const char* count) {
  const Shard place{parse_integer(variable(rank)).value_or(0), parse_integer(variable(count)).value_or(1)};
  return place.ranks > 1 && is_set(rank) ? std::optional(Launch{launcher, place}) : std::nullopt;
}

/// `srun --pty -n 4 bash` gives a shell the variables of rank 0, but what is typed there starts only once.
/// The tasks of an srun that is typed there inherit SLURM_PTY_PORT, and have no terminal.
bool in_slurm_shell() {
  const std::string task = variable("SLURM_TASK_PID");
  if (!is_set("SLURM_PTY_PORT") || task == std::to_string(getpid())) return false;
  std::error_code unknown;
  const std::string input = std::filesystem::read_symlink("/proc/" + task + "/fd/0", unknown);
  return unknown || input.starts_with("/dev/pts/");
}

}  // namespace

// Launchers nest, as torchrun or mpirun inside srun, and the innermost is the one that started this process.
std::optional<Launch> launched_as() {
  if (is_set("TORCHELASTIC_RUN_ID")) return launch_from(Launcher::torchrun, "RANK", "WORLD_SIZE");
  if (is_set("OMPI_COMM_WORLD_SIZE"))
    return launch_from(Launcher::open_mpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE");
  const bool under_hydra = is_set("MPI_LOCALNRANKS");  // MPICH's mpirun
  if (!under_hydra && in_slurm_shell()) return std::nullopt;
  if (is_set("PMI_SIZE")) return launch_from(Launcher::pmi, "PMI_RANK", "PMI_SIZE");
  if (is_set("SLURM_STEP_NUM_TASKS"))
    return launch_from(Launcher::unsupported, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS");
  // PMIx tells a process its rank but not the count, so only the later ranks know that they are not alone.
  const int64_t rank = parse_integer(variable("PMIX_RANK")).value_or(0);
  if (rank > 0) return Launch{Launcher::unsupported, {rank, rank + 1}, /*speaks=*/rank == 1};
  return std::nullopt;
}

}  // namespace bench
