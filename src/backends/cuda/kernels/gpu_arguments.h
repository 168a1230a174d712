// What the kernels in this folder are given. NVRTC reads this file too, so it includes nothing.
// A void pointer is to the kernel's type: float, Bf16 or Half. Matrices are dense, row after row.
#pragma once

namespace bench::gpu {

using Index = long long;

/// The values that a thread moves at once: 16 bytes of a 16-bit type.
constexpr int kPack = 8;
constexpr int kWarp = 32;

struct Matrix {
  Index rows, columns;
};

/// One row of partial sums from each slice of a matrix's rows.
struct Partials {
  float* sums;
  int slices;
  Index columns;
};

struct SumPartials {
  Partials partials;
  float* totals;
};

/// A kernel that sums columns has no more blocks than this, unless it has only one slice.
constexpr int kMostSummingBlocks = 2048;
constexpr int kMostSums = 3;

/// Where a kernel leaves its sums down the columns.
struct ColumnSums {
  float* partials;           // whole packs of each sum for each slice; null if none is wanted
  float* totals[kMostSums];  // any may be null
  bool adds[kMostSums];      // to what is there
};

struct SumColumns {
  Matrix shape;
  const void* x;
  ColumnSums sums;
};

/// An `amax`, here and below, is null or this many zeros. The kernel raises them, so that the largest is the
/// largest magnitude that it wrote. They are many, so that its warps do not queue for one. The rows of its
/// blocks must then be whole warps.
constexpr int kAmaxFloats = 256;

struct Amax {
  Index count;
  const void* x;
  float* amax;
};

/// The columns number a multiple of 8.
struct CastFp8 {
  Matrix shape;
  const void* x;
  const float* amax;
  unsigned char *plain, *transposed;  // either may be null
  Index pitch;                        // of the second, a multiple of 8; its rows end in zeros
  float* inverse_scale;
};
/// The bits of their mantissas.
constexpr int kE4m3 = 3, kE5m2 = 2;
/// A block of cast_fp8 takes a square of this side.
constexpr int kFp8Tile = 128;

struct BiasGelu {
  Matrix shape;
  bool by_tanh;
  const void* x;
  const float* bias;
  void* result;
  float* amax;
  const void* dy;  // backward only, as is the bias's gradient
  ColumnSums sums;
};

struct Swiglu {
  Matrix shape;
  Index pitch;  // of the gate, the other and their gradients
  const void *gate, *up;
  void* y;
  float* amax;
  const void* dy;
  void *dgate, *dup;
};

/// What is done to the heads of queries and keys.
constexpr int kPlainHeads = 1, kTurnedHeads = 2, kNormedHeads = 3;

/// A row for each token, with its queries, keys and values side by side.
struct Heads {
  Matrix shape;
  int tokens, size, query_columns, key_columns;
  float epsilon;
  const float *cosines, *sines, *query_weight, *key_weight;
  const void* x;
  void* turned;  // the queries and keys, which may be x's own
  int turned_pitch;
  const void *dqueries, *dkeys, *dvalues;
  void* dx;
  float* amax;
  ColumnSums sums;  // the bias's gradient, then that of the norms' weights, head by head
};

/// Adds rows to those of a table that their tokens name. Equal tokens come together.
struct AddRows {
  Matrix shape;
  const float* rows;
  const Index* order;  // in which to take the rows and their tokens; may be null
  const Index* tokens;
  Index ignored;  // as a negative token is
  void* table;
  float* rest;  // for each chunk, the sum of its first rows if their token began in the chunk before
  Index* rest_tokens;
};
constexpr int kChunkRows = 16;

/// One step of one layer. A row of gates has the input, forget, cell and output gates, without their biases.
struct LstmCell {
  int samples, units, gate_pitch, hidden_pitch;
  void* gates;  // backward, they become their gradients
  const float *input_bias, *hidden_bias, *cell_before;
  float* cell;   // backward, its gradient, which becomes that of the cell before
  void* hidden;  // backward, its gradient
};

/// batch x tokens x heads x size.
struct Rope {
  Index count;  // of heads in all
  int tokens, heads, size;
  bool backward;
  const void* x;
  const float *cosines, *sines;
  void* y;
};

/// Without a bias it is RMSNorm.
struct NormForward {
  Matrix shape;
  float epsilon;
  const float* x;
  const void* branch;  // may be null, and then so is the sum
  const float *branch_bias, *weight, *bias;
  float* sum;
  void* y;
  float* moments;  // each row's mean and reciprocal deviation
  float* amax;
};

struct NormBackward {
  Matrix shape;
  bool centred;
  const float *sum, *weight, *moments;
  const void* dy;
  const float* dsum;  // may be null
  float* dx;
  void* dbranch;  // may be null
  float* amax;
  ColumnSums sums;  // the gradients of the weight, the bias and the branch's bias
};

struct CrossEntropy {
  Index classes, pitch;  // a row's columns beyond the classes get a gradient of 0
  float gradient_scale;
  const void* logits;
  const Index* targets;
  float* losses;
  void* gradient;  // may be the logits, or null
};

/// What BatchNorm is applied to.
struct Normalised {
  const void* x;
  float epsilon;
  const float *mean, *variance, *weight, *bias;
  float* totals;  // the bias's gradient, then the weight's
  void* dx;
};

/// Channels-last images, with a row for each pixel.
struct BatchNorm {
  Matrix shape;
  Normalised own, shortcut;  // the second may have only its x, or not even that
  bool relu;
  unsigned char* passed;  // a bit for each value that the ReLU let through; may be null
  void* y;
  const void *dy, *other_dy;  // the second may be null
  void* dsum;                 // what the ReLU lets back of both; may be null
  float* partials;
};

struct BatchMoments {
  Matrix shape;
  float momentum;
  const void* x;
  float *partials, *moments, *running_mean, *running_variance;
  Index* batches;
};

/// The sizes and strides of images, or of a convolution's weights.
struct Images {
  Index count;
  int channels, rows, columns;
  Index image_stride;
  int channel_stride, row_stride, column_stride;
};

struct GatherPictures {
  Images from, to;
  const unsigned char* pixels;
  const Index *samples, *draws;  // either may be null
  int padding;
  float scale[3], shift[3];  // channels after the third have the third's
  float* y;
};

struct ConvPool {
  Images input, filters, output;
  int stride, padding;
  const void* x;
  const float *weight, *bias;
  void* y;
  unsigned char* winners;  // which of the four was largest, or 4 where none was above 0
  const void* dy;
  void* dx;
  float* partials;  // of the weights' gradient, then the bias's
};

/// Of channels-last images.
struct MaxPool {
  Images input, output;
  Normalised own;  // without BatchNorm and ReLU before the pool, only its x and dx
  void* y;
  unsigned* winners;  // for each pack of y, four bits a value: which of the nine was largest, if any
  const void* dy;
  float* partials;
};

struct HashGrid {
  Index points;
  int levels, entries;
  const float* coordinates;
  const Index *cells, *row_factors;
  float *table, *features;  // backward, their gradients
};

constexpr int kMostLayers = 32;
/// Each warp of an MLP's block takes this many samples through the layers.
constexpr int kWarpRows = 16;
enum class MlpWork { infer, backward, regress };
enum class MlpActivation { linear, relu, sigmoid, tanh };

struct MlpShape {
  int layers;
  int widths[kMostLayers + 1];
};

struct Mlp {
  MlpShape shape;
  const float* weights[kMostLayers];
  Index rows;
  MlpWork work;
  MlpActivation activation;
  bool holds_weights;  // shared memory has room for all layers' at once
  const float *x, *targets;
  const void* dy;
  void* y;
  float* dx;  // may be null
  float dx_scale;
  float* partials;  // for each block, every layer's padded square of gradients, then the squared error
};

struct MlpTotals {
  MlpShape shape;
  int padded_width;
  Partials partials;
  float gradient_scale, loss_scale;
  float *gradients, *loss;  // layer after layer
};

/// Parameters are limited to 4 KiB.
constexpr int kMostUpdated = 60;
constexpr int kUpdateThreads = 256;
/// The packs that a thread of gradient_squares takes.
constexpr int kSquaredPacks = 4;

struct Updated {
  void *weight, *gradient, *first_moment, *second_moment;  // all in one type, but for a narrow gradient
  void* copy;                                              // the last three may be null
  const float* lr;
  Index count;
  int first_block;
  float decay;
};

/// What plan_update leaves for the update, and for the loss scaler.
struct UpdatePlan {
  float overflowed, gradient_factor, first_correction, second_correction;
};

struct Update {
  Updated tensors[kMostUpdated];
  int count;
  unsigned long long narrow_gradients;  // a bit for each tensor whose gradient has the kernel's type
  bool writes_gradients;
  float first_rate, second_rate;  // 1 - beta, or for SGD the momentum
  float epsilon;
  const float* loss_scale;  // may be null
  float* squares;           // for each block
  const UpdatePlan* plan;   // plain SGD needs none
};

struct PlanUpdate {
  const float* squares;
  int count;
  float clip;  // or 0
  float log_beta1, log_beta2;
  const float* loss_scale;
  float* step;  // Adam's, or null
  UpdatePlan* plan;
};

}  // namespace bench::gpu
