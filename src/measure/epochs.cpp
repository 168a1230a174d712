#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/interrupt.h"
#include "bench/base/text.h"
#include "bench/measure/loop.h"
#include "summary.h"

namespace bench {
namespace {

constexpr double kProgressSeconds = 0.25;

/// A pass as all ranks that go in step had it. Means are over samples, so a short batch counts for what it
/// holds.
struct Outcome {
  int64_t samples = 0;
  double wall_s = 0;  // the longest
  double loss = 0;
  double score = 0;
  std::vector<double> step_loss;
};

Outcome outcome_of(const PassTimes& times, const Pass& pass, Group& group) {
  std::vector<double> sums;
  for (int64_t step = 0; step < times.steps; ++step) {
    const auto size = static_cast<double>(pass.own_of(pass.size_of(step)));
    sums.insert(sums.end(), {size, times.metrics[step].loss * size, times.metrics[step].score});
  }
  sums.resize(sums.size() + group.shard().ranks);
  sums[3 * times.steps + group.shard().rank] = times.wall_s;
  group.sum(sums);

  Outcome outcome{.wall_s = *std::max_element(sums.begin() + 3 * times.steps, sums.end())};
  for (int64_t at = 0; at < 3 * times.steps; at += 3) {
    outcome.samples += std::llround(sums[at]);
    outcome.loss += sums[at + 1];
    outcome.score += sums[at + 2];
    outcome.step_loss.push_back(sums[at + 1] / std::max(sums[at], 1.0));
  }
  outcome.loss /= static_cast<double>(std::max<int64_t>(outcome.samples, 1));
  outcome.score /= static_cast<double>(std::max<int64_t>(outcome.samples, 1));
  return outcome;
}

class EpochRunner {
 public:
  EpochRunner(Job& job, const Instruments& instruments, Result& result, StepHooks* hooks = nullptr)
      : job_(job),
        hooks_(hooks),
        instruments_(instruments),
        timeline_(instruments.timeline),
        result_(result),
        spec_(result.spec),
        in_step_(spec_.independent ? alone_ : instruments.group) {}

  void warm_up() {
    const double began_s = timeline_.wall_s();
    double previous_s = began_s;
    int64_t steps = 0;
    job_.warm_up([&] {
      const double now_s = timeline_.wall_s();
      if (++steps > 1) step_s_ = now_s - previous_s;  // the first one includes autotuning
      previous_s = now_s;
      report({"warm-up", 0, steps, spec_.warmup}, 0, 0);
      return !in_step_.any(interrupts() > 0);
    });
    result_.summary.warmup_s = timeline_.wall_s() - began_s;
  }

  RankResult train() {
    instruments_.group.any(false);  // independent ranks start together too
    for (int64_t epoch = 0; result_.status == Status::ok && wants_epoch(epoch); ++epoch) {
      if (in_step_.any(interrupts() > 0)) {
        result_.status = Status::interrupted;
        break;
      }
      Epoch record = train_epoch(epoch);
      if (result_.status == Status::ok && job_.tests() && record.complete) test(record);
      test_s_ += record.test_s.value_or(0);
      if (result_.model.metric == "accuracy") {
        record.train_accuracy = record.train_metric;
        record.test_accuracy = record.test_metric;
      }
      result_.epochs.push_back(record);
      instruments_.observer.epoch_ended(record);
    }
    if (result_.status == Status::ok && unspent_s() <= 0 &&
        steps_ < spec_.epochs.value_or(0) * job_.train_pass().steps()) {
      add_note(result_.notes, kTimeLimit,
               "it stopped after {:g} s, since it fell back to the CPU; --device cpu runs all {}",
               *instruments_.time_limit_s, counted(*spec_.epochs, "epoch"));
    }
    if (own_busy_s_ > 0) own_.samples_per_s = static_cast<double>(own_.samples) / own_busy_s_;
    return own_;
  }

 private:
  bool within_limits(int64_t more_steps, double more_s) const {
    return (!spec_.steps || steps_ + more_steps < *spec_.steps) &&
           (!spec_.time || train_s_ + more_s < *spec_.time) && more_s < unspent_s();
  }
  double unspent_s() const { return instruments_.time_limit_s.value_or(INFINITY) - train_s_ - test_s_; }
  bool wants_epoch(int64_t epoch) const {
    return (!spec_.epochs || epoch < *spec_.epochs) && within_limits(0, 0);
  }

