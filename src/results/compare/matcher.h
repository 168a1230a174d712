#pragma once

#include "cases.h"

namespace bench {

/// Cases match on all that defines the work, and on whatever else a side's own cases differ in.
class Matcher {
 public:
  /// Throws Error if a side sweeps one of the fields that may `vary`.
  Matcher(const std::vector<std::vector<Spec>>& sides, const FieldNames& vary);

  std::string key(const Spec& spec) const { return describe(matched(spec), fields_) + tag(spec); }
  std::string name(const Case& one) const {
    return describe(matched(one.spec()), naming_.empty() ? FieldNames{"model"} : naming_) + tag(one.spec());
  }
  /// With only as much as tells the cases of its side apart.
  std::vector<std::string> short_names(const std::vector<Spec>& side) const;
  std::string shared(const Case& one) const { return describe(matched(one.spec()), shared_); }
  FieldNames unlike(const Case& a, const Case& b) const;

 private:
  Spec matched(const Spec& spec) const;
  /// Where any 16 bits match, fp8 still matches only itself.
  std::string tag(const Spec& spec) const {
    return any_16_bits_ && spec.precision == Precision::fp8 ? " fp8" : "";
  }

  FieldNames fields_, naming_, shared_;
  bool several_gpus_;
  bool any_16_bits_ = false;
};

/// One GPU is as good as another for matching; which it was shows among the differences.
Spec without_gpu_number(Spec spec);

}  // namespace bench
