#include <cmath>

#include "warnings.h"

namespace bench {

void judge_learning(Result& result, double chance, double learned) {
  const Reading metric =
      result.summary.test_metric ? result.summary.test_metric : result.summary.train_metric;
  if (!metric || result.status == Status::diverged || std::isnan(chance)) return;
  result.summary.learned = learned > chance ? *metric > learned : *metric < learned;

  const Spec& spec = result.spec;
  const bool whole_public_set = !spec.limit && !spec.data_digest;
  const bool had_its_chance = result.epochs[0].complete && (whole_public_set || result.summary.steps >= 100);
  if (result.summary.learned || !had_its_chance || spec.data == "synthetic" || result.status != Status::ok)
    return;
  result.status = Status::stalled;
  add_warning(result.notes, "stalled",
              "{} is still at chance ({:.1f}{}) after epoch {}; try an --lr below {:g}, a smaller "
              "--batch_size, or more --epochs",
              result.model.metric, *metric, result.model.metric == "accuracy" ? "%" : "",
              result.epochs.size(), spec.lr);
}

}  // namespace bench
