#include "backends/cpu/kernels/kernels.h"
#include "bench/base/text.h"
#include "bench/ops/ops.h"
#include "measure/warnings.h"
#include "run.h"

namespace bench {

void note_what_was_left_out(const Engine& engine, const Network& network, Result& result) {
  const int64_t steps = result.summary.steps;
  // A few are how the loss scale is found. Many mean that the optimizer's work is missing from the times.
  if (const int64_t skipped = engine.skipped_steps()) {
    result.notes.push_back(
        {"steps_skipped",
         fmt::format("fp16 loss scaling skipped {} of {}", skipped, counted(steps, "update")),
         skipped * 10 > steps});
  }
  if (const int64_t unused = steps > 0 ? engine.parameters_without_gradient() : 0; unused > 0) {
    add_note(result.notes, "unused_parameters", "training left alone {} that had no gradient in any step",
             counted(unused, "parameter tensor"));
  }
  result.kernels = network.compute.trials();
  note_kernels(result);
  if (result.spec.tuned() && steps > 0 && network.compute.used().empty() && !result.has_note("not_fused")) {
    result.notes.push_back(
        {"no_own_kernels",
         "no kernel of bench's own was used, so all the arithmetic was LibTorch's; "
         "bench's are for GPUs, and for fp32 and bf16 on a CPU with AVX2, AVX-512 or NEON"});
  }
}

void note_float32(const Network& network, Result& result) {
  const ops::Selection& compute = network.compute;
  const auto is_layer = [](const ops::Implementation* one) {
    return one->once_differentiable && one->op != &ops::cross_entropy;
  };
  if (!compute.target().autocast || std::ranges::none_of(compute.used(), is_layer)) return;
  std::set<std::string> names;
  for (const ops::Implementation* used : compute.used()) {
    if (used->multiplies_in_float32) names.insert(used->names[0]);
  }
  add_note(result.notes, "bf16_products", "{}{}",
           kernels::bf16_unit() == kernels::Bf16Unit::none
               ? "bench's kernels have no bf16 instructions for this CPU: they round to bf16 but multiply in "
                 "fp32, which is no faster than --precision fp32"
               : "on a CPU, bench's kernels multiply in bf16 but keep their sums and activations in fp32",
           names.empty() ? "" : "; all in fp32: " + join(std::vector(names.begin(), names.end()), ", "));
}

void note_damaged_pictures(const Data& data, Group& group, Result& result) {
  constexpr std::ptrdiff_t kMostNamed = 10;
  if (!data.train.reader || !data.train.reader->varies()) return;
  std::set<std::string> damaged;
  for (const Split* split : {&data.train, &data.test}) {
    for (const std::string& lines : group.gather(join(split->reader->damaged(), "\n"))) {
      for (const std::string& line : bench::split(lines, '\n')) damaged.insert(line);
    }
  }
  damaged.erase("");
  if (damaged.empty()) return;
  const std::vector named(damaged.begin(),
                          std::next(damaged.begin(), std::min(std::ssize(damaged), kMostNamed)));
  result.notes.push_back(
      {"damaged_pictures", "left out " + counted(std::ssize(damaged), "damaged picture"),
       /*doubtful=*/std::ssize(damaged) > 1 + (data.train.count() + data.test.count()) / 100,
       join(named, ", ") + (damaged.size() > named.size() ? " and more" : "")});
}

}  // namespace bench
