#include "pmi.h"

#include <fmt/format.h>
#include <unistd.h>

#include <random>
#include <utility>

#include "bench/base/text.h"

namespace bench {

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

}  // namespace bench
