#include "bench/core/result.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "bench/core/error.h"
#include "bench/core/text.h"

namespace bench {

Spec fit_batch(Spec spec, int64_t samples, std::vector<Note>& notes) {
  if (spec.global_batch() > samples) {
    spec.batch_size = std::max<int64_t>(1, samples / (spec.global_batch() / spec.batch_size));
    notes.push_back({"batch_reduced",
                     fmt::format("a --batch_size above the {} runs as {}",
                                 counted(samples, "training sample"), spec.batch_size),
                     true});
  }
  if (std::min(spec.global_batch(), samples) < spec.ranks) {
    throw Error(
        fmt::format("a batch of {} leaves some of {} ranks nothing to do; raise it, or use fewer --ranks",
                    std::min(spec.global_batch(), samples), spec.ranks));
  }
  return spec;
}

bool Result::has_note(std::string_view code) const {
  return std::ranges::count(notes, code, &Note::code) > 0;
}

std::string new_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace bench
