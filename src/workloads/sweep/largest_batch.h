#pragma once

#include <functional>

#include "executor.h"

namespace bench {

inline constexpr const char* kLargestBatchNote = "largest_batch";

/// The request with the largest batch that fits, to within a sixty-fourth, and a note that says so. Each
/// attempt is a fresh process that ends after its warm-up. `tried` hears of each. If not even the least batch
/// runs, or the search is interrupted, this gives that attempt's Result.
std::variant<Request, Result> find_largest_batch(Request request, Executor& executor,
                                                 const std::function<void(int64_t batch, bool fits)>& tried);

}  // namespace bench
