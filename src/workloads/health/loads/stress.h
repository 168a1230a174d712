// Puts a GPU or the cores under load, and reads what they do. It judges nothing, and changes no setting.
#pragma once

#include <functional>

#include "results/health.h"

namespace c10 {
struct Device;
}

namespace bench {

class Device;

/// GPUs may share a path to the host, so each copies alone. They are heated together.
enum class Turn { alone, together };

/// Hands in what has been read so far, and returns when the next part may begin.
using AwaitTurn = std::function<void(Turn next, const Stress& so_far)>;

/// `peer` is null unless the task names one. A failure ends it, and is kept with what came before.
Stress stress_gpu(Device& device, const c10::Device* peer, const StressTask& task,
                  const AwaitTurn& await_turn);

/// With a thread on each physical core that the process may use.
Stress stress_cores(const StressTask& task);

}  // namespace bench
