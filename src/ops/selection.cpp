#include "bench/ops/op.h"

namespace bench::ops {

Selection::Selection(const Target& target) : target_(target) {
  for (const Implementation& one : implementations()) {
    if (one.runs_on(target)) offered_.push_back(&one);
  }
}

}  // namespace bench::ops
