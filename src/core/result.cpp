#include "bench/core/result.h"

#include <algorithm>
#include <random>

namespace bench {

bool Result::has_note(std::string_view code) const {
  return std::ranges::count(notes, code, &Note::code) > 0;
}

std::string new_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace bench
