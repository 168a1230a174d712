#pragma once

#include <string>

namespace bench {

/// "$1.41", "0.0123 CHF" or, with no currency, "1,230".
std::string money_text(double amount, const std::string& currency);

}  // namespace bench
