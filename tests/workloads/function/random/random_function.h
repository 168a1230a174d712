#pragma once

#include <string>

namespace bench {

/// Saves an SX function that applies every scalar operation of CasADi's to its inputs, and then chains some
/// at random. It has a dense, a sparse and an empty input, and outputs of the same kinds.
void save_random_function(const std::string& path, unsigned seed, bool with_erfinv = false);

/// `kind` is mx, printme, free, call or sensitive.
void save_odd_function(const std::string& path, const std::string& kind);

}  // namespace bench
