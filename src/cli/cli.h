#pragma once

#include "bench/sweep/context.h"

namespace bench::cli {

/// Runs the command that `arguments` name, and returns the exit status.
int main(const Arguments& arguments, Context& outer);

}  // namespace bench::cli
