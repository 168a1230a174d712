#pragma once

#include <ATen/record_function.h>

#include "bench/base/scoped.h"

namespace bench {

/// Names the backend of LibTorch's attention that runs on this thread while it lasts. LibTorch chooses by the
/// device, the type and the shapes. Of several, it names the slow `math`, or else the last.
class AttentionWatch : Uncopyable {
 public:
  explicit AttentionWatch(std::optional<std::string>& backend)
      : watching_(found, &backend), handle_(at::addThreadLocalCallback(at::RecordFunctionCallback(began))) {}
  ~AttentionWatch() { at::removeCallback(handle_); }

 private:
  static std::unique_ptr<at::ObserverContext> began(const at::RecordFunction& call) {
    const std::string_view name = call.name();
    if (found == nullptr || !name.starts_with("aten::_scaled_dot_product_")) return nullptr;
    if (*found == "math") return nullptr;
    for (const char* backend : {"flash", "cudnn", "efficient", "math"}) {
      if (name.find(backend) != std::string_view::npos) *found = backend;
    }
    return nullptr;
  }

  static inline thread_local std::optional<std::string>* found = nullptr;  // the callback is a plain function
  Scoped<std::optional<std::string>*> watching_;
  at::CallbackHandle handle_;
};

}  // namespace bench
