#include "pmi.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <random>

#include "bench/core/text.h"

namespace bench {

PmiServer::PmiServer(int64_t ranks)
    : ranks_(ranks),
      name_(fmt::format("bench_{}_{}", getpid(), std::random_device()())),
      table_{{"PMI_process_mapping", fmt::format("(vector,(0,1,{}))", ranks)}} {}

std::vector<PmiServer::Reply> PmiServer::answer(int64_t rank, const std::string& request) {
  std::map<std::string, std::string> fields;
  for (const std::string& word : split(request, ' ')) {
    if (const size_t equals = word.find('='); equals != std::string::npos)
      fields[word.substr(0, equals)] = word.substr(equals + 1);
  }
  const std::string& command = fields["cmd"];
  if (command == "put") {
    table_[fields["key"]] = fields["value"];
    return {{rank, "cmd=put_result rc=0 msg=success"}};
  }
  if (command == "get") {
    const auto found = table_.find(fields["key"]);
    return {{rank, found == table_.end() ? "cmd=get_result rc=-1 msg=key_not_found value=unknown"
                                         : "cmd=get_result rc=0 msg=success value=" + found->second}};
  }
  if (command == "barrier_in") {
    std::vector<Reply> replies;
    if (++at_barrier_ < ranks_) return replies;
    while (at_barrier_ > 0) replies.push_back({--at_barrier_, "cmd=barrier_out rc=0"});
    return replies;
  }
  const std::map<std::string, std::string> fixed = {
      {"init", "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0"},
      {"get_maxes", "cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024 rc=0"},
      {"get_appnum", "cmd=appnum appnum=0 rc=0"},
      {"get_my_kvsname", fmt::format("cmd=my_kvsname kvsname={} rc=0", name_)},
      {"get_universe_size", fmt::format("cmd=universe_size size={} rc=0", ranks_)},
      {"finalize", "cmd=finalize_ack rc=0"}};
  const auto found = fixed.find(command);
  return {{rank, found != fixed.end() ? found->second : "cmd=unknown rc=-1"}};
}

void prepare_local_rank(int descriptor, int64_t rank, int64_t ranks) {
  const std::map<const char*, std::string> variables = {{"PMI_FD", std::to_string(descriptor)},
                                                        {"PMI_RANK", std::to_string(rank)},
                                                        {"PMI_SIZE", std::to_string(ranks)},
                                                        {"MPIR_CVAR_PMI_VERSION", "1"},
                                                        {"UCX_TLS", "self,sm"},
                                                        {"FI_PROVIDER", "tcp,sockets"},
                                                        {"FI_TCP_IFACE", "lo"},
                                                        {"FI_SOCKETS_IFACE", "lo"},
                                                        {"NCCL_SOCKET_IFNAME", "lo"},
                                                        {"NCCL_IB_DISABLE", "1"}};
  for (const auto& [name, value] : variables) setenv(name, value.c_str(), /*overwrite=*/1);
}

}  // namespace bench
