// An embedding's gradient, added to a table's without atomics, so that a run repeats.
#pragma once

#include "packs.cuh"

namespace bench::gpu {

/// A thread has a pack of columns in a chunk of rows. Only the chunk in which a token begins writes to the
/// table. What later chunks have of that token is left for the next launch, which has a row for each chunk.
template <class T>
__global__ void __launch_bounds__(256, 2) add_rows(const AddRows a) {
  const Index packs = (a.shape.columns + kPack - 1) / kPack;
  const Index chunk = thread_in_grid() / packs;
  const Index top = chunk * kChunkRows;
  if (top >= a.shape.rows) return;
  const Index column = (thread_in_grid() - chunk * packs) * kPack;
  const int count = pack_count(a.shape.columns - column);
  const auto source = [&](Index row) { return a.order != nullptr ? a.order[row] : row; };
  const auto token_of = [&](Index from) { return a.tokens[from] == a.ignored ? -1 : a.tokens[from]; };
  const Index continued = top > 0 ? token_of(source(top - 1)) : -1;
  if (a.rest != nullptr && column == 0)
    a.rest_tokens[chunk] = token_of(source(top)) == continued ? continued : -1;

  struct Fetched {
    Index token;
    Pack<float> row;
    Pack<T> held;
  };
  Index token = -1;
  Elements sum{};
  const auto finish = [&] {
    if (token < 0) return;
    if (token == continued) return store<float>(a.rest, chunk * a.shape.columns + column, count, sum);
    store<T>(a.table, token * a.shape.columns + column, count, sum);
  };
  fetch_and_use<4, Index>(
      top, top + kChunkRows < a.shape.rows ? top + kChunkRows : a.shape.rows, 1,
      [&](Index row, bool exists) {
        const Index from = source(exists ? row : top);
        const Index own = token_of(from);
        return Fetched{
            own, load<float>(a.rows, from * a.shape.columns + column, own >= 0 ? count : 0),
            load<T>(a.table, own * a.shape.columns + column, own >= 0 && own != continued ? count : 0)};
      },
      [&](Index /*row*/, const Fetched& in) {
        if (in.token != token) {
          finish();
          token = in.token;
          sum = elements_of([&](int i) { return in.held[i]; });
        }
        for_pack([&](int i) { sum[i] += in.row[i]; });
      });
  finish();
}

}  // namespace bench::gpu
