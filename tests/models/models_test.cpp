#include "bench/data/data.h"
#include "bench/training/network.h"
#include "data/readers/picture.h"
#include "data/readers/safetensors.h"
#include "results/json.h"
#include "support/runs.h"

namespace bench {
namespace {

TEST(Text, EachRowOfABatchGoesOnWhereItStopped) {
  const Scratch scratch;
  std::string text;
  for (int word = 0; word < 200; ++word) text += std::to_string(word) + " ";
  Spec spec = small_spec("lstm");
  spec.batch_size = 3;
  spec.parameters["vocab_size"] = 1000;
  const Data data = load_text(spec, {.data = scratch.write("t", text)});
  ASSERT_EQ(data.train.count(), 3 * 14);  // 181 words make rows of 60
  EXPECT_TRUE(data.train.inputs[1].equal(torch::arange(60, 64)));
  EXPECT_TRUE(data.train.inputs[4].equal(torch::arange(64, 68)));
  EXPECT_TRUE(data.train.targets.equal(data.train.inputs + 1));
  EXPECT_EQ(data.test.batch_size, 2) << "ten words fill only two rows";
  EXPECT_THAT(error_of([&] { load_text(spec, {.data = scratch.write("t", "a few words")}); }),
              HasSubstr("too short"));
}

TEST(Catalogue, EveryPresetsParametersReachAWorker) {
  for (const Model& model : catalogue()) {
    for (const Recipe& recipe : model.recipes) {
      const Spec spec = with_defaults({}, model.name, recipe);
      EXPECT_EQ(from_json<Spec>(to_json(spec)), spec) << model.name;
      EXPECT_EQ(&model.recipe(spec), &recipe) << model.name << " needs a preset's name in each recipe";
    }
  }
}

TEST(Lstm, HasThePublishedParametersAndSchedule) {
  const Model& model = find_model("lstm");
  for (const auto& [preset, parameters] : {std::pair(0, 19'780'400), {1, 4'653'200}}) {
    int64_t count = 0;
    const Spec spec = with_defaults({}, "lstm", model.recipes[preset]);
    for (const auto& parameter : model.build(spec, {}, {.classes = 10000})->parameters())
      count += parameter.numel();
    EXPECT_EQ(count, parameters);
  }
  Spec spec = small_spec("lstm");
  spec.parameters["preset"] = "small";
  spec.epochs = 6;
  spec.lr = 1;
  const Result result = run_on_cpu(spec);
  EXPECT_THAT(result.epochs, testing::SizeIs(6));
  EXPECT_EQ(result.epochs[3].lr, 1);
  EXPECT_EQ(result.epochs[5].lr, 0.25);
  EXPECT_DOUBLE_EQ(*result.summary.valid_metric, std::exp(*result.epochs[5].valid_loss / 4));
  EXPECT_DOUBLE_EQ(*result.summary.tokens_per_s, 4 * *result.summary.samples_per_s);
}

TEST(Lstm, AnEngineDropsTheSameValuesWhateverTheWarmUp) {
  for (const std::string engine : {"eager", "tuned"}) {
    Spec spec = small_spec("lstm", engine);
    const Result plain = run_on_cpu(spec);
    spec.parameters["dropout"] = 0.5;
    const Result dropped = run_on_cpu(spec);
    spec.warmup = 7;
    EXPECT_EQ(run_on_cpu(spec).step_loss, dropped.step_loss) << engine;
    EXPECT_THAT(plain.step_loss, Not(near(dropped.step_loss, 1e-4))) << engine;
  }
}

TEST(Mlps, EveryTaskIsLearnedAndSaysWhatRan) {
  for (const std::string model : {"mlp", "deep", "image", "pinn", "nerf"}) {
    Spec spec = small_spec(model, "tuned", "adam");
    spec.lr = 0.01;
    spec.limit.reset();
    spec.epochs.reset();
    spec.steps = 300;
    spec.batch_size = model == "nerf" ? 64 : 256;
    const Result result = run_on_cpu(spec);
    EXPECT_TRUE(result.summary.learned) << model << " " << *result.summary.train_metric;
    EXPECT_GT(result.summary.modelled_bytes_per_s, 0);
    EXPECT_TRUE(contains(result.optimisations, "fused-mlp"));
    EXPECT_EQ(contains(result.optimisations, "forward-laplacian"), model == "pinn");
    EXPECT_EQ(result.has_note("fewer_flops"), model == "pinn");
  }
}

TEST(Mlps, CountsFlopsAndBytesByTheBook) {
  Spec spec = small_spec("mlp");
  const Result trained = run_on_cpu(spec);
  EXPECT_EQ(trained.model.flops_per_sample, 2 * 16 * 16 * (5 + 5 + 4));
  EXPECT_DOUBLE_EQ(*trained.summary.modelled_bytes_per_s / *trained.summary.samples_per_s, 4 * 32 * 14);
  spec.command = "infer";
  EXPECT_EQ(run_on_cpu(spec).model.flops_per_sample, 2 * 16 * 16 * 5);
}

TEST(Accelerator, PicturesAreOfTheirStepsAndChangeNoTraining) {
  const Scratch scratch;
  io::write_png(scratch.path("mine.png"), {2, 3, std::string(9, '\x20') + std::string(9, '\xe0')});
  Request request{small_spec("image", "tuned", "adam"), {.data = scratch.path("mine.png")}};
  request.spec.lr = 0.03;
  request.spec.epochs = request.spec.t_max = 16;
  const Result plain = run_on(*open_accelerator(), request.spec, request.paths);
  request.paths.pictures = scratch.path();
  request.picture_steps = {0, 999};
  Observer nobody;
  Group alone;
  const Result result = run(request, alone, nobody, open_accelerator().get());
  EXPECT_THAT(result.step_loss, near(plain.step_loss, accelerator_is_simulated() ? 0 : 1e-3));
  EXPECT_THAT(notes_of(result), HasSubstr("before step 999"));
  EXPECT_EQ(io::read_picture(scratch.path("image-step-00000.png")).rgb, std::string(18, '\0'));
  const io::Picture last = io::read_picture(scratch.path("image-step-00080.png"));
  EXPECT_EQ(last.columns, 3);
  for (size_t i = 0; i < 18; ++i) EXPECT_NEAR(static_cast<uint8_t>(last.rgb[i]), i < 9 ? 0x20 : 0xe0, 8);
}

TEST(Accelerator, InfersEveryModelWithoutTrainingIt) {
  const Scratch scratch;
  for (const Model& model : catalogue()) {
    for (const char* engine : {"eager", "tuned"}) {
      Spec spec = small_spec(model.name, engine);
      spec.command = "infer";
      torch::manual_seed(spec.seed);
      save_weights(*build_network(model, spec, {}, model.load(spec, {})), model.weight_names,
                   scratch.path("before"));
      const Result result =
          run_on(*open_accelerator(), spec, {.init = scratch.path("before"), .save = scratch.path("after")});
      EXPECT_TRUE(io::read_safetensors(scratch.path("after")) == io::read_safetensors(scratch.path("before")))
          << model.name << " changed a weight or a buffer";
      std::filesystem::remove(scratch.path("after"));
      ASSERT_EQ(result.status, Status::ok) << model.name << " " << notes_of(result);
      EXPECT_EQ(result.latency_ms.size(), is_large(model.name) ? 3U : 12U) << "whole batches only";
      EXPECT_GT(result.summary.latency_ms_p50, 0);
      EXPECT_LE(result.summary.latency_ms_p95, result.summary.latency_ms_p99);
      EXPECT_TRUE(result.step_loss.empty());
    }
  }
}

}  // namespace
}  // namespace bench
