// cuDNN's calls that would reach a GPU. Its version and its tensors' descriptors stay the real library's.
#include <cudnn.h>
#include <dlfcn.h>

#include <array>

#include "dry_gpu.h"

// cudnn.h declares these, and leaves them to the library.

struct cudnnContext {  // NOLINT(readability-identifier-naming)
  cudaStream_t stream;
};

/// A one-way LSTM with two biases. Each layer's eight matrices come first, and then all the biases.
struct cudnnRNNStruct {  // NOLINT(readability-identifier-naming)
  static constexpr int64_t kMatrices = 8;

  cudnnDataType_t type;
  int input, hidden, layers;

  /// The first four read the layer's input, and the others its state.
  int columns(int64_t matrix) const { return matrix < kMatrices / 2 ? input : hidden; }
  /// Matrices are counted through all the layers.
  int64_t values_before(int64_t matrix) const {
    int64_t values = 0;
    for (int64_t earlier = 0; earlier < matrix; ++earlier) values += int64_t{hidden} * columns(earlier);
    return values;
  }
  int64_t values_before_bias(int64_t bias) const { return values_before(kMatrices * layers) + bias * hidden; }
  int64_t value_bytes() const { return type == CUDNN_DATA_DOUBLE ? 8 : type == CUDNN_DATA_FLOAT ? 4 : 2; }
};

using namespace bench::dry;

#define DRY_DNN(name) DRY_DEFINE(name, (cudnnHandle_t handle), return enqueue_kernel(handle->stream, #name);)

DRY_CREATES(cudnnCreate)
DRY_IGNORED(cudnnDestroy)
DRY_DEFINE(cudnnSetStream, (cudnnHandle_t handle, cudaStream_t stream), handle->stream = stream; return 0;)
DRY_DEFINE(cudnnGetStream, (cudnnHandle_t handle, cudaStream_t* stream), *stream = handle->stream; return 0;)

// Convolutions and attention: any graph has one engine, which wants no workspace.

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t /*type*/,
                                           cudnnBackendDescriptor_t* made) {
  *made = static_cast<cudnnBackendDescriptor_t>(new_handle());
  return CUDNN_STATUS_SUCCESS;
}
DRY_DEFINE(cudnnBackendDestroyDescriptor, (void* descriptor), std::free(descriptor); return 0;)
DRY_IGNORED(cudnnBackendSetAttribute)
DRY_IGNORED(cudnnBackendFinalize)
DRY_DNN(cudnnBackendExecute)

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t /*descriptor*/,
                                       cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                                       int64_t room, int64_t* count, void* values) {
  const bool is_engine = name == CUDNN_ATTR_ENGINEHEUR_RESULTS || name == CUDNN_ATTR_ENGINECFG_ENGINE;
  if (count != nullptr) *count = is_engine || type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_INT32 ? 1 : 0;
  if (values == nullptr || room == 0) return CUDNN_STATUS_SUCCESS;
  if (type == CUDNN_TYPE_INT32) *static_cast<int32_t*>(values) = 0;
  if (type == CUDNN_TYPE_INT64) *static_cast<int64_t*>(values) = 0;
  return CUDNN_STATUS_SUCCESS;
}

// BatchNorm.

DRY_DNN(cudnnBatchNormalizationForwardInference)
DRY_DNN(cudnnBatchNormalizationForwardTrainingEx)
DRY_DNN(cudnnBatchNormalizationBackwardEx)
// clang-format off
DRY_DEFINE(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize,
  (void*, int, int, void*, void*, void*, void*, void*, size_t* bytes), *bytes = 0; return 0;)
DRY_DEFINE(cudnnGetBatchNormalizationBackwardExWorkspaceSize,
  (void*, int, int, void*, void*, void*, void*, void*, void*, void*, size_t* bytes), *bytes = 0; return 0;)
DRY_DEFINE(cudnnGetBatchNormalizationTrainingExReserveSpaceSize,
  (void*, int, int, void*, void*, size_t* bytes), *bytes = 0; return 0;)

// The LSTM.

DRY_DEFINE(cudnnDropoutGetStatesSize, (void*, size_t* bytes), *bytes = 256; return 0;)
DRY_DEFINE(cudnnGetRNNTempSpaceSizes, (void*, void*, int, void*, size_t* work_bytes, size_t* kept_bytes),
  *work_bytes = 256;
  if (kept_bytes != nullptr) *kept_bytes = 256;
  return 0;)
DRY_DEFINE(cudnnSetRNNDescriptor_v8,
  (cudnnRNNStruct* rnn, int, int, int, int, int, cudnnDataType_t type, int, int, int input, int hidden, int,
   int layers),
  *rnn = {type, input, hidden, layers};
  return 0;)
// clang-format on
DRY_CREATES(cudnnCreateRNNDescriptor)
DRY_IGNORED(cudnnDestroyRNNDescriptor)
DRY_IGNORED(cudnnSetDropoutDescriptor)
DRY_IGNORED(cudnnRestoreDropoutDescriptor)
DRY_DNN(cudnnRNNForward)
DRY_DNN(cudnnRNNBackwardData_v8)
DRY_DNN(cudnnRNNBackwardWeights_v8)

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t rnn, size_t* bytes) {
  *bytes = rnn->value_bytes() * rnn->values_before_bias(cudnnRNNStruct::kMatrices * rnn->layers);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t rnn, int32_t layer,
                                      size_t /*bytes*/, const void* weights, int32_t in_layer,
                                      cudnnTensorDescriptor_t matrix, void** matrix_address,
                                      cudnnTensorDescriptor_t bias, void** bias_address) {
  // Python loads cuDNN privately, so this is not found by its name alone.
  static auto* const set_sizes = reinterpret_cast<decltype(&cudnnSetTensorNdDescriptor)>(
      dlsym(dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_NOLOAD), "cudnnSetTensorNdDescriptor"));
  const auto describe = [&](cudnnTensorDescriptor_t tensor, void** address, int columns, int64_t offset) {
    const std::array sizes = {1, rnn->hidden, columns};
    const std::array strides = {rnn->hidden * columns, columns, 1};
    if (tensor != nullptr) set_sizes(tensor, rnn->type, 3, sizes.data(), strides.data());
    if (address != nullptr)
      *address = static_cast<char*>(const_cast<void*>(weights)) + rnn->value_bytes() * offset;
  };
  const int64_t number = cudnnRNNStruct::kMatrices * layer + in_layer;
  describe(matrix, matrix_address, rnn->columns(number), rnn->values_before(number));
  describe(bias, bias_address, 1, rnn->values_before_bias(number));
  return CUDNN_STATUS_SUCCESS;
}
