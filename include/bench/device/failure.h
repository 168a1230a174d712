#pragma once

#include <exception>
#include <string>

namespace bench {

/// One line, with no backtrace, for whatever LibTorch threw.
std::string failure_text(const std::exception& error);

bool is_out_of_memory(const std::exception& error);

}  // namespace bench
