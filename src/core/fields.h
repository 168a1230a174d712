// The members of each record under their JSON names. A member that is not listed here is not saved.
#pragma once

#include <concepts>
#include <type_traits>

#include "bench/core/hardware.h"
#include "bench/core/observer.h"

namespace bench {

template <class T, class Record>
concept Is = std::same_as<std::remove_const_t<T>, Record>;

#define BENCH_FIELD(member) visit(#member, record.member, Role::name)

void visit_fields(Is<Spec> auto& record, auto&& visit) { visit_spec(record, visit); }

void visit_fields(Is<Places> auto& record, auto&& visit) {
  BENCH_FIELD(data_dir);
  BENCH_FIELD(mirror);
  BENCH_FIELD(offline);
  BENCH_FIELD(init);
  BENCH_FIELD(save);
  BENCH_FIELD(trace);
  BENCH_FIELD(model);
  BENCH_FIELD(data);
  BENCH_FIELD(pictures);
  BENCH_FIELD(label_column);
}

void visit_fields(Is<Note> auto& record, auto&& visit) {
  BENCH_FIELD(code);
  BENCH_FIELD(text);
  BENCH_FIELD(doubtful);
}

void visit_fields(Is<Tool> auto& record, auto&& visit) {
  BENCH_FIELD(name);
  BENCH_FIELD(version);
  BENCH_FIELD(commit);
}

void visit_fields(Is<Machine> auto& record, auto&& visit) {
  BENCH_FIELD(cpu);
  BENCH_FIELD(cores);
  BENCH_FIELD(memory_bytes);
  BENCH_FIELD(os);
  BENCH_FIELD(gpu);
  BENCH_FIELD(gpu_memory_bytes);
  BENCH_FIELD(gpu_count);
  BENCH_FIELD(driver);
  BENCH_FIELD(cuda);
  BENCH_FIELD(cudnn);
  BENCH_FIELD(libtorch);
  BENCH_FIELD(compiler);
  BENCH_FIELD(build_type);
  BENCH_FIELD(allocator);
  BENCH_FIELD(bench);
}

void visit_fields(Is<ModelFacts> auto& record, auto&& visit) {
  BENCH_FIELD(title);
  BENCH_FIELD(parameters);
  BENCH_FIELD(flops_per_sample);
  BENCH_FIELD(revision);
  BENCH_FIELD(metric);
  BENCH_FIELD(instructions);
}

void visit_fields(Is<Epoch> auto& record, auto&& visit) {
  BENCH_FIELD(epoch);
  BENCH_FIELD(lr);
  BENCH_FIELD(steps);
  BENCH_FIELD(samples);
  BENCH_FIELD(complete);
  BENCH_FIELD(train_loss);
  BENCH_FIELD(train_accuracy);
  BENCH_FIELD(test_loss);
  BENCH_FIELD(test_accuracy);
  BENCH_FIELD(data_s);
  BENCH_FIELD(transfer_s);
  BENCH_FIELD(compute_s);
  BENCH_FIELD(other_s);
  BENCH_FIELD(train_s);
  BENCH_FIELD(test_s);
  BENCH_FIELD(comm_s);
  BENCH_FIELD(valid_loss);
  BENCH_FIELD(train_metric);
  BENCH_FIELD(valid_metric);
  BENCH_FIELD(test_metric);
  BENCH_FIELD(shuffle_s);
}

void visit_fields(Is<Summary> auto& record, auto&& visit) {
  BENCH_FIELD(samples);
  BENCH_FIELD(steps);
  BENCH_FIELD(samples_per_s);
  BENCH_FIELD(flops_per_s);
  BENCH_FIELD(ceiling_flops_per_s);
  BENCH_FIELD(ceiling_share);
  BENCH_FIELD(data_s);
  BENCH_FIELD(transfer_s);
  BENCH_FIELD(compute_s);
  BENCH_FIELD(other_s);
  BENCH_FIELD(train_s);
  BENCH_FIELD(test_s);
  BENCH_FIELD(step_ms_median);
  BENCH_FIELD(step_ms_p95);
  BENCH_FIELD(best_train_accuracy);
  BENCH_FIELD(best_test_accuracy);
  BENCH_FIELD(time_to_target_s);
  BENCH_FIELD(learned);
  BENCH_FIELD(startup_s);
  BENCH_FIELD(load_s);
  BENCH_FIELD(warmup_s);
  BENCH_FIELD(peak_memory_bytes);
  BENCH_FIELD(peak_device_memory_bytes);
  BENCH_FIELD(tokens_per_s);
  BENCH_FIELD(modelled_bytes_per_s);
  BENCH_FIELD(comm_s);
  BENCH_FIELD(latency_ms_p50);
  BENCH_FIELD(latency_ms_p95);
  BENCH_FIELD(latency_ms_p99);
  BENCH_FIELD(train_metric);
  BENCH_FIELD(valid_metric);
  BENCH_FIELD(test_metric);
  BENCH_FIELD(slowest_rank);
  BENCH_FIELD(compile_s);
  BENCH_FIELD(max_error);
}

void visit_fields(Is<RankResult> auto& record, auto&& visit) {
  BENCH_FIELD(rank);
  BENCH_FIELD(device);
  BENCH_FIELD(hardware);
  BENCH_FIELD(samples);
  BENCH_FIELD(samples_per_s);
  BENCH_FIELD(comm_s);
  BENCH_FIELD(peak_memory_bytes);
}

void visit_fields(Is<Verdict> auto& record, auto&& visit) {
  BENCH_FIELD(bound);
  BENCH_FIELD(evidence);
  BENCH_FIELD(advice);
}

void visit_fields(Is<Telemetry> auto& record, auto&& visit) {
  BENCH_FIELD(source);
  BENCH_FIELD(energy_j);
  BENCH_FIELD(joules_per_sample);
  BENCH_FIELD(power_w);
  BENCH_FIELD(clock_mhz);
  BENCH_FIELD(memory_clock_mhz);
  BENCH_FIELD(temperature_c);
  BENCH_FIELD(throttle_reasons);
}

void visit_fields(Is<LayerTime> auto& record, auto&& visit) {
  BENCH_FIELD(name);
  BENCH_FIELD(type);
  BENCH_FIELD(forward_s);
  BENCH_FIELD(backward_s);
  BENCH_FIELD(flops_per_sample);
  BENCH_FIELD(parameters);
  BENCH_FIELD(output_shape);
  BENCH_FIELD(children);
}

void visit_fields(Is<Profile> auto& record, auto&& visit) {
  BENCH_FIELD(steps);
  BENCH_FIELD(step_s);
  BENCH_FIELD(unprofiled_step_s);
  BENCH_FIELD(overhead);
  BENCH_FIELD(host_bound);
}

void visit_fields(Is<Operator> auto& record, auto&& visit) {
  BENCH_FIELD(name);
  BENCH_FIELD(calls);
  BENCH_FIELD(self_s);
}

void visit_fields(Is<Result> auto& record, auto&& visit) {
  BENCH_FIELD(status);
  BENCH_FIELD(case_id);
  BENCH_FIELD(repeat);
  BENCH_FIELD(spec);
  BENCH_FIELD(machine);
  BENCH_FIELD(model);
  BENCH_FIELD(optimisations);
  BENCH_FIELD(epochs);
  BENCH_FIELD(step_loss);
  BENCH_FIELD(step_ms);
  BENCH_FIELD(latency_ms);
  BENCH_FIELD(summary);
  BENCH_FIELD(ranks);
  BENCH_FIELD(verdict);
  BENCH_FIELD(telemetry);
  BENCH_FIELD(profile);
  BENCH_FIELD(layers);
  BENCH_FIELD(operators);
  BENCH_FIELD(notes);
  BENCH_FIELD(threads_from);
  BENCH_FIELD(run_id);
  BENCH_FIELD(ab_id);
  BENCH_FIELD(planned_runs);
  BENCH_FIELD(step_stride);
}

void visit_fields(Is<Progress> auto& record, auto&& visit) {
  BENCH_FIELD(phase);
  BENCH_FIELD(epoch);
  BENCH_FIELD(step);
  BENCH_FIELD(steps);
  BENCH_FIELD(samples_per_s);
  BENCH_FIELD(remaining_s);
}

void visit_fields(Is<StepLog> auto& record, auto&& visit) {
  BENCH_FIELD(epoch);
  BENCH_FIELD(step);
  BENCH_FIELD(reader_s);
  BENCH_FIELD(batch_s);
  BENCH_FIELD(samples_per_s);
}

void visit_fields(Is<Request> auto& record, auto&& visit) {
  BENCH_FIELD(spec);
  BENCH_FIELD(places);
  BENCH_FIELD(notes);
  BENCH_FIELD(list_operators);
  BENCH_FIELD(log_every);
  BENCH_FIELD(picture_steps);
  BENCH_FIELD(rank_devices);
  BENCH_FIELD(share_cores);
  BENCH_FIELD(threads_from);
  BENCH_FIELD(timeout_s);
  BENCH_FIELD(compile_timeout_s);
  BENCH_FIELD(tolerance);
  BENCH_FIELD(launched_s);
}

void visit_fields(Is<Gpu> auto& record, auto&& visit) {
  BENCH_FIELD(name);
  BENCH_FIELD(memory_bytes);
  BENCH_FIELD(capability);
  BENCH_FIELD(problem);
}

void visit_fields(Is<GpuSurvey> auto& record, auto&& visit) {
  BENCH_FIELD(gpus);
  BENCH_FIELD(problem);
  BENCH_FIELD(driver);
  BENCH_FIELD(cuda);
  BENCH_FIELD(cudnn);
}

void visit_fields(Is<MatrixRate> auto& record, auto&& visit) {
  BENCH_FIELD(precision);
  BENCH_FIELD(flops_per_s);
}

void visit_fields(Is<Ceilings> auto& record, auto&& visit) {
  BENCH_FIELD(device);
  BENCH_FIELD(machine);
  BENCH_FIELD(threads);
  BENCH_FIELD(matrix);
  BENCH_FIELD(memory_bytes_per_s);
  BENCH_FIELD(transfer_bytes_per_s);
  BENCH_FIELD(launch_s);
  BENCH_FIELD(notes);
}

void visit_fields(Is<AllReduce> auto& record, auto&& visit) {
  BENCH_FIELD(library);
  BENCH_FIELD(ranks);
  BENCH_FIELD(latency_s);
  BENCH_FIELD(bytes_per_s);
}

void visit_fields(Is<DeviceReport> auto& record, auto&& visit) {
  BENCH_FIELD(cuda);
  BENCH_FIELD(devices);
  BENCH_FIELD(all_reduce);
}

#undef BENCH_FIELD

}  // namespace bench
