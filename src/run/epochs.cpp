#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "bench/core/interrupt.h"
#include "bench/run/loop.h"

namespace bench {
namespace {

constexpr double kProgressSeconds = 0.25;

struct Quality {
  double loss = 0;
  double accuracy = 0;
};

/// Means over samples, so a short last batch counts for what it holds.
Quality quality_of(const PassTimes& times, const Pass& pass) {
  Quality sum;
  for (int64_t step = 0; step < times.steps; ++step) {
    sum.loss += times.metrics[step].loss * static_cast<double>(pass.size_of(step));
    sum.accuracy += 100 * times.metrics[step].correct;
  }
  const auto samples = static_cast<double>(times.samples);
  return {sum.loss / samples, sum.accuracy / samples};
}

class EpochRunner {
 public:
  EpochRunner(Job& job, Timeline& timeline, Observer& observer, Result& result)
      : job_(job), timeline_(timeline), observer_(observer), result_(result), spec_(result.spec) {}

  void warm_up() {
    const double began_s = timeline_.wall_s();
    double previous_s = began_s;
    int64_t steps = 0;
    job_.warm_up([&] {
      const double now_s = timeline_.wall_s();
      if (++steps > 1) step_s_ = now_s - previous_s;  // the first one includes autotuning
      previous_s = now_s;
      report({"warm-up", 0, steps, spec_.warmup}, 0, 0);
      return interrupts() == 0;
    });
    result_.summary.warmup_s = timeline_.wall_s() - began_s;
  }

  void train(Monitor& monitor) {
    for (int64_t epoch = 0; result_.status == Status::ok && wants_epoch(epoch); ++epoch) {
      if (interrupts() > 0) {
        result_.status = Status::interrupted;
        break;
      }
      Epoch record = train_epoch(epoch, monitor);
      if (result_.status == Status::ok && spec_.has_test_pass()) test(record);
      result_.epochs.push_back(record);
      observer_.epoch_ended(record);
    }
  }

 private:
  bool within_limits(int64_t more_steps, double more_s) const {
    return (!spec_.steps || steps_ + more_steps < *spec_.steps) &&
           (!spec_.time || train_s_ + more_s < *spec_.time);
  }
  bool wants_epoch(int64_t epoch) const {
    return (!spec_.epochs || epoch < *spec_.epochs) && within_limits(0, 0);
  }

  Epoch train_epoch(int64_t epoch, Monitor& monitor) {
    Pass& pass = job_.train_pass();
    const double lr = scheduled_lr(spec_, epoch);
    job_.set_lr(lr);
    monitor.start();
    const PassTimes times = measure_pass(pass, epoch, timeline_, [&](int64_t steps, double elapsed_s) {
      step_s_ = (train_s_ + elapsed_s) / static_cast<double>(steps_ + steps);
      report({"train", epoch + 1, steps, std::min(pass.steps(), spec_.steps.value_or(INT64_MAX) - steps_)},
             steps, elapsed_s);
      return interrupts() == 0 && within_limits(steps, elapsed_s);
    });
    monitor.stop();
    steps_ += times.steps;
    train_s_ += times.wall_s;

    result_.step_ms.insert(result_.step_ms.end(), times.step_ms.begin(), times.step_ms.end());
    for (const StepMetrics& metrics : times.metrics) {
      result_.step_loss.push_back(metrics.loss);
      if (!std::isfinite(metrics.loss)) diverge(fmt::format("the loss at step {}", result_.step_loss.size()));
    }
    const bool complete = times.steps == pass.steps();
    if (result_.status == Status::ok && !complete && within_limits(0, 0))
      result_.status = Status::interrupted;

    const Quality quality = quality_of(times, pass);
    return {.epoch = epoch + 1,
            .lr = lr,
            .steps = times.steps,
            .samples = times.samples,
            .complete = complete,
            .train_loss = quality.loss,
            .train_accuracy = quality.accuracy,
            .data_s = times.data_s,
            .transfer_s = times.transfer_s,
            .compute_s = times.compute_s,
            .other_s = times.wall_s - times.data_s - times.transfer_s - times.compute_s,
            .train_s = times.wall_s};
  }

  void test(Epoch& record) {
    Pass& pass = job_.test_pass();
    const PassTimes times = measure_pass(pass, 0, timeline_, [&](int64_t steps, double /*elapsed_s*/) {
      report({"test", record.epoch, steps, pass.steps()}, 0, 0);
      return interrupts() == 0;
    });
    const Quality quality = quality_of(times, pass);
    if (!std::isfinite(quality.loss)) {
      diverge(fmt::format("the test loss after epoch {}", record.epoch));
    } else if (times.steps < pass.steps()) {
      result_.status = Status::interrupted;  // an accuracy on part of the test set is not reported
    } else {
      record.test_loss = quality.loss;
      record.test_accuracy = quality.accuracy;
      record.test_s = times.wall_s;
    }
  }

  void diverge(const std::string& what) {
    if (std::exchange(result_.status, Status::diverged) == Status::diverged) return;
    result_.notes.push_back(
        {"diverged", fmt::format("{} is not finite; try an --lr below {:g}", what, spec_.lr)});
  }

  double remaining_s(int64_t more_steps, double more_s) const {
    const Pass& train = job_.train_pass();
    double steps = INFINITY;
    if (spec_.epochs) steps = static_cast<double>(*spec_.epochs) * static_cast<double>(train.steps());
    if (spec_.steps) steps = std::min(steps, static_cast<double>(*spec_.steps));
    double left_s = (steps - static_cast<double>(steps_ + more_steps)) * *step_s_;
    if (spec_.has_test_pass()) {  // a forward pass is about a third of a step
      left_s *=
          1 + static_cast<double>(job_.test_pass().samples()) / static_cast<double>(3 * train.samples());
    }
    return std::max(0.0, spec_.time ? std::min(left_s, *spec_.time - train_s_ - more_s) : left_s);
  }

  void report(Progress progress, int64_t more_steps, double more_s) {
    if (timeline_.wall_s() - reported_s_ < kProgressSeconds) return;
    reported_s_ = timeline_.wall_s();
    if (step_s_) {
      progress.samples_per_s = static_cast<double>(job_.train_pass().size_of(0)) / *step_s_;
      progress.remaining_s = remaining_s(more_steps, more_s);
    }
    observer_.progress(progress);
  }

  Job& job_;
  Timeline& timeline_;
  Observer& observer_;
  Result& result_;
  const Spec& spec_;
  int64_t steps_ = 0;  // in the epochs that have ended
  double train_s_ = 0;
  Reading step_s_;
  double reported_s_ = timeline_.wall_s();
};

}  // namespace

void warm_up(Job& job, Timeline& timeline, Observer& observer, Result& result) {
  EpochRunner(job, timeline, observer, result).warm_up();
}

void run_epochs(Job& job, Timeline& timeline, Monitor& monitor, Observer& observer, Result& result) {
  EpochRunner(job, timeline, observer, result).train(monitor);
}

}  // namespace bench
