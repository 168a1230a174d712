#include "host_reducer.h"

namespace bench {

Transfer transfer_of(Collective collective, const torch::Tensor& whole, const torch::Tensor& part) {
  return {collective, whole.data_ptr(), part.defined() ? part.data_ptr() : nullptr, whole.numel(),
          whole.element_size()};
}

void HostReducer::queue(Ticket /*ticket*/, Collective collective, const torch::Tensor& whole,
                        const torch::Tensor& part) {
  unposted_.push_back(transfer_of(collective, whole, part));
  ++traffic_of(collective).calls;
  traffic_of(collective).bytes += static_cast<int64_t>(whole.nbytes());
  post();
}

void HostReducer::post() {
  while (!unposted_.empty() && (ended_ == posted_ || unposted_.front().collective == running_)) {
    const double began_s = steady_s();
    running_ = unposted_.front().collective;
    group_.start(unposted_.front());
    unposted_.pop_front();
    ++posted_;
    traffic_of(running_).busy_s += steady_s() - began_s;
  }
}

void HostReducer::advance() {
  const double began_s = steady_s();
  const bool all_ended = group_.attend();
  if (ended_ < posted_) traffic_of(running_).busy_s += steady_s() - began_s;
  if (all_ended) ended_ = posted_;
  post();
}

void HostReducer::await(Ticket ticket, Collective /*collective*/) {
  while (ended_ < ticket) {
    const double began_s = steady_s();
    group_.finish();
    ended_ = posted_;
    const double waited_s = steady_s() - began_s;
    traffic_of(running_).busy_s += waited_s;
    traffic_of(running_).wait_s += waited_s;
    post();
  }
}

}  // namespace bench
