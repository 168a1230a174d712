#include "bench/run/loop.h"

#include <cmath>

namespace bench {

PassTimes measure_pass(Pass& pass, int64_t epoch, Timeline& timeline, const KeepGoing& keep_going) {
  struct Marks {
    Timeline::Mark in_hand, on_device, done;
  };
  const int64_t depth = timeline.queue_depth();
  std::vector<Marks> steps;
  steps.reserve(pass.steps());
  timeline.reset(3 * pass.steps() + pass.steps() / depth + 1);
  std::optional<Timeline::Mark> posted;

  timeline.synchronize();
  const double began_s = timeline.wall_s();
  const Timeline::Mark began = timeline.mark();
  pass.begin(epoch);
  for (int64_t step = 0; step < pass.steps(); ++step) {
    Marks marks{};
    pass.fetch();
    marks.in_hand = timeline.mark();
    marks.on_device = pass.transfer() ? timeline.mark() : marks.in_hand;
    pass.compute(step);
    marks.done = timeline.mark();
    steps.push_back(marks);

    // Look at a loss from `depth` steps ago. The device still has those steps queued, so waiting for it
    // starves nothing, and the host can never run so far ahead that stopping takes long.
    if ((step + 1) % depth == 0) {
      if (posted) {
        timeline.wait_for(*posted);
        if (!std::isfinite(pass.posted_loss())) break;
      }
      pass.post_loss(step);
      posted = timeline.mark();
    }
    if (!keep_going(step + 1, timeline.wall_s() - began_s)) break;
  }
  pass.end();
  timeline.synchronize();

  PassTimes times{.wall_s = timeline.wall_s() - began_s};
  Timeline::Mark previous = began;
  for (const Marks& marks : steps) {
    const double data_s = timeline.seconds(previous, marks.in_hand);
    const double transfer_s =
        marks.on_device == marks.in_hand ? 0 : timeline.seconds(marks.in_hand, marks.on_device);
    const double compute_s = timeline.seconds(marks.on_device, marks.done);
    times.data_s += data_s;
    times.transfer_s += transfer_s;
    times.compute_s += compute_s;
    times.step_ms.push_back(1e3 * (data_s + transfer_s + compute_s));
    times.samples += pass.size_of(times.steps++);
    previous = marks.done;
  }
  times.metrics = pass.metrics(times.steps);
  return times;
}

}  // namespace bench
