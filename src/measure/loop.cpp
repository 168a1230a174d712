#include "bench/measure/loop.h"

#include <cmath>
#include <utility>

namespace bench {
namespace {

/// On a GPU each is an event, and a run of tiny batches usually stops long before it would need them all.
constexpr int64_t kMostPreparedMarks = 400'000;
/// A fraction of a second for a fast GPU, and a few seconds for a slow one.
constexpr double kMostQueuedFlops = 3e13;

struct Marks {
  Timeline::Mark in_hand, on_device;
  Timeline::Mark done;
  Timeline::Mark agreed;  // with the others, on whether to go on
};

/// Turns the marks of steps that the device has finished into times.
class StepTimer {
 public:
  StepTimer(const Pass& pass, const Timeline& timeline, const PassControl& control, Timeline::Mark began)
      : pass_(pass), timeline_(timeline), control_(control), previous_(began) {}

  void settle(std::span<const Marks> steps) {
    for (const Marks& marks : steps.subspan(times.steps)) {
      const double data_s = seconds(previous_, marks.in_hand);
      const double transfer_s = seconds(marks.in_hand, marks.on_device);
      const double compute_s = seconds(marks.on_device, marks.done);
      const double comm_s = seconds(marks.done, marks.agreed);
      times.data_s += data_s;
      times.transfer_s += transfer_s;
      times.compute_s += compute_s;
      times.comm_s += comm_s;
      times.step_ms.push_back(1e3 * (data_s + transfer_s + compute_s + comm_s));
      times.starved_ms.push_back(1e3 * data_s);
      times.samples += pass_.own_of(pass_.size_of(times.steps++));
      previous_ = marks.agreed;
      if (control_.step_timed) control_.step_timed(times);
    }
  }

  PassTimes times;

 private:
  double seconds(Timeline::Mark from, Timeline::Mark to) const {
    return from == to ? 0 : timeline_.seconds(from, to);
  }

  const Pass& pass_;
  const Timeline& timeline_;
  const PassControl& control_;
  Timeline::Mark previous_;
};

}  // namespace

PassTimes measure_pass(Pass& pass, int64_t epoch, Timeline& timeline, const PassControl& control) {
  const auto affordable = static_cast<int64_t>(kMostQueuedFlops / std::max(1.0, control.step_flops));
  const int64_t depth = std::min(timeline.queue_depth(), std::max<int64_t>(2, affordable));
  const bool together = control.group != nullptr && control.group->shard().ranks > 1;
  std::vector<Marks> steps;
  steps.reserve(std::min(pass.steps(), kMostPreparedMarks));
  timeline.reset(std::min(kMostPreparedMarks, (together ? 4 : 3) * pass.steps() + pass.steps() / depth + 1));
  std::optional<Timeline::Mark> posted;
  Marks marks{};

  timeline.synchronize();
  if (together) control.group->any(false);  // start at one moment
  const double began_s = timeline.wall_s();
  const Timeline::Mark began = timeline.mark();
  StepTimer timer(pass, timeline, control, began);
  pass.begin(epoch);
  for (bool going = true; going && std::ssize(steps) < pass.steps(); steps.push_back(marks)) {
    const int64_t step = std::ssize(steps);
    marks = {};
    if (control.hooks != nullptr) control.hooks->before_step(pass.size_of(step));
    pass.fetch();
    marks.in_hand = timeline.mark();
    marks.on_device = pass.transfer() ? timeline.mark() : marks.in_hand;
    pass.compute(step);
    if (control.hooks != nullptr) control.hooks->after_step();
    marks.agreed = marks.done = timeline.mark();
    if (control.one_at_a_time) timeline.wait_for(marks.done);

    // Look at a loss from `depth` steps ago. The device still has those steps queued, so waiting for it
    // starves nothing, and the host can never run so far ahead that stopping takes long.
    if ((step + 1) % depth == 0) {
      if (posted) {
        timeline.wait_for(*posted);
        going = std::isfinite(pass.posted_loss());
        if (control.step_timed) timer.settle(std::span(steps).first(step - depth));
        if (control.steps_finished)
          control.steps_finished(step + 1 - depth, timeline.seconds(began, *posted));
      }
      pass.post_loss(step);
      posted = timeline.mark();
    }
    going = going && control.keep_going(step + 1, timeline.wall_s() - began_s);
    if (together) {
      going = !control.group->any(!going);
      marks.agreed = timeline.mark();
    }
  }
  pass.end();
  timeline.synchronize();
  timer.times.wall_s = timeline.wall_s() - began_s;

  timer.settle(steps);
  if (control.hooks != nullptr) control.hooks->pass_ended();
  timer.times.traffic = pass.traffic();
  for (const Traffic& kind : timer.times.traffic) {
    timer.times.comm_s += kind.wait_s;
    timer.times.compute_s -= kind.wait_s;
  }
  timer.times.metrics = pass.metrics(timer.times.steps);
  return std::move(timer.times);
}

}  // namespace bench
