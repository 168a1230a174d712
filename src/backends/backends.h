// Opening a device, and the settings of the process that bear on its speed.
#pragma once

#include "bench/device/device.h"

namespace bench {

std::unique_ptr<Device> open_device(const DeviceId& id);

/// Sets what is global to the process: LibTorch's threads, TF32, and malloc's handling of freed pages.
void configure_process(const Spec& spec);
/// As results name it.
std::string host_allocator();
/// From now on a tensor of 32 MiB or more gives its pages back when it is freed, as it does in Python. That
/// is slower, but a few such tensors among many small ones would leave gaps of a tenth of the heap.
void return_huge_tensors(Machine& machine);
/// From now on the CPU's large tensors come from kernels::arena, and `machine` says so.
void keep_tensors_in_arena(Machine& machine);

/// Without the device, and how this program was built.
Machine describe_host();
Machine describe_machine(const Device& device);

}  // namespace bench
