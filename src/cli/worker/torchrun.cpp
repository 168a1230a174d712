#include <fmt/format.h>
#include <unistd.h>

#include <iostream>
#include <thread>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "backends/ranks/pmi.h"
#include "base/environment.h"
#include "base/process/process.h"
#include "bench/base/error.h"
#include "bench/base/text.h"
#include "launcher.h"
#include "ops/device/failure.h"

namespace bench {
namespace {

constexpr std::chrono::seconds kStoreTimeout(120);

/// The keys of one call. torchrun may start the ranks again on the same store, and a script may call bench
/// twice.
c10::intrusive_ptr<c10d::Store> open_store(Shard place) {
  c10d::TCPStoreOptions options;
  options.port = static_cast<uint16_t>(parse_integer(variable("MASTER_PORT")).value_or(0));
  options.isServer = place.rank == 0 && variable("TORCHELASTIC_USE_AGENT_STORE") != "True";
  options.waitWorkers = false;
  options.timeout = kStoreTimeout;
  const auto store = c10::make_intrusive<c10d::TCPStore>(variable("MASTER_ADDR"), options);
  const std::string attempt = "bench/" + variable("TORCHELASTIC_RESTART_COUNT");
  const int64_t call = store->add(fmt::format("{}/calls/{}", attempt, place.rank), 1);
  return c10::make_intrusive<c10d::PrefixStore>(fmt::format("{}/{}", attempt, call), store);
}

/// For one rank. It gives no map of ranks to machines, so MPICH makes one from their host names.
class StorePmiServer : public PmiServer {
 public:
  StorePmiServer(int64_t ranks, const c10::intrusive_ptr<c10d::Store>& store)
      : PmiServer(ranks, store->get_to_str("job")), store_(store) {}

 private:
  void put(const std::string& key, const std::string& value) override { store_->set("key/" + key, value); }
  std::optional<std::string> get(const std::string& key) override {
    return store_->check({"key/" + key}) ? std::optional(store_->get_to_str("key/" + key)) : std::nullopt;
  }
  std::vector<int64_t> enter_barrier(int64_t rank) override {
    const std::string barrier = fmt::format("barrier/{}", barriers_++);
    if (store_->add(barrier, 1) == ranks_) store_->set(barrier + "/open", "yes");
    store_->get_to_str(barrier + "/open");
    return {rank};
  }

  c10::intrusive_ptr<c10d::Store> store_;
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
    const auto store = open_store(place);
    if (place.rank == 0) store->set("job", PmiServer::new_job_name());
    server = std::make_shared<StorePmiServer>(place.ranks, store);
  } catch (const std::exception& error) {
    throw Error(store_failure(error), Exit::failed);
  }
  use_pmi_server(channel->release_their_end(), place);
  if (parse_integer(variable("LOCAL_WORLD_SIZE")) == place.ranks) stay_on_this_machine();
  std::thread([channel, server, place] { relay(*channel, *server, place.rank); }).detach();
}

}  // namespace bench
