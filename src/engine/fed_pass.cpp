#include "fed_pass.h"

#include "bench/nn/watch.h"

namespace bench {

FedPass::FedPass(Engine& engine, const Split& split, const FeedOptions& options, Work work)
    : Pass(split.fed(options.batch_size), options.batch_size, options.shard),
      engine_(engine),
      work_(work),
      feed_((engine.spec_.tuned() ? make_resident_feed : make_loader_feed)(split, options, engine.device_)),
      rows_(torch::zeros({steps(), 2}).to(engine.device_.handle())),
      next_row_(torch::zeros({1}, torch::kLong).to(engine.device_.handle())),
      posted_(engine.device_.host_buffer({2}, torch::kFloat)) {
  if (work != Work::train || !engine.reducer_ || !engine.replayed()) return;
  waited_ns_ = torch::zeros_like(next_row_);
  stopwatch_ = engine.device_.stopwatch(waited_ns_);
  stopwatch_();  // a kernel's first launch may load it, which a capture would not allow
}

void FedPass::begin(int64_t epoch) {
  next_row_.zero_();
  if (stopwatch_) waited_ns_.zero_();
  engine_.network_.begin_pass();
  feed_->begin(epoch);
}

void FedPass::compute(int64_t step, const MarkWait& mark_wait) {
  if (work_ == Work::train) engine_.begin_step();
  replay_or_run(size_of(step), mark_wait);
}

std::vector<StepMetrics> FedPass::metrics(int64_t steps) {
  const torch::Tensor host = rows_.cpu();
  const auto values = host.accessor<float, 2>();
  std::vector<StepMetrics> metrics(steps);
  for (int64_t step = 0; step < steps; ++step) {
    if (shard().count(size_of(step)) > 0) metrics[step] = {values[step][0], values[step][1]};
  }
  return metrics;
}

double FedPass::replayed_wait_s() {
  return stopwatch_ ? static_cast<double>(waited_ns_.item<int64_t>()) / 1e9 : 0;
}

std::set<int64_t, std::greater<>> FedPass::sizes(std::optional<int64_t> limit) const {
  return {size_of(0), size_of(std::min(steps(), limit.value_or(steps())) - 1)};
}

double FedPass::rehearse(int64_t size) {
  prepare_rehearsal(size);
  const double began_s = steady_s();
  replay_or_run(size, {});
  const double host_s = steady_s() - began_s;
  engine_.device_.synchronize();
  engine_.group_.attend();
  return host_s;
}

double FedPass::time_rehearsal(int64_t size, Timeline& timeline) {
  prepare_rehearsal(size);
  return timeline.time([&] { replay_or_run(size, {}); });
}

void FedPass::capture(int64_t size) {
  prepare_rehearsal(size);
  graphs_[size] = engine_.device_.capture([this, size] { run(size, stopwatch_); });
  graphs_[size]();  // a graph's first launch uploads it, which belongs to warm-up too
}

void FedPass::prepare_rehearsal(int64_t size) {
  next_row_.zero_();
  feed_->fetch_for_rehearsal(size);
  feed_->transfer();
}

void FedPass::replay_or_run(int64_t size, const MarkWait& mark_wait) {
  // A watcher has to see the layers run, which a replay hides.
  const auto graph = active_watcher == nullptr ? graphs_.find(size) : graphs_.end();
  if (graph != graphs_.end()) return graph->second();
  run(size, mark_wait);
}

void FedPass::run(int64_t size, const MarkWait& mark_wait) {
  announce_phase("data");
  const Batch batch = feed_->take(size);
  Trainer& trainer = engine_.trainer_;
  if (work_ == Work::infer) {
    trainer.test({batch.inputs});
    return;
  }
  const double share = static_cast<double>(shard().count(size)) / static_cast<double>(size);
  const StepOutput output =
      work_ == Work::train ? trainer.train(batch, share, mark_wait) : trainer.test(batch);
  announce_phase("metrics");
  if (output.loss.defined()) {
    const torch::Tensor score = engine_.network_.score(output.outputs, batch.targets);
    rows_.index_copy_(0, next_row_, torch::stack({output.loss, score}).to(torch::kFloat).unsqueeze(0));
  }
  next_row_.add_(1);
}

}  // namespace bench
