#include "bench/engine/engine.h"

#include <algorithm>

#include "bench/models/watch.h"

namespace bench {
namespace {

constexpr int64_t kTestBatchSize = 100;

/// Each step's metrics, kept on the device along with the count of steps, so that a replay fills the next
/// row.
class Ledger {
 public:
  Ledger(int64_t steps, const Device& device)
      : rows_(torch::zeros({steps, 2}).to(device.handle())),
        next_(torch::zeros({1}, torch::kLong).to(device.handle())),
        posted_(device.host_buffer({2}, torch::kFloat)) {}

  void rewind() { next_.zero_(); }
  void record(const torch::Tensor& loss, const torch::Tensor& correct) {
    rows_.index_copy_(0, next_, torch::stack({loss, correct}).unsqueeze(0));
    next_.add_(1);
  }
  void post(int64_t step) { posted_.copy_(rows_[step], /*non_blocking=*/true); }
  double posted_loss() const { return *posted_.data_ptr<float>(); }

  std::vector<StepMetrics> read(int64_t steps) const {
    const torch::Tensor host = rows_.cpu();
    const auto values = host.accessor<float, 2>();
    std::vector<StepMetrics> metrics(steps);
    for (int64_t step = 0; step < steps; ++step) metrics[step] = {values[step][0], values[step][1]};
    return metrics;
  }

 private:
  torch::Tensor rows_;
  torch::Tensor next_;
  torch::Tensor posted_;
};

}  // namespace

class Engine::FedPass : public Pass {
 public:
  using Mathematics = StepOutput (Trainer::*)(const Batch&);

  FedPass(Engine& engine, const io::Images& images, const FeedOptions& options, Mathematics mathematics)
      : Pass(images.count(), options.batch_size),
        engine_(engine),
        mathematics_(mathematics),
        feed_((engine.tuned() ? make_resident_feed : make_loader_feed)(images, options, engine.device_)),
        ledger_(steps(), engine.device_) {}

  void begin(int64_t epoch) override {
    ledger_.rewind();
    feed_->begin(epoch);
  }
  void fetch() override { feed_->fetch(); }
  bool transfer() override { return feed_->transfer(); }
  void compute(int64_t step) override { replay_or_run(size_of(step)); }
  void end() override { feed_->end(); }
  void post_loss(int64_t step) override { ledger_.post(step); }
  double posted_loss() const override { return ledger_.posted_loss(); }
  std::vector<StepMetrics> metrics(int64_t steps) override { return ledger_.read(steps); }

  /// The batch sizes that the first `limit` steps have.
  std::set<int64_t> sizes(std::optional<int64_t> limit) const {
    return {size_of(0), size_of(std::min(steps(), limit.value_or(steps())) - 1)};
  }

  /// A step outside any epoch, on an idle device. Returns the seconds for which it kept the host busy.
  double rehearse(int64_t size) {
    prepare_rehearsal(size);
    const double began_s = steady_s();
    replay_or_run(size);
    const double host_s = steady_s() - began_s;
    engine_.device_.synchronize();
    return host_s;
  }

  void capture(int64_t size) {
    prepare_rehearsal(size);
    graphs_[size] = engine_.device_.capture([this, size] { run(size); });
    graphs_[size]();  // a graph's first launch uploads it, which belongs to warm-up too
  }

 private:
  void prepare_rehearsal(int64_t size) {
    ledger_.rewind();
    feed_->fetch_for_rehearsal(size);
    feed_->transfer();
  }

  void replay_or_run(int64_t size) {
    // A watcher has to see the layers run, which a replay hides.
    const auto graph = active_watcher == nullptr ? graphs_.find(size) : graphs_.end();
    if (graph == graphs_.end()) {
      run(size);
    } else {
      graph->second();
    }
  }

  void run(int64_t size) {
    announce_phase("data");
    const Batch batch = feed_->take(size);
    const StepOutput output = (engine_.trainer_.*mathematics_)(batch);
    announce_phase("metrics");
    ledger_.record(output.loss, engine_.network_.correct(output.outputs, batch.targets));
  }

  Engine& engine_;
  Mathematics mathematics_;
  std::unique_ptr<Feed> feed_;
  Ledger ledger_;
  std::map<int64_t, Step> graphs_;  // by batch size
};

Engine::Engine(Network& network, const io::ImageSet& data, const Spec& spec, Device& device)
    : network_(network), spec_(spec), device_(device), trainer_(network, spec, device) {
  const FeedOptions train{spec.batch_size, spec.num_workers, spec.shuffle, spec.seed};
  train_ = std::make_unique<FedPass>(*this, data.train, train, &Trainer::train);
  test_ = std::make_unique<FedPass>(*this, data.test, FeedOptions{kTestBatchSize, spec.num_workers},
                                    &Trainer::test);
}

Engine::~Engine() = default;

Pass& Engine::train_pass() { return *train_; }

Pass& Engine::test_pass() { return *test_; }

void Engine::warm_up(const std::function<bool()>& after_step) {
  if (warmup_steps() == 0) return;
  std::vector<std::pair<torch::Tensor, torch::Tensor>> saved;
  for (const auto& item : state_of(network_)) {
    saved.emplace_back(item->detach(), item->detach().to(torch::kCPU, /*non_blocking=*/false, /*copy=*/true));
  }

  // The largest shapes come first, so that the smaller ones fit into the memory that those leave.
  std::vector<std::pair<FedPass*, int64_t>> shapes;
  const auto add_shapes = [&](FedPass& pass, const std::set<int64_t>& sizes) {
    for (auto size = sizes.rbegin(); size != sizes.rend(); ++size) shapes.emplace_back(&pass, *size);
  };
  add_shapes(*train_, train_->sizes(spec_.steps));
  if (spec_.has_test_pass()) add_shapes(*test_, test_->sizes(std::nullopt));

  bool wanted = true;
  for (int64_t step = 0; step < warmup_steps() && wanted; ++step) {
    train_->rehearse(shapes[0].second);
    wanted = after_step();
  }
  for (size_t shape = 1; shape < shapes.size() && wanted; ++shape) {
    for (int64_t step = 0; step < rehearsals(); ++step) shapes[shape].first->rehearse(shapes[shape].second);
  }
  if (replayed() && wanted) {
    for (const auto& [pass, size] : shapes) pass->capture(size);
  }

  if (device_.peak_memory_bytes() && wanted) {
    // Autotuning tried algorithms with huge workspaces. Giving those back empties the allocator's cache,
    // which steps that run outside a graph must then fill again before they are timed.
    device_.reset_peak_memory();
    Watcher outside_graphs;
    const Scoped<Watcher*> watching(active_watcher, spec_.command == "profile" ? &outside_graphs : nullptr);
    for (const auto& [pass, size] : shapes) pass->rehearse(size);
  }

  for (const auto& [tensor, before] : saved) tensor.copy_(before);
  trainer_.reset_optimizer();
  device_.synchronize();
}

double Engine::probe_host_s(int64_t size) {
  train_->rehearse(size);  // a new shape's first step is slow
  double best_s = INFINITY;
  const double began_s = steady_s();
  for (int tries = 0; tries < 10 && steady_s() - began_s < 0.05; ++tries)
    best_s = std::min(best_s, train_->rehearse(size));
  return best_s;
}

std::vector<std::string> Engine::optimisations() const {
  std::vector<std::string> names = device_.optimisations();
  if (tuned()) names.emplace_back("resident-data");
  names.insert(names.end(), trainer_.optimisations().begin(), trainer_.optimisations().end());
  if (replayed()) names.emplace_back("graph-replay");
  return names;
}

}  // namespace bench
