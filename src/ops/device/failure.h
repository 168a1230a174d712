#pragma once

#include <exception>
#include <string>

namespace bench {

/// One line, with no backtrace, for whatever LibTorch threw.
std::string failure_text(const std::exception& error);

/// By the error's type or its first words alone. For a file's reader, whose other errors quote the file.
bool is_from_allocator(const std::exception& error);

/// Also by any library's words for it, anywhere in the message.
bool is_out_of_memory(const std::exception& error);

}  // namespace bench
