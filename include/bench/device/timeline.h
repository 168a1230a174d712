#pragma once

#include <cstdint>
#include <vector>

#include "bench/base/clock.h"

namespace bench {

/// Time as a device sees it. A mark takes its place in the device's queue, and is passed when the work
/// before it has finished; placing one never waits.
class Timeline {
 public:
  using Mark = size_t;

  virtual ~Timeline() = default;

  /// Forgets all marks and prepares `count` new ones, so that placing them allocates nothing.
  virtual void reset(size_t count) = 0;
  virtual Mark mark() = 0;
  virtual void wait_for(Mark mark) = 0;
  virtual void synchronize() = 0;

  /// Only for marks that the device has passed.
  virtual double seconds(Mark from, Mark to) const = 0;

  /// How many steps the host should keep queued so that the device never runs dry.
  virtual int64_t queue_depth() const { return 1; }

  virtual double wall_s() const { return steady_s(); }

  /// How long `work` keeps the device busy. It forgets all marks.
  double time(const auto& work) {
    reset(2);
    const Mark began = mark();
    work();
    const Mark ended = mark();
    synchronize();
    return seconds(began, ended);
  }
};

/// For a device whose work is done when the call returns.
class HostTimeline : public Timeline {
 public:
  void reset(size_t count) override {
    marks_s_.clear();
    marks_s_.reserve(count);
  }
  Mark mark() override {
    marks_s_.push_back(now_s());
    return marks_s_.size() - 1;
  }
  void wait_for(Mark /*mark*/) override {}
  void synchronize() override {}
  double seconds(Mark from, Mark to) const override { return marks_s_.at(to) - marks_s_.at(from); }

 private:
  virtual double now_s() const { return steady_s(); }

  std::vector<double> marks_s_;
};

}  // namespace bench
