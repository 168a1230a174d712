// How things look in a terminal: widths, help, suggestions, colour and completion.
#include "program.h"

namespace bench::cli {
namespace {

size_t widest_line(const std::string& text) {
  return std::ranges::max(split(text, '\n'), {}, &std::string::size).size();
}

TEST_F(Cli, WarningsAreColouredOnlyOnATerminalWithoutNoColor) {
  setenv("TERM", "xterm", 1);
  for (const auto& [variable, is_terminal, coloured] :
       {std::tuple("", true, true), {"1", true, false}, {"", false, false}}) {
    setenv("NO_COLOR", variable, 1);
    terminal = terminal_for(is_terminal);
    fake.remaining_s = 5;
    bench("");
    EXPECT_EQ(err.find('\x1b') != std::string::npos, coloured) << err;
  }
}

TEST_F(Cli, EveryCommandsHelpHasExamples) {
  for (const char* command : {"train", "infer", "profile", "suite", "compare", "ab", "export", "report",
                              "function", "verify", "devices", "data", "completion"}) {
    EXPECT_EQ(bench(std::string(command) + " --help"), 0);
    EXPECT_THAT(out, HasSubstr("Examples:\n")) << command;
    EXPECT_LE(widest_line(out), 80U) << out;
  }
  bench("--version");
  EXPECT_THAT(out, testing::ContainsRegex("\nLibTorch +2\\."));
}

TEST_F(Program, BashCompletesCommandsFlagsAndValues) {
  shell(
      "source <(./bench completion bash); try() { COMP_WORDS=(bench \"$@\"); COMP_CWORD=$#; _bench; echo "
      "\"${COMPREPLY[*]}\"; };"
      "try compare --format ''; try function --format c; try --format c; try data --data y; try comp; try "
      "--hid; try compare --fail; try infer --lr; try --model lenet,res; try data f");
  EXPECT_EQ(out,
            "text json markdown\ncsv\nclassic csv\n\ncompare completion\n--hidden_size\n--fail-slower "
            "--fail-inconclusive\n\nlenet,resnet lenet,resnet50\nfetch\n");
}

TEST_F(Cli, TheHelpGroupsItsFlags) {
  bench("--help-all");
  EXPECT_THAT(
      out, testing::ContainsRegex("What to run:\n  --model.*For how long:\n  --epochs.*Output:\n.*--json"));
  EXPECT_LE(widest_line(out), 80U);
  bench("infer --help-all");
  EXPECT_THAT(out, Not(HasSubstr("--lr")));
}

TEST_F(Cli, TheEpochTableFitsEightyColumns) {
  fake.gpus = {{{"A", 1, 90}}};
  for (const auto& [model, metric] : {std::pair("lenet", "accuracy"),
                                      {"lstm", "perplexity"},
                                      {"pinn", "relative_error"},
                                      {"mlp", "loss"}}) {
    for (const int64_t ranks : {1, 2}) {
      for (const std::string device : {"cpu", "cuda"}) {
        fake.adjust = [&, name = metric](Result& result) {
          result.spec.ranks = ranks;
          result.model.metric = name;
          result.epochs = {{.epoch = 1,
                            .lr = 1.23e-5,
                            .steps = 1,
                            .samples = 2'000'000'000,
                            .train_loss = 123456.7,
                            .data_s = 12345.678,
                            .train_s = 2,
                            .train_metric = 99,
                            .valid_metric = 123456,
                            .test_metric = 99}};
        };
        ASSERT_EQ(bench("--device " + device + " --model " + model), 0) << err;
        const size_t table = out.find("\nepoch ");
        EXPECT_LE(widest_line(out.substr(table, out.find("\n\n", table) - table)), 80U) << out;
        EXPECT_THAT(out,
                    AllOf(HasSubstr("compute s"), HasSubstr("12,300"), HasSubstr("(ended after 1 step)")));
      }
    }
  }
}

TEST_F(Cli, OnlyANearMissGetsASuggestion) {
  expect_refusal("--device cdua", "did you mean 'cuda'");
  expect_refusal("--batch 3", "did you mean '--batch_size'");
  for (const char* line : {"--model vgg", "--data imagenet", "--gpu 0", "--bs 3", "benchmark",
                           "--precision int8", "infer --optimiser adam"}) {
    expect_refusal(line, "unknown");
    EXPECT_THAT(err, Not(HasSubstr("did you mean"))) << line;
  }
}

TEST_F(Cli, AWarningIsPrintedOnce) {
  bench("");
  EXPECT_EQ(err.find("NOT ON A GPU"), err.rfind("NOT ON A GPU"));
  EXPECT_THAT(err, HasSubstr("NOT ON A GPU"));
}

TEST_F(Program, OneOfAThingIsSingular) {
  ASSERT_EQ(shell("$B --steps 1 --limit 1 --batch_size 1 --threads 1; ./bench profile ${B#* } --steps 1; "
                  "./bench infer ${B#* } --steps 1"),
            0);
  EXPECT_THAT(out, AllOf(HasSubstr("1 step in"),
                         Not(testing::ContainsRegex("[ (]1 (profiled )?(step|sample|batche|thread|core)s"))));
}

TEST_F(Cli, ClassicHasTheOldLines) {
  fake.adjust = [](Result& result) {
    result.epochs.push_back(result.epochs[0]);
    result.epochs[1].epoch = 2;
    result.epochs[1].train_loss = 0.3;
  };
  bench("--model lenet --data fashion --device cpu --format classic --json @r");
  const std::string log = R"(
[INFO] Using CPU...

==> Preparing data...
[INFO] Using Dataset: FashionMNIST
[INFO] Batch Size: 128

==> Building model...
[INFO] Training LeNet model

==> Evaluating model...

[INFO] Epoch: 1
[INFO] Epoch Training Loss: 0.500
[INFO] Epoch Training Accuracy: 80.000
[INFO] Epoch Data Loading Time: 0.750 s
[INFO] Epoch Training Time: 1.000 s
[UPDATE] Average Training Loss: 0.500

[INFO] Epoch: 2
[INFO] Epoch Training Loss: 0.300
[INFO] Epoch Training Accuracy: 80.000
[INFO] Epoch Data Loading Time: 0.750 s
[INFO] Epoch Training Time: 1.000 s
[UPDATE] Average Training Loss: 0.400

[INFO] Best Training Accuracy: 80.000
[INFO] Total Data Loading Time: 0.750 s
[INFO] Total Epoch Training Time: 1.000 s
[INFO] Total Training Time: 1.750 s
[INFO] Total Training Epoch Time: 2.000 s

)";
  EXPECT_EQ(out, log);
  bench("export @r --format classic");
  EXPECT_EQ(out, log);
}

}  // namespace
}  // namespace bench::cli
