#pragma once

#include <sstream>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "cli/cli.h"
#include "results/formats/result_file.h"
#include "support/scratch.h"
#include "workloads/sweep/executor.h"

namespace bench::cli {

/// Runs nothing, and answers with figures that a test can predict.
struct FakeExecutor : Executor {
  Result run(const Request& request, Observer& observer) override {
    requests.push_back(request);
    Result result{.spec = request.spec,
                  .machine = {.cpu = cpu, .host_id = host_id},
                  .model = {.title = "LeNet", .revision = 1},
                  .epochs = {{1, 0.1, 10, 1000, true, 0.5, 80, 0.4, 85, 0.25, 0.5, 1, 0.25, 2, 0.1}},
                  .summary = {.samples = 1000,
                              .data_s = 0.25,
                              .transfer_s = 0.5,
                              .compute_s = 1,
                              .train_s = 2,
                              .best_train_accuracy = 80,
                              .best_test_accuracy = 85,
                              .learned = true},
                  .notes = request.notes};
    // 1% of noise, in a cycle of three.
    result.summary.samples_per_s = speed * static_cast<double>(request.spec.batch_size) *
                                   (0.99 + 0.01 * static_cast<double>(requests.size() % 3));
    if (adjust) adjust(result);
    observer.started(result.epochs.empty()
                         ? result
                         : Result{.spec = result.spec, .machine = result.machine, .model = result.model});
    if (remaining_s) observer.progress({"warm-up", 0, 2, 2, 40, remaining_s});
    for (const Epoch& epoch : result.epochs) observer.epoch_ended(epoch);
    return result;
  }
  GpuList list_gpus() override { return gpus; }
  int64_t available_bytes() const override { return memory_bytes; }
  AllReduce all_reduce(const std::vector<DeviceId>& devices) override {
    return {devices[0].is_cpu() ? "MPI" : "NCCL", std::ssize(devices), 2e-6, 5e9};
  }
  std::vector<Stress> stress(const std::vector<StressTask>& tasks) override {
    stressed = tasks;
    return mapped(tasks, [&](const StressTask& task) {
      const DeviceStress device{.device = to_string(task.device),
                                .products = {100, wrong_products, wrong_products}};
      return Stress{.machine = {.cpu = cpu, .host_id = host_id},
                    .devices = cores.empty() ? std::vector{device} : cores,
                    .host = host};
    });
  }
  Disk test_disk(const DiskTask& /*task*/) override { return disk; }
  std::optional<int64_t> launched_ranks() const override {
    return job ? std::optional(job->all_reduce.ranks) : std::nullopt;
  }
  JobSurvey survey_job(const std::vector<DeviceId>& /*devices*/) override { return job.value(); }
  Verification verify(const Spec& spec, const Paths& /*paths*/) override {
    return {spec, {}, {spec.engine == faulty_engine ? 1.0 : 0.0, 0.1, "fc1.bias"}};
  }
  Ceilings ceilings(const DeviceId& device, int64_t threads,
                    const std::vector<Precision>& precisions) override {
    Ceilings ceilings{
        .machine = {.cpu = "a CPU that no run has"}, .threads = threads, .notes = ceiling_notes};
    if (device.is_gpu()) ceilings.machine.gpu = gpus.gpus.at(device.gpus[0]).name;
    for (Precision precision : precisions) ceilings.matrix.push_back({precision, 5e12});
    return ceilings;
  }

  std::vector<Request> requests;
  GpuList gpus{.problem = "no NVIDIA driver is installed"};
  int64_t memory_bytes = INT64_MAX;
  std::vector<Note> ceiling_notes;
  std::vector<StressTask> stressed;
  int64_t wrong_products = 0;
  HostStress host;
  std::vector<DeviceStress> cores;
  Disk disk{.free_bytes = int64_t{100} << 30,
            .shared_memory_bytes = int64_t{8} << 30,
            .write_bytes_per_s = 1e9,
            .cold = true,
            .read_bytes_per_s = 2e9,
            .readers = 16,
            .files_per_s = 20000,
            .decoded_per_s = 8000};
  std::optional<JobSurvey> job;
  std::string cpu;
  std::optional<std::string> host_id;
  double speed = 100;
  Reading remaining_s;
  std::string faulty_engine;
  std::function<void(Result&)> adjust;
};

class Cli : public testing::Test {
 protected:
  /// `line` is split at spaces, and a word that starts with @ names a file in the scratch folder.
  int bench(const std::string& line, const Arguments& more = {}) {
    Arguments arguments = line.empty() ? Arguments() : split(line, ' ');
    for (std::string& word : arguments) {
      if (word.starts_with('@')) word = scratch.path(word.substr(1));
    }
    arguments.insert(arguments.end(), more.begin(), more.end());
    fake.requests.clear();
    std::ostringstream out_stream;
    std::ostringstream err_stream;
    Context context{fake, out_stream, err_stream, terminal, columns, columns};
    const int status = cli::main(arguments, context);
    out = out_stream.str();
    err = err_stream.str();
    return status;
  }

  void expect_refusal(const std::string& line, const std::string& cause) {
    EXPECT_EQ(bench(line), 2) << line;
    EXPECT_THAT(err, HasSubstr(cause)) << line;
    EXPECT_EQ(std::ranges::count(err, '\n'), 1) << err;
    EXPECT_EQ(out, "");
    EXPECT_TRUE(fake.requests.empty()) << line;
  }

  const Spec& spec() const { return fake.requests.at(0).spec; }
  std::vector<Result> saved(const std::string& name) const {
    return report::ResultFile::read(scratch.path(name)).runs();
  }

  Scratch scratch;
  FakeExecutor fake;
  Terminal terminal = Terminal::none;
  size_t columns = kAnyWidth;
  std::string out;
  std::string err;
};

}  // namespace bench::cli
