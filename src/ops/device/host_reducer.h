#pragma once

#include "bench/device/device.h"

namespace bench {

/// A Reducer for tensors in the host's memory. MPI moves data only while it is called, so a collective is
/// busy for as long as those calls take. Only one kind is under way at a time, which tells whose time it is.
class HostReducer : public Reducer {
 public:
  explicit HostReducer(Group& group) : group_(group) {}

  std::string library() const override { return "MPI"; }
  void advance() override;
  std::vector<Traffic> traffic() const override { return traffic_; }
  void clear_traffic() override { traffic_ = no_traffic(); }

 private:
  void queue(Ticket ticket, Collective collective, const torch::Tensor& whole,
             const torch::Tensor& part) override;
  void await(Ticket ticket, Collective collective) override;
  void post();
  Traffic& traffic_of(Collective collective) { return traffic_[static_cast<size_t>(collective)]; }

  Group& group_;
  std::deque<Transfer> unposted_;
  Ticket posted_ = 0;
  Ticket ended_ = 0;
  Collective running_ = Collective::all_reduce;
  std::vector<Traffic> traffic_ = no_traffic();
};

Transfer transfer_of(Collective collective, const torch::Tensor& whole, const torch::Tensor& part);

}  // namespace bench
