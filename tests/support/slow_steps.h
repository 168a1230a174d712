#pragma once

#include <ATen/record_function.h>

#include <chrono>
#include <string_view>
#include <thread>

namespace bench {

/// While it lives, each of a classifier's steps takes 100 ms more whatever its batch. That outweighs the
/// machine's noise, which would else decide the verdict on a small model.
class SlowSteps {
 public:
  SlowSteps() = default;
  SlowSteps(const SlowSteps&) = delete;
  SlowSteps& operator=(const SlowSteps&) = delete;
  ~SlowSteps() { at::removeCallback(callback_); }

 private:
  static std::unique_ptr<at::ObserverContext> delay(const at::RecordFunction& function) {
    if (std::string_view(function.name()) == "aten::argmax")
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return nullptr;
  }

  at::CallbackHandle callback_ = at::addThreadLocalCallback(at::RecordFunctionCallback(delay));
};

}  // namespace bench
