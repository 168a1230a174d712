#include <algorithm>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "bench/training/watch.h"
#include "fed_pass.h"
#include "ops/device/host_reducer.h"
#include "training/adaptations/sharding.h"
#include "training/weights.h"

namespace bench {

namespace {

/// The parameters that the first rank has in its list. Other processors may route a sample otherwise.
std::vector<torch::Tensor> leaders_choice(const Network& network, const std::vector<torch::Tensor>& chosen,
                                          Group& group) {
  std::vector<torch::Tensor> parameters = network.parameters();
  std::string marks;
  for (const torch::Tensor& parameter : parameters)
    marks += std::ranges::any_of(chosen, [&](const torch::Tensor& one) { return one.is_same(parameter); })
                 ? 'y'
                 : 'n';
  marks = group.gather(marks)[0];
  std::vector<torch::Tensor> leaders;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (marks.at(i) == 'y') leaders.push_back(parameters[i]);
  }
  return leaders;
}

}  // namespace

Engine::Engine(Network& network, const Data& data, const Spec& spec, Device& device, Group& group,
               const EngineOptions& options)
    : network_(network),
      spec_(spec),
      device_(device),
      group_(group),
      options_(options),
      reducer_(join_ranks()),
      trainer_(network, spec, device, options.recipe, options.layout, options.selection) {
  if (reducer_) {
    reducer_->clear_traffic();  // before any graph is captured
    trainer_.exchange_through(reducer_.get(), options_.seldom_used, replayed());
    trainer_.agree_with(group);
  }
  const auto pass = [&](const Split& split, int64_t batch_size, bool shuffle, FedPass::Work work) {
    const FeedOptions feed{batch_size,
                           spec.num_workers,
                           shuffle,
                           spec.seed,
                           group.shard(),
                           options.layout == Layout::channels_last && network.facts.takes_channels_last,
                           work == FedPass::Work::train ? spec.accumulate : 1,
                           network.compute};
    return std::make_unique<FedPass>(*this, split, feed, work);
  };
  train_ = pass(data.train, spec.global_batch(), spec.shuffle,
                options.recipe != nullptr ? FedPass::Work::train : FedPass::Work::infer);
  if (!options.tests) return;
  if (data.valid) tested_.push_back(pass(*data.valid, data.valid->batch_size, false, FedPass::Work::test));
  tested_.push_back(pass(data.test, data.test.batch_size, false, FedPass::Work::test));
}

Engine::~Engine() = default;

std::unique_ptr<Reducer> Engine::join_ranks() {
  if (!learns() || spec_.independent || (group_.shard().ranks == 1 && !spec_.shards())) return nullptr;
  follow_leader(network_.buffers());
  // Other processors may round the same draws otherwise.
  follow_leader(spec_.lora > 0 ? trained_parameters(network_) : network_.parameters());
  options_.seldom_used = leaders_choice(network_, options_.seldom_used, group_);
  if (spec_.shards()) {
    if (!network_.sharding) shard(network_, spec_, *options_.recipe, group_, device_.handle());
    network_.sharding->leave_out(options_.seldom_used);
  }
  return device_.open_reducer(group_);
}

Pass& Engine::train_pass() { return *train_; }

std::vector<Pass*> Engine::test_passes() {
  // Each rank's BatchNorm has seen only its own samples. As in PyTorch, the first rank's is the model's.
  if (reducer_) follow_leader(network_.buffers());
  return mapped(tested_, [](const auto& pass) -> Pass* { return pass.get(); });
}

double Engine::schedule(int64_t epoch) {
  if (!learns()) return 0;
  const double lr = learning_rate(*options_.recipe, spec_, epoch, steps_, train_->steps());
  set_lr(lr);
  return lr;
}

void Engine::begin_step() {
  if (options_.recipe->by_step) schedule(steps_ / train_->steps());
  if (before_step) before_step(steps_);
  ++steps_;
}

Snapshot Engine::stop_learning() {
  if (learns()) set_lr(0);
  return Snapshot(network_.buffers());
}

void Engine::follow_leader(const std::vector<torch::Tensor>& tensors) {
  for (const torch::Tensor& tensor : tensors) {
    if (!tensor.is_floating_point() || (network_.sharding && network_.sharding->shards().has(tensor)))
      continue;
    const torch::Tensor host = torch::zeros(tensor.sizes(), torch::kFloat);
    if (group_.leads()) host.copy_(tensor.detach());
    group_.start(transfer_of(Collective::all_reduce, host, {}));
    group_.finish();
    tensor.detach().copy_(host);
  }
}

