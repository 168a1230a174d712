#pragma once

#include "bench/results/layer_view.h"
#include "display.h"

namespace bench::report {

/// The layer tree and the operators of each run that has them.
std::string layer_tables(const std::vector<Result>& runs, const LayerView& view, const Display& display);

/// Siblings in the order that the view asks for.
std::vector<LayerTime> sorted_layers(std::vector<LayerTime> layers, const LayerView& view);
/// All rows together.
LayerTime whole_step(const Result& run);
/// Of a row of that run.
Reading flops_per_s_of(const LayerTime& layer, const Result& run);

}  // namespace bench::report
