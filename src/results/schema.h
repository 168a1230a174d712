// The members of each record, in the order of its JSON. A member that is not listed here is not saved.
#pragma once

#include <boost/preprocessor/seq/for_each.hpp>
#include <boost/preprocessor/stringize.hpp>
#include <boost/preprocessor/variadic/to_seq.hpp>
#include <concepts>

#include "health.h"
#include "json.h"
#include "plan.h"

namespace bench {

template <class T, class Record>
concept Is = std::same_as<std::remove_const_t<T>, Record>;
template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;

// Boost.Describe does this from Boost 1.77 on, and Debian 12 and Ubuntu 22.04 have 1.74.
#define BENCH_VISIT(unused, role, member) visit(BOOST_PP_STRINGIZE(member), record.member, Role::role);
#define BENCH_VISIT_ALL(role, ...) \
  BOOST_PP_SEQ_FOR_EACH(BENCH_VISIT, role, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__))
#define BENCH_FIELDS(Record, ...) \
  void visit_fields(Is<Record> auto& record, auto&& visit) { BENCH_VISIT_ALL(name, __VA_ARGS__) }

/// The models' parameters that schema 1 has a key for in every result, in its order, each with a value of its
/// type.
inline const std::vector<std::pair<std::string, Value>> kListedParameters = {
    {"preset", std::string()},     {"hidden_size", int64_t()},    {"num_steps", int64_t()},
    {"num_layers", int64_t()},     {"dropout", double()},         {"init_scale", double()},
    {"vocab_size", int64_t()},     {"width", int64_t()},          {"depth", int64_t()},
    {"activation", std::string()}, {"input_shape", std::string()}};

/// Those, and the workloads'.
inline const Values& reserved_parameters() {
  static const Values reserved = [] {
    Values types = {{"method", std::string()}, {"window_begin", int64_t()}, {"window_end", int64_t()}};
    types.insert(kListedParameters.begin(), kListedParameters.end());
    return types;
  }();
  return reserved;
}

void visit_fields(Is<Spec> auto& record, auto&& visit) {
  const auto visit_parameter = [&](const char* name, Role role) {
    Value absent;
    visit(name, record.parameters.contains(name) ? record.parameters.at(name) : absent, role);
  };
  BENCH_VISIT_ALL(work, command, model, data)
  for (const auto& [name, type] : kListedParameters) visit_parameter(name.c_str(), Role::work);
  for (auto& [name, value] : record.parameters) {
    if (!reserved_parameters().contains(name)) visit(name.c_str(), value, Role::work);
  }
  BENCH_VISIT_ALL(work, model_digest, data_digest)
  visit_parameter("method", Role::work);
  BENCH_VISIT_ALL(work, device, engine, precision, optimizer)
  BENCH_VISIT_ALL(setting, lr)
  BENCH_VISIT_ALL(work, batch_size, accumulate, checkpointing, lora, weights)
  BENCH_VISIT_ALL(setting, num_workers, threads)
  BENCH_VISIT_ALL(work, ranks, scaling, independent, shard, exchange)
  BENCH_VISIT_ALL(setting, epochs, t_max, steps, time)
  BENCH_VISIT_ALL(work, limit)
  BENCH_VISIT_ALL(setting, warmup, seed, shuffle, init)
  visit_parameter("window_begin", Role::setting);
  visit_parameter("window_end", Role::setting);
  BENCH_VISIT_ALL(name, target_accuracy)
  BENCH_VISIT_ALL(work, suite)
  BENCH_VISIT_ALL(name, label)
}

BENCH_FIELDS(Paths, data_dir, mirror, offline, init, save, trace, model, data, pictures, label_column,
             token_bits, config, adapter, by_name, saves_folder)
BENCH_FIELDS(Note, code, text, doubtful, detail)
BENCH_FIELDS(Tool, name, version, commit)
BENCH_FIELDS(Machine, cpu, cores, memory_bytes, os, gpu, gpu_memory_bytes, gpu_count, driver, cuda, cudnn,
             libtorch, compiler, build_type, allocator, bench, host_id, quota_cores, gpu_id)
BENCH_FIELDS(ModelFacts, title, parameters, flops_per_sample, revision, metric, instructions, vocabulary,
             trainable_parameters)
BENCH_FIELDS(MemoryAccount, weights, gradients, optimizer_state, activations)
BENCH_FIELDS(Epoch, epoch, lr, steps, samples, complete, train_loss, train_accuracy, test_loss, test_accuracy,
             data_s, transfer_s, compute_s, other_s, train_s, test_s, comm_s, valid_loss, train_metric,
             valid_metric, test_metric, shuffle_s)
BENCH_FIELDS(Summary, samples, steps, samples_per_s, flops_per_s, ceiling_flops_per_s, ceiling_share, data_s,
             transfer_s, compute_s, other_s, train_s, test_s, step_ms_median, step_ms_p95,
             best_train_accuracy, best_test_accuracy, time_to_target_s, learned, startup_s, load_s, warmup_s,
             peak_memory_bytes, peak_device_memory_bytes, tokens_per_s, modelled_bytes_per_s, comm_s,
             latency_ms_p50, latency_ms_p95, latency_ms_p99, train_metric, valid_metric, test_metric,
             slowest_rank, compile_s, max_error, mfu, peak_flops_per_s, peak_source, attention,
             samples_per_price, figure, padding_share, memory)