void Engine::warm_up(const std::function<bool()>& after_step) {
  if (warmup_steps() == 0) return network_.compute.end_trials();
  Snapshot before = stop_learning();

  // The largest shapes come first, so that the smaller ones fit into the memory that those leave.
  std::vector<std::pair<FedPass*, int64_t>> shapes;
  for (const int64_t size : train_->sizes(spec_.steps)) shapes.emplace_back(train_.get(), size);
  for (const auto& pass : tested_) {
    for (const int64_t size : pass->sizes()) shapes.emplace_back(pass.get(), size);
  }

  // A graph starts from an empty pool. A rehearsal in the last one's leavings could need more than that.
  const auto rehearse = [&](FedPass& pass, int64_t size) {
    pass.rehearse(size);
    if (!replayed()) return;
    network_.zero_grad();
    device_.release_memory();
  };
  bool wanted = true;
  for (int64_t step = 0; step < warmup_steps() && wanted; ++step) {
    rehearse(*train_, shapes[0].second);
    wanted = after_step();
  }
  for (size_t shape = 1; shape < shapes.size() && wanted; ++shape) {
    for (int64_t step = 0; step < rehearsals(); ++step) rehearse(*shapes[shape].first, shapes[shape].second);
  }
  network_.compute.end_trials();
  if (replayed() && wanted) {
    for (const auto& [pass, size] : shapes) pass->capture(size);
    // A graph that exchanges gradients can be replayed only by all ranks together, so it is probed now.
    for (int tries = 0; reducer_ && tries < 3; ++tries) {
      exchanging_replay_host_s_ =
          std::min(exchanging_replay_host_s_.value_or(INFINITY), train_->rehearse(shapes[0].second));
    }
  }

  if (device_.peak_memory_bytes() && wanted) {
    // Autotuning tried algorithms with huge workspaces. Giving those back empties the allocator's cache,
    // which steps that run outside a graph must then fill again before they are timed.
    device_.reset_peak_memory();
    Watcher outside_graphs;
    const Scoped<Watcher*> watching(active_watcher, options_.watched ? &outside_graphs : nullptr);
    for (const auto& [pass, size] : shapes) pass->rehearse(size);
  }

  before.restore();
  trainer_.reset_optimizer();
  if (learns()) set_lr(spec_.lr);
  device_.synchronize();
}

double Engine::time_step_s() {
  Snapshot before = stop_learning();
  warm_up([] { return true; });
  if (learns()) set_lr(0);
  const std::unique_ptr<Timeline> timeline = device_.make_timeline();
  double best_s = INFINITY;
  // A fixed count, since each step moves a GPU's random draws on.
  for (int tries = 0; tries < 10; ++tries)
    best_s = std::min(best_s, train_->time_rehearsal(train_->size_of(0), *timeline));
  before.restore();
  network_.zero_grad();  // they lie in this engine's graph's memory
  return best_s;
}

double Engine::probe_host_s(int64_t size) {
  if (exchanging_replay_host_s_ && active_watcher == nullptr) return *exchanging_replay_host_s_;
  trainer_.exchange_through(nullptr);  // ranks would not take the same number of tries
  size = std::min(size * group_.shard().ranks, train_->size_of(0));
  train_->rehearse(size);  // a new shape's first step is slow
  double best_s = INFINITY;
  const double began_s = steady_s();
  for (int tries = 0; tries < 10 && steady_s() - began_s < 0.05; ++tries)
    best_s = std::min(best_s, train_->rehearse(size));
  return best_s;
}

std::vector<std::string> Engine::optimisations() const {
  std::vector<std::string> names = device_.optimisations();
  if (spec_.tuned()) names.emplace_back(train_->resident() ? "resident-data" : kStreamedData);
  if (replayed() && train_->in_place()) names.emplace_back("in-place-data");
  for (const std::string& name : trainer_.optimisations()) names.push_back(name);
  if (replayed()) names.emplace_back("graph-replay");
  if (reducer_) names.push_back(lower(reducer_->library()) + (spec_.shards() ? "-shards" : "-buckets"));
  return names;
}

}  // namespace bench
