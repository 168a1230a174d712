#include "bench/base/text.h"
#include "bench/ops/ops.h"
#include "ceilings.h"
#include "results/published/limits.h"

namespace bench {

std::optional<Ceilings> ceilings_after(Result& result, double least_flops_per_s, Device& device) {
  constexpr double kNoise = 1.1;  // between two measurements of one rate
  const Spec& spec = result.spec;
  std::optional<Ceilings> saved = saved_ceilings(result.machine, spec.threads);
  if (!saved) return saved;
  const auto rate = std::ranges::find(saved->matrix, spec.precision, &MatrixRate::precision);
  if (rate == saved->matrix.end() || least_flops_per_s <= kNoise * rate->flops_per_s) return saved;

  std::string text =
      fmt::format("this run was faster than the stored ceiling of {} GFLOP/s allows, so that was ",
                  with_commas(rate->flops_per_s / 1e9));
  Ceilings fresh{.machine = result.machine, .threads = spec.threads};
  if (spec.ranks == 1) add_matrix_rate(fresh, device, spec.precision);  // other ranks would be in the way
  bool holds = false;
  if (fresh.matrix.empty() || !fresh.notes.empty() || !published::is_possible(fresh)) {
    saved->matrix.erase(rate);
    text += "dropped; run 'bench devices' when the machine is idle";
  } else {
    rate->flops_per_s = std::max(rate->flops_per_s, fresh.matrix[0].flops_per_s);
    holds = least_flops_per_s <= kNoise * rate->flops_per_s;
    text += fmt::format("measured again, as {}{}", with_commas(rate->flops_per_s / 1e9),
                        holds ? "" : "; that is still too low, so no share is given");
  }
  result.notes.push_back({"ceiling_replaced", text});
  save_ceilings(*saved);
  return holds ? saved : std::nullopt;
}

void rate_arithmetic(Result& result, const std::optional<Ceilings>& ceilings, double least_share) {
  Summary& summary = result.summary;
  if (!summary.samples_per_s) return;
  summary.flops_per_s = *summary.samples_per_s * static_cast<double>(result.model.flops_per_sample);
  if (!ceilings) return;
  const auto rate = std::ranges::find(ceilings->matrix, result.spec.precision, &MatrixRate::precision);
  if (rate == ceilings->matrix.end()) return;
  summary.ceiling_flops_per_s = rate->flops_per_s * static_cast<double>(result.spec.ranks);
  summary.ceiling_share = *summary.flops_per_s / *summary.ceiling_flops_per_s;
  if (*summary.ceiling_share <= 1) return;
  std::string reason = "FLOPs count direct convolution's arithmetic; ";
  if (least_share == 1) {
    reason = "the machine's speed varies by that much";
  } else if (std::ranges::count(result.optimisations, ops::kWinograd) > 0) {
    reason += "Winograd did the 3x3 convolutions with about a third of that";
  } else if (std::ranges::count(result.optimisations, ops::kForwardLaplacian) > 0) {
    reason = "FLOPs count more arithmetic than the forward Laplacian does";
  } else if (summary.attention || std::ranges::count(result.optimisations, ops::kBlockedAttention) > 0) {
    reason = "FLOPs count all of attention, and a causal model skips half of it";
  } else {
    reason += "the kernels may have used Winograd or FFT convolution, which does less";
  }
  result.notes.push_back({"above_ceiling", "the share of the ceiling is above 100% because " + reason});
}

}  // namespace bench
