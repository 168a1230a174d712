#include "fed_pass.h"

#include "bench/training/watch.h"

namespace bench {

FedPass::FedPass(Engine& engine, const Split& split, const FeedOptions& options, Work work)
    : Pass(split.fed(options.batch_size), options.batch_size, options.shard, options.accumulate),
      engine_(engine),
      work_(work),
      feed_((engine.spec_.tuned() ? make_tuned_feed : make_loader_feed)(split, options, engine.device_)),
      // Not filled, so that the rows of a huge set's steps cost no memory until they are reached.
      rows_(torch::empty({work == Work::infer ? 0 : steps(), 2}, engine.device_.handle())),
      next_row_(torch::zeros({1}, torch::kLong).to(engine.device_.handle())),
      posted_(engine.device_.host_buffer({2}, torch::kFloat).zero_()) {}

void FedPass::begin(int64_t epoch) {
  next_row_.zero_();
  if (engine_.reducer_) engine_.reducer_->clear_traffic();
  engine_.network_.begin_pass();
  feed_->begin(epoch);
}

void FedPass::compute(int64_t step) {
  if (work_ == Work::train) engine_.begin_step();
  replay_or_run(size_of(step), step);
}

void FedPass::post_loss(int64_t step) {
  if (work_ != Work::infer) posted_.copy_(rows_[step], /*non_blocking=*/true);
}

std::vector<StepMetrics> FedPass::metrics(int64_t steps) {
  std::vector<StepMetrics> metrics(steps);
  if (work_ == Work::infer) return metrics;
  const torch::Tensor host = rows_.narrow(0, 0, steps).cpu();
  const auto values = host.accessor<float, 2>();
  for (int64_t step = 0; step < steps; ++step) metrics[step] = {values[step][0], values[step][1]};
  return metrics;
}

std::vector<Traffic> FedPass::traffic() {
  return engine_.reducer_ ? engine_.reducer_->traffic() : std::vector<Traffic>();
}

std::set<int64_t, std::greater<>> FedPass::sizes(std::optional<int64_t> limit) const {
  return {size_of(0), size_of(std::min(steps(), limit.value_or(steps())) - 1)};
}

double FedPass::rehearse(int64_t size) {
  prepare_rehearsal(size);
  const double began_s = steady_s();
  replay_or_run(size);
  const double host_s = steady_s() - began_s;
  engine_.device_.synchronize();
  engine_.group_.attend();
  return host_s;
}

double FedPass::time_rehearsal(int64_t size, Timeline& timeline) {
  prepare_rehearsal(size);
  return timeline.time([&] { replay_or_run(size); });
}

void FedPass::capture(int64_t size) {
  for (int64_t step = 0; step < (feed_->in_place() ? steps() : 1); ++step) {
    if (feed_->in_place() && size_of(step) != size) continue;
    prepare_rehearsal(size);
    feed_->seek(step * size_of(0));
    const Step& graph = graphs_[{size, step}] = engine_.device_.capture([this, size] { run(size); });
    graph();  // a graph's first launch uploads it, which belongs to warm-up too
  }
}

void FedPass::prepare_rehearsal(int64_t size) {
  next_row_.zero_();
  feed_->fetch_for_rehearsal(size);
  feed_->transfer();
}

void FedPass::replay_or_run(int64_t size, std::optional<int64_t> step) {
  const int64_t place =
      feed_->in_place() ? step.value_or(size < size_of(0) && size == size_of(steps() - 1) ? steps() - 1 : 0)
                        : 0;
  feed_->seek(place * size_of(0));
  // A watcher has to see the layers run, which a replay hides.
  const auto graph = active_watcher == nullptr ? graphs_.find({size, place}) : graphs_.end();
  if (graph != graphs_.end()) return graph->second();
  run(size);
}

void FedPass::run(int64_t size) {
  torch::Tensor row;
  for (int64_t first = 0; first < size; first += batch_size()) {
    const torch::Tensor part = run_part(first, size);
    if (part.defined()) row = row.defined() ? row + part : part;
  }
  if (work_ == Work::infer) return;
  rows_.index_copy_(0, next_row_, row.defined() ? row.unsqueeze(0) : rows_.new_zeros({1, 2}));
  next_row_.add_(1);
}

torch::Tensor FedPass::run_part(int64_t first, int64_t size) {
  announce_phase("data");
  const int64_t samples = std::min(batch_size(), size - first);
  const Batch batch = feed_->take(samples);
  Trainer& trainer = engine_.trainer_;
  if (work_ == Work::infer) {
    trainer.test({batch.inputs});
    return {};
  }
  const auto own = static_cast<double>(shard().count(samples));
  const StepPart part{first / batch_size(), first + samples == size, /*keeps_results=*/false};
  const StepOutput output = work_ == Work::train ? trainer.train(batch, own / static_cast<double>(size), part)
                                                 : trainer.test(batch);
  announce_phase("metrics");
  if (!output.loss.defined()) return {};
  const torch::Tensor loss = samples == size
                                 ? output.loss
                                 : output.loss.to(torch::kFloat) * (own / static_cast<double>(own_of(size)));
  return torch::stack({loss, engine_.network_.score(output.outputs, batch.targets)}).to(torch::kFloat);
}

}  // namespace bench
