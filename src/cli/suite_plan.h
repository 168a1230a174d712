#pragma once

#include "bench/sweep/context.h"
#include "results/suite.h"
#include "workloads/sweep/placement.h"

namespace bench::cli {

/// `device` and `threads` are those flags. Throws Error.
std::vector<Request> plan_suite(const Suite& suite, const Flag& device, const Flag& threads,
                                const std::string& label, const Host& host, Context& context);

}  // namespace bench::cli
