#pragma once

#include <fmt/format.h>

#include <array>
#include <string>

namespace bench {

/// How products are computed, whatever type the weights are stored in. Work that is no network may have none.
/// fp8 is bf16, with a decoder's large products in 8 bits.
enum class Precision { none, fp32, tf32, bf16, fp16, fp64, fp8 };

/// As flags and results have them.
inline constexpr std::array kPrecisionNames = {"", "fp32", "tf32", "bf16", "fp16", "fp64", "fp8"};
inline std::string to_string(Precision precision) {
  return kPrecisionNames.at(static_cast<size_t>(precision));
}

/// Those that --precision takes.
inline constexpr std::array kNetworkPrecisions = {Precision::fp32, Precision::tf32, Precision::bf16,
                                                  Precision::fp16, Precision::fp8};

/// A network runs in these under autocast.
constexpr bool is_16_bit(Precision precision) {
  return precision == Precision::bf16 || precision == Precision::fp16 || precision == Precision::fp8;
}
constexpr bool is_32_bit(Precision precision) {
  return precision == Precision::fp32 || precision == Precision::tf32;
}
/// Its range is so small that gradients would vanish.
constexpr bool needs_loss_scaling(Precision precision) { return precision == Precision::fp16; }

}  // namespace bench

template <>
struct fmt::formatter<bench::Precision> : formatter<std::string> {
  auto format(bench::Precision precision, auto& context) const {
    return formatter<std::string>::format(bench::to_string(precision), context);
  }
};
