// All that a model's file needs.
#pragma once

#include "bench/data/data.h"
#include "bench/data/images.h"
#include "bench/models/catalogue.h"
#include "bench/training/layers.h"

namespace bench {

/// For Model::build.
template <class Type>
std::shared_ptr<Network> build(const Spec& spec, const Paths& /*paths*/, const Data& data) {
  return std::make_shared<Type>(spec, data);
}

}  // namespace bench