  PassTimes time_epoch(Pass& pass, int64_t epoch) {
    PassControl control{.group = &in_step_, .one_at_a_time = !job_.learns(), .hooks = hooks_};
    control.step_flops = static_cast<double>(result_.model.flops_per_sample) *
                         static_cast<double>(pass.size_of(0)) / static_cast<double>(spec_.ranks);
    // Not by the steps that are queued, which on a GPU are far ahead.
    control.steps_finished = [&](int64_t steps, double seconds) {
      step_s_ = (train_s_ + seconds) / static_cast<double>(steps_ + steps);
    };
    control.keep_going = [&](int64_t steps, double elapsed_s) {
      report({job_.learns() ? "train" : "infer", epoch + 1, steps,
              std::min(pass.steps(), spec_.steps.value_or(INT64_MAX) - steps_)},
             steps, elapsed_s);
      return interrupts() == 0 && within_limits(steps, elapsed_s);
    };
    if (instruments_.log_every > 0)
      control.step_timed = [&](const PassTimes& times) { log_step(times, pass, epoch); };
    instruments_.monitor.start();
    PassTimes times = measure_pass(pass, epoch, timeline_, control);
    instruments_.monitor.stop();
    control.steps_finished(times.steps, times.wall_s);
    return times;
  }

  Epoch train_epoch(int64_t epoch) {
    Pass& pass = job_.train_pass();
    const double lr = job_.schedule(epoch);
    const double began_s = timeline_.wall_s();
    const Reading shuffle_s = pass.shuffle(epoch) ? Reading(timeline_.wall_s() - began_s) : std::nullopt;
    const PassTimes times = time_epoch(pass, epoch);
    const Outcome outcome = outcome_of(times, pass, in_step_);
    keep_steps(times, outcome, pass);
    steps_ += times.steps;
    train_s_ += outcome.wall_s;
    own_.samples += times.samples;
    own_busy_s_ += times.wall_s - times.comm_s;

    Epoch record{.epoch = epoch + 1,
                 .lr = lr,
                 .steps = times.steps,
                 .samples = outcome.samples,
                 .complete = times.steps == pass.steps(),
                 .data_s = times.data_s,
                 .transfer_s = times.transfer_s,
                 .compute_s = times.compute_s,
                 .other_s = outcome.wall_s - times.data_s - times.transfer_s - times.compute_s - times.comm_s,
                 .train_s = outcome.wall_s,
                 .shuffle_s = shuffle_s};
    add_traffic(times.traffic);
    if (in_step_.shard().ranks > 1 || !times.traffic.empty()) {
      record.comm_s = times.comm_s;
      own_.comm_s = own_.comm_s.value_or(0) + times.comm_s;
    }
    if (job_.learns()) {
      record.train_loss = outcome.loss;
      record.train_metric = job_.metric(outcome.loss, outcome.score);
    }
    if (result_.status == Status::ok && !record.complete && within_limits(0, 0))
      result_.status = Status::interrupted;
    return record;
  }

  void add_traffic(const std::vector<Traffic>& traffic) {
    std::vector<Traffic>& totals = result_.collectives;
    for (const Traffic& more : traffic) {
      if (more.calls == 0) continue;
      const auto found = std::ranges::find(totals, more.collective, &Traffic::collective);
      Traffic& total = found != totals.end() ? *found : totals.emplace_back(Traffic{more.collective});
      total.calls += more.calls;
      total.bytes += more.bytes;
      total.wait_s += more.wait_s;
      total.busy_s += more.busy_s;
    }
  }

  void keep_steps(const PassTimes& times, const Outcome& outcome, const Pass& pass) {
    for (int64_t step = 0; step < times.steps; ++step) {
      const double loss = outcome.step_loss[step];
      if (job_.learns() && !std::isfinite(loss))
        diverge(fmt::format("the loss at step {}", steps_ + step + 1));
      if ((steps_ + step) % result_.step_stride != 0) continue;
      result_.step_ms.push_back(times.step_ms[step]);
      if (job_.learns()) {
        result_.step_loss.push_back(loss);
      } else if (pass.size_of(step) == pass.size_of(0)) {
        result_.latency_ms.push_back(times.step_ms[step] - times.starved_ms[step]);
      }
    }
    if (hooks_ == nullptr) thin_steps(result_);
  }

