#pragma once

#include <sys/ioctl.h>

#include "bench/base/text.h"
#include "environment.h"

namespace bench {

/// $COLUMNS, or else the width of the terminal behind that descriptor, or else kAnyWidth.
inline size_t terminal_columns(int descriptor) {
  constexpr int64_t kLeast = 20;
  winsize size{};
  int64_t columns = parse_integer(variable("COLUMNS")).value_or(0);
  if (columns <= 0 && ioctl(descriptor, TIOCGWINSZ, &size) == 0) columns = size.ws_col > 0 ? size.ws_col : 80;
  return columns > 0 ? std::max(columns, kLeast) : kAnyWidth;
}

}  // namespace bench
