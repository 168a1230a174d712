#include <c10/util/ScopeExit.h>

#include "backends/cpu/kernels/kernels.h"
#include "measure/verify/verify.h"
#include "support/export.h"
#include "support/runs.h"
#include "support/safetensors.h"
#include "training/importers/exported/examples.h"
#include "training/importers/exported/reader.h"

namespace bench {
namespace {

using testing::Contains;
using testing::IsSupersetOf;

class Exported : public testing::Test {
 protected:
  Paths paths_of(const Records& records) const {
    return {.model = scratch.write("mine.pt2", zipped(records))};
  }
  static Spec short_run(const std::string& engine = "eager") {
    Spec spec = small_spec("mine.pt2", engine);
    spec.batch_size = 4;
    spec.limit = 10;
    return spec;
  }
  Result train(const Records& records, const Spec& spec = short_run()) const {
    return run_on_cpu(spec, paths_of(records));
  }
  /// The weights after a run.
  io::StoredTensors trained(const Records& records, const Spec& spec = short_run()) const {
    Paths paths = paths_of(records);
    paths.save = scratch.path("weights.safetensors");
    run_on_cpu(spec, paths);
    return io::read_safetensors(paths.save);
  }
  static Records edited(Records records, const std::string& from, const std::string& to,
                        const std::string& name = "models/model.json") {
    EXPECT_THAT(records.at(name), HasSubstr(from));
    records[name] = replace_all(records[name], from, to);
    return records;
  }
  std::string refusal(const std::string& bytes) const {
    return error_of([&] { run_on_cpu(short_run(), {.model = scratch.write("mine.pt2", bytes)}); });
  }
  Scratch scratch;
};

TEST_F(Exported, TunedPutsItsOpsInAndTrainsAsEagerDoes) {
  const Result eager = train(exported_classifier());
  const Result tuned = train(exported_classifier(), short_run("tuned"));
  ASSERT_EQ(eager.step_loss.size(), 9) << notes_of(eager);
  EXPECT_LT(eager.step_loss.back(), eager.step_loss.front());
  EXPECT_THAT(tuned.step_loss, near(eager.step_loss, 1e-3));
  EXPECT_THAT(tuned.optimisations, IsSupersetOf({"winograd", "norm-add-relu", "linear", "channels-last"}));
  EXPECT_EQ(eager.model.flops_per_sample, 2 * (2 * 49 * 16 * 9 + 3 * 49 * 16 * 16 * 9 + 3 * 784 * 10));
  EXPECT_THAT(notes_of(eager), HasSubstr("the cross-entropy of 'output[0]' over 10 classes"));
}

TEST_F(Exported, AMaskGoesOnlyWhereTheModuleWouldHaveNone) {
  for (const auto& [hides, library, goes] : {std::tuple(Mask::nothing, "transformers", true),
                                             {Mask::later_tokens, "transformers", true},
                                             {Mask::later_tokens, "mine", false},
                                             {Mask::last_queries, "transformers", false},
                                             {Mask::by_input, "transformers", false}}) {
    const Result tuned = train(exported_attention(hides, library), short_run("tuned"));
    EXPECT_EQ(tuned.has_note("masks_removed"), goes) << static_cast<int>(hides) << notes_of(tuned);
    EXPECT_THAT(tuned.optimisations, Contains("blocked-attention"));
    EXPECT_THAT(tuned.step_loss, near(train(exported_attention(hides, library)).step_loss, 1e-5));
  }
  const Result masked = train(exported_attention(Mask::later_tokens, "mine"));
  ASSERT_EQ(masked.step_loss.size(), 9) << notes_of(masked);
  EXPECT_THAT(train(exported_attention(Mask::later_tokens)).step_loss, near(masked.step_loss, 1e-6));
  EXPECT_THAT(train(exported_attention(Mask::nothing)).step_loss, Not(near(masked.step_loss, 1e-4)));
}

TEST_F(Exported, SharingGroupedKeysChangesNoLoss) {
  std::vector<std::vector<double>> losses;
  for (const int64_t copied_at : {2, 1}) {  // the second pairs heads and keys otherwise than sharing would
    const Result copied = train(exported_attention(Mask::later_tokens, "mine", copied_at));
    ASSERT_EQ(copied.step_loss.size(), 9) << notes_of(copied);
    for (const char* engine : {"eager", "tuned"}) {
      const Records model = exported_attention(Mask::later_tokens, "transformers", copied_at);
      EXPECT_THAT(train(model, short_run(engine)).step_loss, near(copied.step_loss, 1e-6)) << copied_at;
    }
    losses.emplace_back(copied.step_loss.begin(), copied.step_loss.end());
  }
  EXPECT_THAT(losses[0], Not(near(losses[1], 1e-5)));
}

TEST_F(Exported, AFusionIsNotMovedPastAChangeToItsInput) {
  Export graph;
  const Export::Shape shape = {Export::kBatch, 8};
  const std::string x = graph.input("x", shape);
  const std::string y = graph.linear("fc", x, 8, shape, /*frozen=*/true);
  graph.call("aten.mul_.Tensor", {{"self", x}, {"other", Export::whole(3)}}, shape);
  const Records records =
      graph.records({graph.linear("head", graph.call("aten.relu.default", {{"self", y}}, shape), 8, shape)});
  Spec spec = short_run("tuned");
  spec.shuffle = false;  // so that the samples are read where they lie, and must not be changed there
  const std::vector<double> tuned = train(records, spec).step_loss;
  spec.engine = "eager";
  const Result eager = train(records, spec);
  EXPECT_THAT(tuned, near(eager.step_loss, 1e-5));
  EXPECT_THAT(notes_of(eager), HasSubstr("the squared error of"));
}

TEST_F(Exported, APoolIsFusedUnlessItsResultIsChanged) {
  for (const bool changed : {false, true}) {
    Export graph;
    const Export::Shape maps = {Export::kBatch, 3, 4, 4};
    const Export::Shape pooled = {Export::kBatch, 3, 2, 2};
    std::string x = graph.call("aten.conv2d.default",
                               {{"input", graph.input("x", {Export::kBatch, 1, 8, 8})},
                                {"weight", graph.parameter("w", {3, 1, 5, 5})},
                                {"bias", graph.parameter("b", {3})}},
                               maps);
    x = graph.call("aten.relu.default", {{"self", x}}, maps);
    x = graph.call("aten.max_pool2d.default", {{"self", x}, {"kernel_size", Export::wholes({2, 2})}}, pooled);
    if (changed) x = graph.call("aten.sub_.Tensor", {{"self", x}, {"other", Export::real(0.5)}}, pooled);
    const Result tuned = train(graph.records({x}), short_run("tuned"));
    EXPECT_THAT(tuned.step_loss, near(train(graph.records({x})).step_loss, 1e-4)) << notes_of(tuned);
    EXPECT_EQ(contains(tuned.optimisations, "conv-relu-pool"), !changed);
  }
}

TEST_F(Exported, ABiasThatIsBroadcastIsLeftToLibTorch) {
  Export graph;
  const Records records = graph.records({graph.call("aten.linear.default",
                                                    {{"input", graph.input("x", {Export::kBatch, 8})},
                                                     {"weight", graph.parameter("w", {40, 8})},
                                                     {"bias", graph.parameter("b", {1})}},
                                                    {Export::kBatch, 40})});
  const Result tuned = train(records, short_run("tuned"));
  EXPECT_THAT(tuned.step_loss, near(train(records).step_loss, 1e-5));
  EXPECT_THAT(tuned.optimisations, Not(Contains("linear")));
}

TEST_F(Exported, AScalarIsTheLossOnlyIfTheInputsMoveItAndLeavesNoWeightsOut) {
  Export graph;
  const std::string hidden =
      graph.linear("first", graph.input("x", {Export::kBatch, 8}), 8, {Export::kBatch, 5});
  const std::string logits = graph.linear("head", hidden, 5, {Export::kBatch, 3});
  const std::string scale = graph.call("aten.exp.default", {{"self", graph.parameter("scale", {})}}, {});
  const std::string mean = graph.call("aten.mean.default", {{"self", hidden}}, {});
  EXPECT_THAT(notes_of(train(graph.records({logits, scale}))),
              HasSubstr("cross-entropy of 'output[0]' over 3 classes, plus the mean square of 'output[1]'"));
  EXPECT_THAT(notes_of(train(graph.records({logits, mean}))),
              HasSubstr("own scalar 'output[1]', plus the mean square of 'output[0]'"));
}

TEST_F(Exported, IntegersThatIndexTheBatchHoldItToTheExamples) {
  Export graph;
  const std::string nodes = graph.linear("fc", graph.input("x", {Export::kBatch, 8}), 8, {Export::kBatch, 5});
  const std::string edges = graph.input("edges", {30}, Export::kLong);
  const Result result = train(
      graph.records({graph.call("aten.index_select.default",
                                {{"self", nodes}, {"dim", Export::whole(0)}, {"index", edges}}, {30, 5})}));
  EXPECT_EQ(result.status, Status::ok);
  EXPECT_THAT(notes_of(result),
              AllOf(HasSubstr("edges (30, integers below 4)"), HasSubstr("takes only batches of 4")));
}

TEST_F(Exported, BuffersUpdateOnlyInTraining) {
  for (const char* engine : {"eager", "tuned"}) {
    const io::StoredTensors state = trained(exported_classifier(), short_run(engine));
    EXPECT_EQ(to_tensor(state.at("bn.num_batches_tracked")).item<int64_t>(), 9);
    EXPECT_GT(to_tensor(state.at("bn.running_var")).min().item<float>(), 0);
  }
}

TEST_F(Exported, TheTestPassHasNoDropout) {
  Spec spec = short_run();
  spec.lr = 1e-30;
  const Result plain = train(exported_classifier(), spec);
  const Result dropped = train(exported_classifier(Export::kBatch, true, 0.5), spec);
  EXPECT_NE(dropped.step_loss, plain.step_loss);
  EXPECT_EQ(dropped.epochs.at(2).test_loss, plain.epochs.at(2).test_loss);
}

TEST_F(Exported, TiedWeightsStayTiedFrozenOnesFrozenAndEveryOutputsWeightsTrain) {
  Spec still = short_run();
  still.lr = 1e-30;
  const io::StoredTensors before = trained(exported_decoder(), still);
  const io::StoredTensors after = trained(exported_decoder());
  EXPECT_FALSE(after.contains("head.weight"));
  for (const auto& [name, tensor] : after)
    EXPECT_EQ(tensor.bytes == before.at(name).bytes, name.starts_with("frozen")) << name;
  const Result result = train(exported_decoder());
  EXPECT_EQ(result.model.parameters, 23 * 16 + 64 + 32 + 2 * 272 + 17);
  EXPECT_THAT(notes_of(result),
              AllOf(HasSubstr("tokens (batch x 5, integers below 23) and extra (batch x 5 x 3)"),
                    HasSubstr("over 23 classes, plus the mean square of 'output[1]'")));
}

TEST_F(Exported, ACpuFusesInBf16UnlessItHasAmx) {
  const auto restore = c10::make_scope_exit([] { kernels::pretend_bf16_unit({}); });
  Spec spec = short_run("tuned");
  const Result in_fp32 = train(exported_decoder(), spec);
  EXPECT_THAT(in_fp32.optimisations, IsSupersetOf({"add-norm", "linear-gelu", "linear"}));
  spec.precision = Precision::bf16;
  kernels::pretend_bf16_unit(kernels::Bf16Unit::vectors);
  const Result fused = train(exported_decoder(), spec);
  EXPECT_THAT(fused.optimisations, IsSupersetOf({"add-norm", "linear-gelu", "linear"}));
  EXPECT_THAT(fused.step_loss, AllOf(near(in_fp32.step_loss, 2e-2), Not(near(in_fp32.step_loss, 1e-6))));
  EXPECT_TRUE(fused.has_note("bf16_products"));
  kernels::pretend_bf16_unit(kernels::Bf16Unit::tiles);
  const Result result = train(exported_decoder(), spec);
  EXPECT_THAT(result.optimisations, Not(Contains("linear")));
  EXPECT_FALSE(result.has_note("bf16_products"));
}

// lerp takes only one type. Under autocast both its inputs would be in bf16, but one now comes from a kernel.
TEST_F(Exported, AKernelsFloat32MeetsNoBf16) {
  const auto restore = c10::make_scope_exit([] { kernels::pretend_bf16_unit({}); });
  kernels::pretend_bf16_unit(kernels::Bf16Unit::vectors);
  Export graph;
  const Export::Shape shape = {Export::kBatch, 8};
  const std::string x = graph.input("x", shape);
  const std::string left = graph.call(
      "aten.linear.default",
      {{"input", x}, {"weight", graph.parameter("w", {8, 8})}, {"bias", graph.parameter("b", {1})}}, shape);
  const Records records = graph.records({graph.call(
      "aten.lerp.Scalar",
      {{"self", left}, {"end", graph.linear("fc", x, 8, shape)}, {"weight", Export::real(0.5)}}, shape)});
  Spec spec = short_run("tuned");
  spec.precision = Precision::bf16;
  const Result tuned = train(records, spec);
  EXPECT_THAT(tuned.optimisations, Contains("linear"));
  EXPECT_THAT(tuned.step_loss, near(train(records).step_loss, 2e-2));
}

TEST_F(Exported, MobileBlocksAreFusedAndTrainAsEagerDoes) {
  for (const std::string after : {"hardswish_", "silu", "hardtanh", "relu6", "add"}) {
    for (const int64_t groups : {6, 3}) {
      Export graph;
      const Export::Shape maps = {Export::kBatch, 6, 5, 5};
      const std::string input = graph.input("x", maps);
      std::string x = graph.call("aten.conv2d.default",
                                 {{"input", input},
                                  {"weight", graph.parameter("w", {6, 6 / groups, 3, 3})},
                                  {"padding", Export::wholes({1, 1})},
                                  {"groups", Export::whole(groups)}},
                                 maps);
      x = graph.batch_norm("bn", x, maps);
      // The default hardtanh, from -1 to 1, is no ReLU6.
      x = after == "add" ? graph.call("aten.add.Tensor", {{"self", input}, {"other", x}}, maps)
                         : graph.call(fmt::format("aten.{}.default", after), {{"self", x}}, maps);
      const Result tuned = train(graph.records({x}), short_run("tuned"));
      const Result eager = train(graph.records({x}));
      EXPECT_THAT(tuned.optimisations, IsSupersetOf({"grouped-conv", "norm-add-relu"}));
      EXPECT_THAT(tuned.step_loss, near(eager.step_loss, 1e-4)) << after;
      EXPECT_NEAR(*tuned.summary.test_metric, *eager.summary.test_metric, 1e-4) << after;
    }
  }
}

TEST_F(Exported, AProductWithAConstantMayBeAddedToItsOwnInput) {
  for (const bool is_linear : {false, true}) {
    Export graph;
    const Export::Shape shape = {Export::kBatch, 8};
    const std::string h = graph.linear("fc", graph.input("x", shape), 8, shape);
    const std::string product =
        is_linear
            ? graph.linear("frozen", h, 8, shape, /*frozen=*/true)
            : graph.call("aten.matmul.default", {{"self", h}, {"other", graph.buffer("p", {8, 8})}}, shape);
    const Records records =
        graph.records({graph.call("aten.add_.Tensor", {{"self", h}, {"other", product}}, shape)});
    const Result tuned = train(records, short_run("tuned"));
    ASSERT_EQ(tuned.status, Status::ok) << notes_of(tuned);
    EXPECT_THAT(tuned.optimisations, Contains("linear"));
    EXPECT_THAT(tuned.step_loss, near(train(records).step_loss, 1e-4));
  }
}

TEST_F(Exported, AnExportInEvaluationModeIsRefusedOnlyForTraining) {
  const Records evaluating = exported_classifier(Export::kBatch, /*training=*/false);
  EXPECT_THAT(refusal(zipped(evaluating)), HasSubstr("export it after model.train()"));
  Spec spec = short_run();
  spec.command = "infer";
  EXPECT_EQ(train(evaluating, spec).status, Status::ok);
  EXPECT_TRUE(train(exported_classifier(), spec).has_note("training_mode"));
}

TEST_F(Exported, WorkOnTheWeightsAloneIsCountedOnceForABatch) {
  Export graph;
  const std::string update = graph.call(
      "aten.matmul.default",
      {{"self", graph.parameter("b", {16, 8})}, {"other", graph.parameter("a", {8, 16})}}, {16, 16});
  const Records records = graph.records({graph.call(
      "aten.linear.default", {{"input", graph.input("x", {Export::kBatch, 16})}, {"weight", update}},
      {Export::kBatch, 16})});
  Spec spec = short_run();
  spec.batch_size = 8;
  EXPECT_EQ(train(records, spec).model.flops_per_sample, 2 * 2 * 16 * 16 + 3 * 2 * 16 * 8 * 16 / 8);
}

TEST_F(Exported, ASyntheticEpochOfHugeBatchesIsShorter) {
  Export graph;
  const Paths paths = paths_of(
      graph.records({graph.linear("fc", graph.input("x", {Export::kBatch, 2}), 2, {Export::kBatch, 2})}));
  Spec spec = short_run();
  spec.limit.reset();
  for (const auto& [batch, steps] : {std::pair(100, 100), {1 << 18, 4}, {1 << 21, 1}}) {
    spec.batch_size = batch;
    EXPECT_EQ(find_model("mine.pt2").load(spec, paths).train.count(), batch * steps);
  }
}

TEST(ExportsExamples, APickleIsOnlyFollowedAndNeverWithoutEnd) {
  using namespace std::string_literals;
  const std::string view = "ctorch._utils\n_rebuild_tensor_v2\n((NNX\x01\0\0\0"s +
                           "7tQK\x05K\x02K\x03\x86K\x01M\0\x01\x86tRq\x01"s;
  const exported::SavedTensor expected{"7", 5, {2, 3}, {1, 256}};
  const std::string twice = "\x80\x02](" + view + "h\x01\x65.";
  EXPECT_THAT(exported::tensors_in_pickle(twice, 2), testing::ElementsAre(expected, expected));
  for (size_t size = 0; size < twice.size(); ++size)
    EXPECT_TRUE(exported::tensors_in_pickle(twice.substr(0, size), 2).empty());
  EXPECT_TRUE(exported::tensors_in_pickle("]q\x01h\x01\x61.", 2).empty()) << "a list that holds itself";
}

TEST_F(Exported, AFixedBatchHasNoPartialOne) {
  const Result result = train(exported_classifier(4));
  EXPECT_EQ(result.epochs.at(0).samples, 8);
  EXPECT_TRUE(result.has_note("last_batch_dropped"));
}

TEST_F(Exported, AProfileHasItsModulesWithBothPassesAndFlops) {
  Spec spec = short_run();
  spec.command = "profile";
  const Result result = train(exported_classifier(), spec);
  const auto conv = std::ranges::find(result.layers, "conv", &LayerTime::name);
  ASSERT_NE(conv, result.layers.end());
  EXPECT_EQ(conv->type, "Conv2d");
  EXPECT_GT(conv->forward_s, 0);
  EXPECT_GT(conv->backward_s, 0);
  EXPECT_EQ(conv->flops_per_sample, 6 * 49 * 16 * 16 * 9);
  EXPECT_THAT(conv->output_shape, testing::ElementsAre(16, 7, 7));
  EXPECT_THAT(mapped(result.layers, &LayerTime::name),
              IsSupersetOf({"(model)", "stem", "bn", "relu", "head"}));
  spec.engine = "tuned";
  EXPECT_THAT(mapped(train(exported_classifier(), spec).layers, &LayerTime::name), Contains("conv+bn+relu"));
}

TEST_F(Exported, StoredSamplesMustFit) {
  const auto stored = [](const torch::Tensor& tensor) {
    return io::StoredTensor{tensor.is_floating_point() ? "F32" : "I64",
                            tensor.sizes().vec(),
                            {static_cast<const char*>(tensor.data_ptr()), tensor.nbytes()},
                            [tensor](std::string_view /*used*/) {}};
  };
  Paths paths = paths_of(exported_decoder());
  paths.data = scratch.path("samples.safetensors");
  Spec spec = short_run();
  spec.data = "samples.safetensors";
  const auto run_with = [&](const torch::Tensor& tokens, const char* name) {
    write_tensors(paths.data, {{name, stored(tokens)},
                               {"extra", stored(torch::randn({12, 5, 3}))},
                               {"targets", stored(torch::ones({12, 5}, torch::kLong))}});
    return run_on_cpu(spec, paths);
  };
  const torch::Tensor tokens = torch::full({12, 5}, 22);
  EXPECT_EQ(run_with(tokens, "tokens").epochs.at(0).samples, 10);
  EXPECT_THAT(
      error_of([&] { run_with(tokens, "ids"); }),
      HasSubstr("it has no 'tokens'; save a tensor 'tokens' of samples x 5, with integers from 0 to 22"));
  EXPECT_THAT(error_of([&] { run_with(tokens + 1, "tokens"); }), HasSubstr("out of range"));
  EXPECT_THAT(error_of([&] { run_with(tokens * 1.0, "tokens"); }), HasSubstr("another type"));
  EXPECT_THAT(error_of([&] { run_with(tokens.view({6, 10}), "tokens"); }), HasSubstr("is 6x10"));
}

TEST_F(Exported, WhatItWillNotRunIsOneLineWithARemedy) {
  using namespace std::string_literals;
  const Records sound = exported_classifier();
  const auto calling = [&](const std::string& op) { return zipped(edited(sound, "aten.relu_.default", op)); };
  const std::string config = "data/weights/model_weights_config.json";
  Records compiled = sound;
  compiled["data/aotinductor/model/x.so"] = "code";
  Records short_weight = sound;
  short_weight["data/weights/head.weight"].resize(8);
  const std::vector<std::pair<std::string, std::string>> cases = {
      {calling("aten.from_file.default"), "aten.from_file, which does more than compute"},
      {calling("aten._print.default"), "aten._print, which does more than compute"},
      {calling("aten._cufft_clear_plan_cache.default"), "does more than compute"},
      {calling("aten.newer.default"), "aten.newer, which this LibTorch does not have"},
      {calling("torchvision.nms.default"), "torchvision.nms, which is not one of ATen's"},
      {calling("higher_order.while_loop"), "a call of while_loop"},
      {zipped(edited(sound, R"("major":8)", R"("major":9)")),
       "schema 9, and this bench reads 8; update bench"},
      {zipped(edited(sound, R"("use_pickle":false)", R"("use_pickle":true)", config)), "as a pickle"},
      {zipped(edited(sound, R"({"as_int":784})", R"({"as_int":784000000000})", config)),
       "over 8.00 GiB of weights"},
      {zipped(edited(sound, R"({"as_int":28})", R"({"as_int":2800000})")), "over 1e9 values in a sample"},
      {zipped(edited(sound, R"("nodes":[)", R"("nodes":)" + std::string(200, '['))), "nested too deeply"},
      {zipped(edited(sound, "nodes", "other")), "is damaged"},
      {zipped(edited(sound, R"("nodes")", R"("out of memory"x)")), "is damaged"},
      {zipped(edited(sound, R"("path_name":")", R"("path_name":"alloc_failed)", config)), "is damaged"},
      {zipped(edited(sound, "[-1,784]", "[-1,783]")), "does not run: reshape failed"},
      {zipped(edited(sound, R"("requires_grad":true)", R"("requires_grad":false)", config)),
       "time it with 'bench infer'"},
      {zipped(short_weight), "is damaged"},
      {zipped(sound).substr(0, 30'000), "is damaged"},
      {zipped(compiled), "AOTInductor"},
      {zipped({{"data.pkl", "\x80\x02"}}), "a pickle, such as a state_dict"},
      {"\x08\x0a\x12\x07pytorch"s, "ONNX"},
      {"", "is not a torch.export archive"}};
  for (const auto& [bytes, expected] : cases)
    EXPECT_THAT(refusal(bytes),
                AllOf(HasSubstr("mine.pt2"), HasSubstr(expected), HasSubstr("; "), Not(HasSubstr("\n"))));
  EXPECT_EQ(exported::check_archive(zipped(edited(sound, R"("minor":20)", R"("minor":99)"))), 9);
}

/// After a residual's sum, as transformers has it.
Records written_out_rms_norm() {
  Export graph;
  const Export::Shape rows = {Export::kBatch, 16};
  const Export::Shape column = {Export::kBatch, 1};
  const auto as_float = [&](const std::string& x) {
    return graph.call("aten.to.dtype", {{"self", x}, {"dtype", R"({"as_scalar_type":7})"}}, rows);
  };
  const std::string x = graph.input("x", rows);
  const std::string sum = as_float(
      graph.call("aten.add.Tensor", {{"self", x}, {"other", graph.linear("fc", x, 16, rows)}}, rows));
  std::string y = graph.call("aten.pow.Tensor_Scalar", {{"self", sum}, {"exponent", Export::whole(2)}}, rows);
  y = graph.call("aten.mean.dim",
                 {{"self", y}, {"dim", Export::wholes({-1})}, {"keepdim", Export::truth(true)}}, column);
  y = graph.call("aten.add.Tensor", {{"self", y}, {"other", Export::real(0.25)}}, column);
  y = graph.call("aten.rsqrt.default", {{"self", y}}, column);
  y = as_float(graph.call("aten.mul.Tensor", {{"self", sum}, {"other", y}}, rows));
  y = graph.call("aten.mul.Tensor", {{"self", graph.parameter("norm.weight", {16})}, {"other", y}}, rows);
  return graph.records(
      {graph.call("aten.sub.Tensor", {{"self", sum}, {"other", graph.linear("head", y, 16, rows)}}, rows)});
}

class AcceleratorExported : public Exported {
 protected:
  std::unique_ptr<Device> device = open_accelerator(OwnKernels::yes);
};

TEST_F(AcceleratorExported, ReplaysWithItsKernelsAndFollowsTheCpu) {
  const ScopedVariable always("BENCH_GPU_KERNELS", "always");
  const std::vector<std::pair<Records, std::vector<std::string>>> cases = {
      {exported_classifier(), {"graph-replay", "norm-add-relu"}},
      {exported_decoder(), {"graph-replay", "add-norm", "bias-gelu", "swiglu", "fused-loss"}},
      {written_out_rms_norm(), {"add-norm"}}};
  for (const auto& [records, names] : cases) {
    const Result expected = train(records);
    EXPECT_THAT(run_on(*device, short_run(), paths_of(records)).step_loss, near(expected.step_loss, 1e-3));
    const Result tuned = run_on(*device, short_run("tuned"), paths_of(records));
    EXPECT_THAT(tuned.step_loss, near(expected.step_loss, 1e-3)) << notes_of(tuned);
    EXPECT_THAT(tuned.optimisations, IsSupersetOf(names));
  }
}

TEST_F(AcceleratorExported, ReLUsKernelTakesNoOtherActivationOfTheSameShape) {
  const ScopedVariable always("BENCH_GPU_KERNELS", "always");
  Export graph;
  const Export::Shape maps = {Export::kBatch, 16, 4, 4};
  std::string x = graph.input("x", maps);
  for (const std::string name : {"hardswish", "relu", "silu", "relu6"}) {
    x = graph.call("aten.conv2d.default", {{"input", x}, {"weight", graph.parameter(name, {16, 16, 1, 1})}},
                   maps);
    const std::string normalised = graph.batch_norm(name + "_bn", x, maps);
    x = graph.call(fmt::format("aten.{}.default", name), {{"self", normalised}}, maps);
  }
  const Records records = graph.records({x});
  const Result tuned = run_on(*device, short_run("tuned"), paths_of(records));
  EXPECT_THAT(tuned.optimisations, Contains("norm-add-relu"));
  EXPECT_THAT(tuned.step_loss, near(train(records).step_loss, 1e-4)) << notes_of(tuned);
}

TEST_F(AcceleratorExported, AFilterWithAnotherUseKeepsItsGradientInFloat32) {
  for (const bool shared : {false, true}) {
    Export graph;
    const Export::Shape maps = {Export::kBatch, 4, 6, 6};
    const std::string filter = graph.parameter("conv.weight", {4, 2, 3, 3});
    std::string y =
        graph.call("aten.conv2d.default",
                   {{"input", graph.input("x", {Export::kBatch, 2, 8, 8})}, {"weight", filter}}, maps);
    if (shared)
      y = graph.call("aten.add.Tensor",
                     {{"self", y}, {"other", graph.call("aten.mean.default", {{"self", filter}}, {})}}, maps);
    Spec spec = short_run("tuned");
    spec.precision = Precision::bf16;
    const Result result = run_on(*device, spec, paths_of(graph.records({y})));
    ASSERT_EQ(result.status, Status::ok) << notes_of(result);
    EXPECT_EQ(std::ranges::count(result.optimisations, "kept-casts"), shared ? 0 : 1);
  }
}

TEST_F(AcceleratorExported, AModelThatReadsAValueRunsOutsideAGraph) {
  Export graph;
  const Export::Shape shape = {Export::kBatch, 8};
  const std::string y = graph.linear("fc", graph.input("x", shape), 8, shape);
  graph.call("aten.equal.default", {{"self", y}, {"other", y}}, {}, "", Export::kBool);
  const Result result = run_on(*device, short_run("tuned"), paths_of(graph.records({y})));
  EXPECT_EQ(result.status, Status::ok) << notes_of(result);
  EXPECT_TRUE(result.has_note("not_replayed"));
  EXPECT_THAT(result.optimisations, Not(Contains("graph-replay")));
}

TEST_F(AcceleratorExported, VerifiesWithDropoutOff) {
  const Model& model = find_model("mine.pt2");
  for (const Records& records : {exported_classifier(Export::kBatch, true, 0.5), exported_decoder()}) {
    for (const Precision precision : {Precision::fp32, Precision::fp16}) {
      const Paths paths = paths_of(records);
      Spec spec = verification_spec(model, "adamw", paths);
      spec.engine = "tuned";
      spec.precision = precision;
      const Verification result = verify(model, spec, *device, paths);
      EXPECT_TRUE(result.holds()) << result.outputs.error << " " << result.gradients.error << " "
                                  << result.gradients.where;
      EXPECT_GT(result.gradients.error, 0);
      EXPECT_LT(result.gradients.tolerance, spec.precision == Precision::fp32 ? 1e-3 : 0.2);
    }
  }
}

}  // namespace
}  // namespace bench