  void test(Epoch& record) {
    const std::vector<Pass*> passes = job_.test_passes();
    for (Pass* pass : passes) {
      const bool validates = pass != passes.back();
      const auto keep_going = [&](int64_t steps, double /*elapsed_s*/) {
        report({validates ? "validation" : "test", record.epoch, steps, pass->steps()}, 0, 0);
        return interrupts() == 0;
      };
      const PassTimes times = measure_pass(*pass, 0, timeline_, {keep_going, &in_step_});
      const Outcome outcome = outcome_of(times, *pass, in_step_);
      if (!std::isfinite(outcome.loss)) diverge(fmt::format("the test loss after epoch {}", record.epoch));
      // A figure for a part of the set is not reported.
      if (result_.status == Status::ok && times.steps < pass->steps()) result_.status = Status::interrupted;
      if (result_.status != Status::ok) return;
      record.test_s = record.test_s.value_or(0) + outcome.wall_s;
      if (outcome.samples == 0) continue;  // an independent rank's part of a tiny set
      (validates ? record.valid_loss : record.test_loss) = outcome.loss;
      (validates ? record.valid_metric : record.test_metric) = job_.metric(outcome.loss, outcome.score);
    }
  }

  /// The window runs on from one epoch into the next.
  void log_step(const PassTimes& times, const Pass& pass, int64_t epoch) {
    const int64_t size = pass.size_of(times.steps - 1);
    log_.reader_s += times.starved_ms.back() / 1e3;
    log_.batch_s += times.step_ms.back() / 1e3;
    logged_samples_ += spec_.independent ? pass.own_of(size) : size;
    if ((steps_ + times.steps) % instruments_.log_every != 0) return;
    const auto steps = static_cast<double>(instruments_.log_every);
    const double speed = static_cast<double>(std::exchange(logged_samples_, 0)) / log_.batch_s;
    const Reading tokens = instruments_.tokens_per_sample;
    instruments_.observer.logged({epoch + 1, times.steps, log_.reader_s / steps, log_.batch_s / steps, speed,
                                  tokens ? Reading(speed * *tokens) : std::nullopt});
    log_ = {};
  }

  void diverge(const std::string& what) {
    if (std::exchange(result_.status, Status::diverged) == Status::diverged) return;
    add_note(result_.notes, "diverged", "{} is not finite; try an --lr below {:g}", what, spec_.lr);
  }

  double remaining_s(int64_t more_steps, double more_s) const {
    const Pass& train = job_.train_pass();
    double steps = INFINITY;
    if (spec_.epochs) steps = static_cast<double>(*spec_.epochs) * static_cast<double>(train.steps());
    if (spec_.steps) steps = std::min(steps, static_cast<double>(*spec_.steps));
    double left_s = (steps - static_cast<double>(steps_ + more_steps)) * *step_s_;
    if (job_.tests()) left_s *= 1.06;  // about what testing adds
    left_s = std::min(left_s, unspent_s() - more_s);
    return std::max(0.0, spec_.time ? std::min(left_s, *spec_.time - train_s_ - more_s) : left_s);
  }

  void report(Progress progress, int64_t more_steps, double more_s) {
    if (spec_.independent) instruments_.group.attend();
    if (timeline_.wall_s() - reported_s_ < kProgressSeconds) return;
    reported_s_ = timeline_.wall_s();
    if (step_s_) {
      progress.samples_per_s = static_cast<double>(job_.train_pass().size_of(0)) / *step_s_;
      progress.remaining_s = remaining_s(more_steps, more_s);
    }
    instruments_.observer.progress(progress);
  }

  Job& job_;
  StepHooks* hooks_;
  const Instruments& instruments_;
  Timeline& timeline_;
  Result& result_;
  const Spec& spec_;
  Group alone_;
  Group& in_step_;
  RankResult own_;
  double own_busy_s_ = 0;
  StepLog log_;  // sums
  int64_t logged_samples_ = 0;
  int64_t steps_ = 0;  // in the epochs that have ended
  double train_s_ = 0;
  double test_s_ = 0;
  Reading step_s_;
  double reported_s_ = timeline_.wall_s();
};

}  // namespace

void warm_up(Job& job, const Instruments& instruments, Result& result) {
  EpochRunner(job, instruments, result).warm_up();
}

RankResult run_epochs(Job& job, const Instruments& instruments, Result& result, StepHooks* hooks) {
  return EpochRunner(job, instruments, result, hooks).train();
}

}  // namespace bench
