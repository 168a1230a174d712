#include "torchrun.h"

#include <fmt/format.h>
#include <unistd.h>

#include <iostream>
#include <thread>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "bench/core/environment.h"
#include "bench/core/error.h"
#include "bench/core/text.h"
#include "bench/device/failure.h"
#include "bench/process/pmi.h"
#include "bench/process/process.h"

namespace bench {
namespace {

constexpr std::chrono::seconds kStoreTimeout(120);

/// The keys of one attempt. torchrun may start the ranks again on the same store.
class JobStore {
 public:
  explicit JobStore(Shard place)
      : prefix_(fmt::format("bench/{}/", variable("TORCHELASTIC_RESTART_COUNT"))),
        store_(c10::make_intrusive<c10d::TCPStore>(variable("MASTER_ADDR"), options(place))) {}

  void set(const std::string& key, const std::string& value) const {
    store_->set(prefix_ + key, std::vector<uint8_t>(value.begin(), value.end()));
  }
  bool has(const std::string& key) const { return store_->check({prefix_ + key}); }
  std::string wait_for(const std::string& key) const {
    const std::vector<uint8_t> value = store_->get(prefix_ + key);
    return {value.begin(), value.end()};
  }
  int64_t increment(const std::string& key) const { return store_->add(prefix_ + key, 1); }

 private:
  static c10d::TCPStoreOptions options(Shard place) {
    c10d::TCPStoreOptions chosen;
    chosen.port = static_cast<uint16_t>(parse_integer(variable("MASTER_PORT")).value_or(0));
    chosen.isServer = place.rank == 0 && variable("TORCHELASTIC_USE_AGENT_STORE") != "True";
    chosen.waitWorkers = false;
    chosen.timeout = kStoreTimeout;
    return chosen;
  }

  std::string prefix_;
  c10::intrusive_ptr<c10d::TCPStore> store_;
};

/// For one rank. It gives no map of ranks to machines, so MPICH makes one from their host names.
class StorePmiServer : public PmiServer {
 public:
  StorePmiServer(int64_t ranks, const JobStore& store)
      : PmiServer(ranks, store.wait_for("job")), store_(store) {}

 private:
  void put(const std::string& key, const std::string& value) override { store_.set("key/" + key, value); }
  std::optional<std::string> get(const std::string& key) override {
    return store_.has("key/" + key) ? std::optional(store_.wait_for("key/" + key)) : std::nullopt;
  }
  std::vector<int64_t> enter_barrier(int64_t rank) override {
    const std::string barrier = fmt::format("barrier/{}", barriers_++);
    if (store_.increment(barrier) == ranks_) store_.set(barrier + "/open", "yes");
    store_.wait_for(barrier + "/open");
    return {rank};
  }

  JobStore store_;
  int64_t barriers_ = 0;
};

std::string store_failure(const std::exception& error) {
  return fmt::format(
      "cannot meet the other ranks at torchrun's {}:{}: {}; check that every machine reaches it",
      variable("MASTER_ADDR"), variable("MASTER_PORT"), failure_text(error));
}

void relay(Channel& channel, PmiServer& server, int64_t rank) {
  const auto answer = [&](const std::string& request) {
    for (const PmiServer::Reply& reply : server.answer(rank, request)) channel.send(reply.line);
  };
  try {
    while (channel.receive(answer)) await({&channel});
  } catch (const std::exception& error) {
    std::cerr << "bench: " + printable(store_failure(error)) + "\n";
    _exit(static_cast<int>(Exit::failed));  // MPI would wait for its answer for ever
  }
}

}  // namespace

void serve_pmi_from_torchrun(Shard place) {
  const auto channel = std::make_shared<Channel>();
  std::shared_ptr<PmiServer> server;
  try {
    const JobStore store(place);
    if (place.rank == 0) store.set("job", PmiServer::new_job_name());
    server = std::make_shared<StorePmiServer>(place.ranks, store);
  } catch (const std::exception& error) {
    throw Error(store_failure(error), Exit::failed);
  }
  use_pmi_server(channel->release_their_end(), place);
  if (parse_integer(variable("LOCAL_WORLD_SIZE")) == place.ranks) stay_on_this_machine();
  std::thread([channel, server, place] { relay(*channel, *server, place.rank); }).detach();
}

}  // namespace bench