BENCH_FIELDS(RankResult, rank, device, hardware, samples, samples_per_s, comm_s, peak_memory_bytes)
BENCH_FIELDS(Traffic, collective, calls, bytes, wait_s, busy_s, bus_bytes_per_s)
BENCH_FIELDS(Verdict, bound, evidence, advice)
BENCH_FIELDS(Telemetry, source, energy_j, joules_per_sample, power_w, clock_mhz, memory_clock_mhz,
             temperature_c, throttle_reasons)
BENCH_FIELDS(LayerTime, name, type, forward_s, backward_s, flops_per_sample, parameters, output_shape,
             children, saved_bytes)
BENCH_FIELDS(Profile, steps, step_s, unprofiled_step_s, overhead, host_bound)
BENCH_FIELDS(Operator, name, calls, self_s)
BENCH_FIELDS(LaunchTime, name, bytes, busy_s)
BENCH_FIELDS(KernelTrial, name, inputs, used, faulty, reason, error, tolerance, kernel_s, library_s, launches,
             halvings)
BENCH_FIELDS(Result, status, case_id, repeat, spec, machine, model, optimisations, epochs, step_loss, step_ms,
             latency_ms, summary, ranks, verdict, telemetry, profile, layers, operators, notes, threads_from,
             run_id, ab_id, planned_runs, step_stride, kernels, date, price, most_samples_per_s, device_given,
             last_pair, currency, collectives)
BENCH_FIELDS(Progress, phase, epoch, step, steps, samples_per_s, remaining_s)
BENCH_FIELDS(StepLog, epoch, step, reader_s, batch_s, samples_per_s, tokens_per_s)
BENCH_FIELDS(Request, spec, paths, notes, list_operators, log_every, picture_steps, rank_devices, share_cores,
             threads_from, timeout_s, options, search_bytes, first_batch, launched_s, device_given,
             time_limit_s)
BENCH_FIELDS(Estimate, low, high)
BENCH_FIELDS(Plan, gpus, lora, checkpointing, shard, batch_size, memory_bytes, fits, weights, memory,
             tokens_per_s, hours, cost, tokens_per_s_range, hours_range, cost_range, command)
BENCH_FIELDS(PlanReport, model, parameters, seq_len, engine, precision, gpu, on_cpu, gpu_memory_bytes,
             batch_given, tokens, price, currency, estimate, basis, cheapest, plans, notes)
BENCH_FIELDS(Gpu, name, memory_bytes, capability, problem, id)
BENCH_FIELDS(GpuList, gpus, problem, driver, cuda, cudnn, present)
BENCH_FIELDS(MatrixRate, precision, flops_per_s)
BENCH_FIELDS(Ceilings, device, machine, threads, matrix, memory_bytes_per_s, transfer_bytes_per_s, launch_s,
             notes)
BENCH_FIELDS(BusRate, bytes, bytes_per_s)
BENCH_FIELDS(AllReduce, library, ranks, latency_s, bytes_per_s, by_size, link_bytes_per_s)
BENCH_FIELDS(DeviceReport, cuda, devices, all_reduce)
BENCH_FIELDS(PcieLink, generation, width)
BENCH_FIELDS(MemoryErrors, corrected, uncorrected, lifetime_uncorrected)
BENCH_FIELDS(RemappedRows, corrected, uncorrected, pending, failed)
BENCH_FIELDS(GpuCondition, errors, rows, power_limit_w, default_power_limit_w, mig, link, max_link, nvlinks)
BENCH_FIELDS(GpuPath, to, nvlinks, switched, route, peer_access)
BENCH_FIELDS(BitCheck, compared, differed, flipped_bits)
BENCH_FIELDS(Throttling, reason, share)
BENCH_FIELDS(StressTask, device, peer, precision, side, block_bytes, seconds, others, nvlink_bytes_per_s)
BENCH_FIELDS(DeviceStress, device, kind, precision, products, product_error, start_flops_per_s,
             hot_flops_per_s, best_flops_per_s, patterns, tested_bytes, offered_bytes, copies,
             host_bytes_per_s, memory_bytes_per_s, peer, peer_copies, peer_bytes_per_s, loaded_link,
             condition, throttling, temperature_c, processes, paths, nvlink_bytes_per_s)
BENCH_FIELDS(HostStress, cpus, quota_cores, stolen_share, others_share, throttled_share, errors)
BENCH_FIELDS(Stress, machine, devices, host, failure)
BENCH_FIELDS(Disk, free_bytes, shared_memory_bytes, tested_bytes, write_bytes_per_s, cold, read_bytes_per_s,
             readers, file_bytes, files_per_s, decoded_per_s, wanted_per_s, failure, obstacle)
BENCH_FIELDS(JobMachine, first_rank, ranks, hardware, flops_per_s, port_bytes_per_s, pair_bytes_per_s)
BENCH_FIELDS(HealthCheck, device, name, outcome, figure, expected, advice)
BENCH_FIELDS(HealthReport, health_schema, tool, date, label, seconds, interrupted, machine, checks, devices,
             host, all_reduce, disk, machines, rehearsal)

}  // namespace bench
