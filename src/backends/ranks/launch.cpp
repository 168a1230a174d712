#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "base/environment.h"
#include "bench/base/clock.h"
#include "bench/base/text.h"
#include "launch.h"

namespace bench {
namespace {

constexpr double kDrainSeconds = 1;

/// A launcher that aborts drops whatever output it has not yet taken from its pipes.
void wait_until_read(int pipe) {
  const double deadline_s = steady_s() + kDrainSeconds;
  for (int unread = 0; ioctl(pipe, FIONREAD, &unread) == 0 && unread > 0 && steady_s() < deadline_s;)
    usleep(1000);
}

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

void use_pmi_server(int descriptor, Shard place) {
  setenv("PMI_FD", std::to_string(descriptor).c_str(), /*overwrite=*/1);
  setenv("PMI_RANK", std::to_string(place.rank).c_str(), /*overwrite=*/1);
  setenv("PMI_SIZE", std::to_string(place.ranks).c_str(), /*overwrite=*/1);
  setenv("MPIR_CVAR_PMI_VERSION", "1", /*overwrite=*/1);
  // Those of a launcher further out, which MPICH would follow.
  for (const char* name : {"PMI_PORT", "PMI_VERSION", "PMIX_RANK", "PMIX_NAMESPACE"}) unsetenv(name);
}

void stay_on_this_machine() {
  const std::map<const char*, const char*> variables = {
      {"UCX_TLS", "self,sm"},     {"FI_PROVIDER", "tcp,sockets"}, {"FI_TCP_IFACE", "lo"},
      {"FI_SOCKETS_IFACE", "lo"}, {"NCCL_SOCKET_IFNAME", "lo"},   {"NCCL_IB_DISABLE", "1"}};
  for (const auto& [name, value] : variables) setenv(name, value, /*overwrite=*/0);
}

void abort_pmi_job(int status) {
  const auto launcher = parse_integer(variable("PMI_FD"));
  if (!launcher) return;
  for (const int output : {STDOUT_FILENO, STDERR_FILENO}) wait_until_read(output);
  const std::string request = fmt::format("cmd=abort exitcode={}\n", status);
  send(static_cast<int>(*launcher), request.data(), request.size(), MSG_NOSIGNAL);
}

bool pmi_server_hung_up() {
  pollfd server{static_cast<int>(parse_integer(variable("PMI_FD")).value_or(-1))};
  return poll(&server, 1, /*timeout=*/0) == 1 && (server.revents & POLLHUP) != 0;
}

}  // namespace bench
