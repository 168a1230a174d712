// The loads. Each adds to `found` as it goes, and ends early on an interrupt.
#pragma once

#include "bench/device/device.h"
#include "results/health.h"

namespace bench {

/// Repeats one matrix product. `sensor` may be null.
void repeat_products(Device& device, Sensor* sensor, const StressTask& task, double seconds,
                     DeviceStress& found);

/// Writes patterns over `found.offered_bytes` and reads them back, at least twice. It takes no more memory
/// after `filling_s`.
void test_memory(Device& device, const StressTask& task, double seconds, double filling_s,
                 DeviceStress& found);

/// From the host, and within the GPU's memory.
void copy_in(Device& device, Sensor* sensor, const StressTask& task, DeviceStress& found);
void copy_to_peer(Device& device, const torch::Device& peer, const StressTask& task, DeviceStress& found);

/// Adds a comparison of two dense tensors, whose bytes are a multiple of 8.
void compare_bits(const torch::Tensor& seen, const torch::Tensor& expected, BitCheck& check);

/// On the host, as int64.
torch::Tensor random_bits(int64_t bytes);

}  // namespace bench
