#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bench {

/// Which device a case runs on. Planning and results have this; only a worker opens a Device.
struct DeviceId {
  /// `host` is whatever another program uses, which bench cannot know.
  enum class Kind { cpu, cuda, host };

  Kind kind = Kind::cpu;
  std::vector<int64_t> gpus;  // by CUDA's numbers, one for each rank

  static DeviceId gpu(int64_t number) { return {Kind::cuda, {number}}; }
  /// The reverse of to_string().
  static std::optional<DeviceId> named(const std::string& name);

  bool is_cpu() const { return kind == Kind::cpu; }
  bool is_gpu() const { return kind == Kind::cuda; }
  bool is_host() const { return kind == Kind::host; }
  /// Any device of its kind.
  DeviceId unnumbered() const { return {kind}; }

  bool operator==(const DeviceId&) const = default;
};

/// cpu, host, cuda, cuda:0 or cuda:0+1.
std::string to_string(const DeviceId& device);

}  // namespace bench

template <>
struct fmt::formatter<bench::DeviceId> : formatter<std::string> {
  auto format(const bench::DeviceId& device, auto& context) const {
    return formatter<std::string>::format(bench::to_string(device), context);
  }
};
