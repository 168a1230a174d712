#include "bench/process/pmi.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <random>
#include <utility>

#include "bench/core/clock.h"
#include "bench/core/environment.h"
#include "bench/core/text.h"

namespace bench {
namespace {

constexpr double kDrainSeconds = 1;

/// A launcher that aborts drops whatever output it has not yet taken from its pipes.
void wait_until_read(int pipe) {
  const double deadline_s = steady_s() + kDrainSeconds;
  for (int unread = 0; ioctl(pipe, FIONREAD, &unread) == 0 && unread > 0 && steady_s() < deadline_s;)
    usleep(1000);
}

}  // namespace

std::string PmiServer::new_job_name() { return fmt::format("bench_{}_{}", getpid(), std::random_device()()); }

std::vector<PmiServer::Reply> PmiServer::answer(int64_t rank, const std::string& request) {
  std::map<std::string, std::string> fields;
  for (const std::string& word : split(request, ' ')) {
    if (const size_t equals = word.find('='); equals != std::string::npos)
      fields[word.substr(0, equals)] = word.substr(equals + 1);
  }
  const std::string& command = fields["cmd"];
  if (command == "put") {
    put(fields["key"], fields["value"]);
    return {{rank, "cmd=put_result rc=0 msg=success"}};
  }
  if (command == "get") {
    const std::optional<std::string> value = get(fields["key"]);
    return {{rank, value ? "cmd=get_result rc=0 msg=success value=" + *value
                         : "cmd=get_result rc=-1 msg=key_not_found value=unknown"}};
  }
  if (command == "barrier_in") {
    std::vector<Reply> replies;
    for (const int64_t leaving : enter_barrier(rank)) replies.push_back({leaving, "cmd=barrier_out rc=0"});
    return replies;
  }
  const std::map<std::string, std::string> fixed = {
      {"init", "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0"},
      {"get_maxes", "cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024 rc=0"},
      {"get_appnum", "cmd=appnum appnum=0 rc=0"},
      {"get_my_kvsname", fmt::format("cmd=my_kvsname kvsname={} rc=0", job_)},
      {"get_universe_size", fmt::format("cmd=universe_size size={} rc=0", ranks_)},
      {"finalize", "cmd=finalize_ack rc=0"}};
  const auto found = fixed.find(command);
  return {{rank, found != fixed.end() ? found->second : "cmd=unknown rc=-1"}};
}

LocalPmiServer::LocalPmiServer(int64_t ranks)
    : PmiServer(ranks, new_job_name()),
      table_{{"PMI_process_mapping", fmt::format("(vector,(0,1,{}))", ranks)}} {}

std::optional<std::string> LocalPmiServer::get(const std::string& key) {
  return table_.contains(key) ? std::optional(table_.at(key)) : std::nullopt;
}

std::vector<int64_t> LocalPmiServer::enter_barrier(int64_t rank) {
  waiting_.push_back(rank);
  return std::ssize(waiting_) < ranks_ ? std::vector<int64_t>() : std::exchange(waiting_, {});
}

void use_pmi_server(int descriptor, Shard place) {
  const std::map<const char*, std::string> variables = {{"PMI_FD", std::to_string(descriptor)},
                                                        {"PMI_RANK", std::to_string(place.rank)},
                                                        {"PMI_SIZE", std::to_string(place.ranks)},
                                                        {"MPIR_CVAR_PMI_VERSION", "1"}};
  for (const auto& [name, value] : variables) setenv(name, value.c_str(), /*overwrite=*/1);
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

}  // namespace bench
