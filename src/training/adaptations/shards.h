// Where the values of a sharded network lie.
#pragma once

#include <unordered_map>

#include "bench/device/group.h"
#include "bench/training/model.h"
#include "bench/training/network.h"

namespace bench {

/// Parameters laid end to end and cut into one piece for each rank, as in FSDP's flat parameter.
struct Bucket {
  struct Member {
    torch::Tensor parameter;
    int64_t offset;

    /// Its part of a tensor that is laid out as the whole bucket is.
    torch::Tensor in(const torch::Tensor& flat) const {
      return flat.as_strided(parameter.sizes(), parameter.strides(), offset);
    }
  };

  std::optional<size_t> block;      // that alone uses it
  std::optional<ParamGroup> group;  // none if it is frozen
  std::vector<Member> members;
  torch::Tensor whole;  // the parameters are views of it
  torch::Tensor piece;  // this rank's values as they are stored, with their gradient if they train
};

/// A run of a tensor's values, in the order in which they lie.
struct OwnValues {
  torch::Tensor values;
  int64_t first = 0;
};

class Shards {
 public:
  /// The arguments must outlive it.
  Shards(const Network& network, const Spec& spec, const Recipe& recipe, Group& group, torch::Device device);

  /// Divides the network's matrices, which have no values yet and are to be stored in the Spec's type.
  void divide_placeholders();
  /// Divides whatever else it is worth dividing, except the `unused`. All ranks must have the same values.
  void divide_the_rest(const std::vector<torch::Tensor>& unused);

  /// In the order in which they run.
  const std::vector<const torch::nn::Module*>& blocks() const { return blocks_; }
  const std::vector<Bucket>& buckets() const { return buckets_; }
  /// Whether every other block is gathered into the same memory.
  bool share_memory() const { return spec_.shard == ShardMode::full; }
  /// This rank's part of a tensor that is as long as a bucket.
  torch::Tensor own_part(const torch::Tensor& flat) const;
  int64_t ranks() const { return group_.shard().ranks; }

  bool has(const torch::Tensor& parameter) const { return places_.contains(parameter.unsafeGetTensorImpl()); }
  /// Of a parameter that it has. They may be none.
  OwnValues own_values(const torch::Tensor& parameter) const;

  /// For the first rank: the stored values of a parameter that it has, on the host. The others must serve().
  torch::Tensor fetch(const torch::Tensor& parameter) const;
  /// Returns once the first rank has called dismiss().
  void serve() const;
  void dismiss() const;

 private:
  struct Place {
    size_t bucket, member;
  };

  void divide(const std::function<bool(const torch::Tensor&)>& picks, bool placeholders);
  void allocate(Bucket& bucket, torch::ScalarType stored, torch::ScalarType gathered, bool placeholders);
  void collect(const Place& place, const torch::Tensor& flat) const;

  const Network& network_;
  const Spec& spec_;
  const Recipe& recipe_;
  Group& group_;
  torch::Device device_;
  std::vector<const torch::nn::Module*> blocks_;
  std::vector<Bucket> buckets_;
  std::unordered_map<const void*, Place> places_;
};

}  // namespace bench
