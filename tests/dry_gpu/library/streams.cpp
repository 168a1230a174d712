// Streams, events and graphs. Work ends as soon as it is queued, so events have the host's time.
#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "dry_gpu.h"

// CUDA's headers declare these, and leave them to the library.

struct CUgraph_st {
  unsigned long long id;
  std::vector<std::string> launches;
};

struct CUstream_st {
  int device;
  cudaGraph_t capture = nullptr;
  std::map<cudaStream_t, size_t> after;  // how many of each stream's captured launches it has waited for
};

struct CUevent_st {
  std::optional<std::chrono::steady_clock::time_point> time;
  cudaGraph_t capture = nullptr;
  std::map<cudaStream_t, size_t> after;
};

namespace bench::dry {
namespace {

struct Streams {
  std::deque<CUstream_st> streams;
  std::deque<CUgraph_st> graphs;
  cudaGraph_t capture = nullptr;
};

thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

bool is_default(cudaStream_t stream) {
  return stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
}

cudaGraph_t capture_of(cudaStream_t stream) { return is_default(stream) ? nullptr : stream->capture; }

/// Whether `origin` has waited for all that the other streams of its capture were given.
bool all_have_joined(cudaStream_t origin) {
  return std::ranges::all_of(global<Streams>().streams, [&](CUstream_st& stream) {
    return stream.capture == nullptr || origin->after[&stream] == stream.after[&stream];
  });
}

}  // namespace

bool is_capturing() {
  const auto lock = locked();
  return global<Streams>().capture != nullptr;
}

bool capture_forbids_waiting() { return is_capturing() && capture_mode != cudaStreamCaptureModeRelaxed; }

cudaError_t enqueue(cudaStream_t stream, const std::string& work) {
  const auto lock = locked();
  if (cudaGraph_t graph = capture_of(stream)) {
    graph->launches.push_back(work);
    ++stream->after[stream];
  } else if (is_capturing()) {
    // CUDA would run it once, and leave it out of every replay.
    return broken("work on a stream outside the capture: " + work);
  } else if (logs_all()) {
    log("WORK " + work);
  }
  return cudaSuccess;
}

cudaError_t enqueue_kernel(cudaStream_t stream, const std::string& work) {
  if (!is_default(stream) && stream->device != current_device())
    return broken("a launch on another GPU's stream: " + work, cudaErrorInvalidResourceHandle);
  return enqueue(stream, work);
}

}  // namespace bench::dry

using namespace bench::dry;

cudaError_t cudaDeviceGetStreamPriorityRange(int* lowest, int* highest) {
  *lowest = 0;
  *highest = -5;
  return cudaSuccess;
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/, int /*priority*/) {
  const auto lock = locked();
  *stream = &global<Streams>().streams.emplace_back(CUstream_st{current_device()});
  return cudaSuccess;
}
DRY_IGNORED(cudaStreamDestroy)

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return capture_of(stream) != nullptr ? broken("a wait for a stream inside its capture") : cudaSuccess;
}
cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }
cudaError_t cudaDeviceSynchronize() {
  return is_capturing() ? broken("a wait for the device inside a capture") : cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new CUevent_st;
  return cudaSuccess;
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return cudaEventCreate(event);
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto lock = locked();
  *event = capture_of(stream) != nullptr ? CUevent_st{std::nullopt, stream->capture, stream->after}
                                         : CUevent_st{std::chrono::steady_clock::now()};
  return cudaSuccess;
}
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned /*flags*/) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (event->capture != nullptr) return broken("a wait for a captured event", cudaErrorCapturedEvent);
  return capture_forbids_waiting() ? broken("a wait for an event inside a capture") : cudaSuccess;
}
cudaError_t cudaEventQuery(cudaEvent_t event) { return cudaEventSynchronize(event); }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t from, cudaEvent_t to) {
  if (!from->time || !to->time)
    return broken("the time of an event that has none", cudaErrorInvalidResourceHandle);
  *milliseconds = std::chrono::duration<float, std::milli>(*to->time - *from->time).count();
  return cudaSuccess;
}

/// A stream that waits for a captured event becomes part of that capture.
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const auto lock = locked();
  if (event->capture == nullptr || event->capture != global<Streams>().capture) {
    return capture_of(stream) != nullptr
               ? broken("a capture waits for work outside it", cudaErrorStreamCaptureIsolation)
               : cudaSuccess;
  }
  if (is_default(stream)) return broken("the default stream joins a capture", cudaErrorStreamCaptureImplicit);
  stream->capture = event->capture;
  for (const auto& [other, launches] : event->after)
    stream->after[other] = std::max(stream->after[other], launches);
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  const auto lock = locked();
  auto& all = global<Streams>();
  if (is_default(stream)) return broken("a capture of the default stream");
  if (is_capturing()) return broken("a capture inside a capture", cudaErrorIllegalState);
  stream->capture = all.capture = &all.graphs.emplace_back(CUgraph_st{all.graphs.size() + 1});
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto lock = locked();
  auto& all = global<Streams>();
  if (capture_of(stream) == nullptr) return broken("the end of no capture", cudaErrorIllegalState);
  const bool joined = all_have_joined(stream);
  for (CUstream_st& one : all.streams) one = {one.device};
  *graph = std::exchange(all.capture, nullptr);
  if (!joined)
    return broken("a capture ends before it has waited for its other streams",
                  cudaErrorStreamCaptureUnjoined);
  std::string lines = "GRAPH " + std::to_string((*graph)->id);
  for (const std::string& work : (*graph)->launches) lines += "\n  " + work;
  log(lines);
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = capture_of(stream) != nullptr ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** /*dependencies*/,
                                     const cudaGraphEdgeData** /*edges*/, size_t* dependency_count) {
  if (id != nullptr && capture_of(stream) != nullptr) *id = stream->capture->id;
  if (graph != nullptr) *graph = capture_of(stream);
  if (dependency_count != nullptr) *dependency_count = 0;
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* /*nodes*/, size_t* count) {
  *count = graph->launches.size();
  return cudaSuccess;
}
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  *executable = reinterpret_cast<cudaGraphExec_t>(graph);
  return cudaSuccess;
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  std::this_thread::sleep_for(std::chrono::milliseconds(hardware().replay_ms));
  return enqueue_kernel(stream, "replay " + std::to_string(reinterpret_cast<cudaGraph_t>(executable)->id));
}
DRY_IGNORED(cudaGraphDestroy)
DRY_IGNORED(cudaGraphExecDestroy)
