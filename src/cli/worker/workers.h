// The workers of one task: one, or one for each local rank. Each sends its parent lines of "KIND JSON".
#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <string>

#include "base/process/process.h"
#include "bench/results/request.h"

namespace bench {

/// The first thing that went wrong.
struct WorkerFailure {
  int64_t rank;
  std::optional<Ending> ending;  // if it ended without an answer
  Note note;                     // otherwise
};

/// Hears the lines of rank 0. The last is its "answer".
using Receive = std::function<void(const std::string& kind, std::string_view body)>;

/// Starts the workers for a task and waits for all their answers. Whichever way it returns, none is left.
/// Throws the Error that a worker threw, if one did, and one of its own after `limit_s`.
std::optional<WorkerFailure> call_workers(const std::string& task, const Request& request,
                                          const Receive& receive, double limit_s = INFINITY);

// A worker's side.
void send_to_parent(const std::string& kind, const std::string& body);
inline constexpr const char* kStressTask = "stress";
void serve_stress(const std::string& task_json);

}  // namespace bench
