#include "matcher.h"

#include <span>

#include "bench/base/error.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "comparison.h"
#include "results/suite.h"

namespace bench {
namespace {

/// Other than by having more ranks.
bool has_several_gpus(const std::vector<Spec>& specs) {
  std::map<int64_t, DeviceId> by_ranks;
  return std::ranges::any_of(specs, [&](const Spec& spec) {
    return spec.device.is_gpu() && by_ranks.emplace(spec.ranks, spec.device).first->second != spec.device;
  });
}

/// Another file has another digest, and so has the same one when less of it is read.
FieldNames with_digests(FieldNames vary) {
  if (contains(vary, "model")) vary.emplace_back("model_digest");
  if (contains(vary, "data") || contains(vary, "limit") || contains(vary, "vocab_size"))
    vary.emplace_back("data_digest");
  return vary;
}

/// Without the digests that the other fields account for.
FieldNames without_implied(FieldNames fields) {
  const FieldNames all = with_digests(fields);
  for (const std::string& digest : std::span(all).subspan(fields.size())) std::erase(fields, digest);
  return fields;
}

}  // namespace

Spec without_gpu_number(Spec spec) {
  spec.device = spec.device.unnumbered();
  return spec;
}

Matcher::Matcher(const std::vector<std::vector<Spec>>& sides, const FieldNames& vary)
    : several_gpus_(std::ranges::any_of(sides, has_several_gpus)) {
  std::vector<Spec> all;
  for (const std::vector<Spec>& side : sides) all.insert(all.end(), side.begin(), side.end());
  const Suite* suite = suite_of(all.at(0));
  any_16_bits_ = suite != nullptr && suite->large;
  const FieldNames single = any_16_bits_ ? without(vary, {"precision"}) : vary;
  for (const std::vector<Spec>& side : sides) {
    if (const FieldNames swept =
            varying_fields(mapped(side, [&](const Spec& spec) { return matched(spec); }), single);
        !swept.empty()) {
      throw Error(
          "--vary {} needs one value of it on each side; to compare within a sweep, give that file alone",
          swept[0]);
    }
  }
  FieldNames free = with_digests(vary);
  if (any_16_bits_) free.emplace_back("precision");
  fields_ = distinguishing_fields(sides, without(work_fields(all), free), free);
  const FieldNames varying =
      varying_fields(mapped(all, [&](const Spec& spec) { return matched(spec); }), fields_);
  naming_ = without_implied(varying);
  shared_ = without(fields_, varying);
  std::erase_if(shared_,
                [](const std::string& field) { return field == "command" || field.ends_with("_digest"); });
}

std::vector<std::string> Matcher::short_names(const std::vector<Spec>& side) const {
  const FieldNames telling = distinguishing_fields({side}, varying_fields(side, {"model", "engine", "suite"}),
                                                   any_16_bits_ ? FieldNames{"precision"} : FieldNames());
  return mapped(side, [&](const Spec& spec) {
    return describe(spec, is_extra(spec) ? telling : without(telling, {"suite"})) + tag(spec);
  });
}

FieldNames Matcher::unlike(const Case& a, const Case& b) const {
  return without_implied(varying_fields({matched(a.spec()), matched(b.spec())}, fields_));
}

Spec Matcher::matched(const Spec& spec) const { return several_gpus_ ? spec : without_gpu_number(spec); }

FieldNames unlike_fields(const Spec& a, const Spec& b) {
  return without_implied(varying_fields({without_gpu_number(a), without_gpu_number(b)}, work_fields({a, b})));
}

}  // namespace bench
