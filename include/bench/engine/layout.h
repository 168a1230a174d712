#pragma once

#include "bench/data/data.h"
#include "bench/device/device.h"
#include "bench/nn/model.h"
#include "bench/nn/network.h"

namespace bench {

struct LayoutChoice {
  Layout layout = Layout::channels_last;
  std::optional<Note> note;  // each candidate's time, if there was a race
};

/// Times a step of the tuned engine in each of the device's layouts, where the network could differ in them,
/// and gives the fastest. Every rank calls it and gets the same. The network learns nothing.
LayoutChoice choose_layout(Network& network, const Data& data, const Spec& spec, Device& device, Group& group,
                           const Recipe* recipe);

/// The layouts that the Spec's engine may run this network in.
std::vector<Layout> candidate_layouts(const Network& network, const Spec& spec, const Device& device);

/// As results list it.
const char* name_of(Layout layout);

}  // namespace bench
