#include "cli/flag_values.h"
#include "cli/output.h"
#include "formats/packaging/requirement.h"
#include "workflow/commands.h"

namespace gpuready::cli {
namespace {

constexpr std::string_view k_weight_bits = "4,8,16";

Suggestions suggest_optimizers(const catalog::Catalog& catalog) {
  const auto knowledge = fit::FitKnowledge::load(catalog);
  return knowledge ? suggest_keys(knowledge->optimizer) : Suggestions();
}

class FitCommand final : public Subcommand {
public:
  std::string name() const override { return "fit"; }
  std::string help() const override {
    return tr("Estimate the GPU memory that a model needs, and what machines that hold it cost");
  }

  std::vector<Flag> flags() override {
    const std::vector<Flag> work{
        {"model", "MODEL", tr("A config.json, a model's folder, or a name on Hugging Face"),
         &m_options.model},
        {"--mode", "MODE",
         tr("full (train every weight; the default), lora (train small adapters), qlora (those, on 4-bit "
            "weights) or infer (only run the model)"),
         &m_mode, suggest_words(value_names(fit::Mode()))},
        {"--precision", "KIND",
         tr("bf16 (16-bit weights; the default), or mixed (32-bit weights under autocast)"), &m_precision,
         suggest_words(value_names(fit::Precision()))},
        {"--batch", "N", tr("Sequences on each GPU at a time (default 1)"), &m_batch},
        {"--seq", "N", tr("Tokens in a sequence, generated ones included (default 1024)"), &m_sequence},
        {"--checkpointing", "", tr("Gradient checkpointing, which saves memory by computing results twice"),
         &m_options.workload.checkpointing},
        {"--accumulation", "N", tr("Batches whose gradients are summed for one step"), &m_accumulation},
        {"--optimizer", "NAME", tr("adamw (fused; default), adamw-foreach, adamw-8bit or sgd"),
         &m_options.workload.optimizer, suggest_optimizers},
        {"--lora-rank", "N", tr("The adapters' rank, on all linear layers (default 16)"), &m_rank},
        {"--bits", "N", tr("4 or 8, for frozen weights that are quantised"), &m_bits,
         suggest_words(k_weight_bits)},
        {"--attention", "KIND", tr("sdpa (default; also for flash attention) or eager"), &m_attention,
         suggest_words(value_names(fit::AttentionKernel()))},
        {"--copies", "N", tr("Instances of the model on each GPU"), &m_copies},
        {"--with", "PACKAGE", tr("A package that the job uses, such as flash-attn; may be repeated"),
         &m_packages, suggest_packages},
        {"--revision", "NAME", tr("The model's branch, tag or commit on Hugging Face"), &m_options.revision}};
    const std::vector<Flag> gpus{
        {"--gpu", "NAME[:COUNT]", tr("The GPU, such as A100-80GB:2, in place of this machine's"), &m_gpu,
         suggest_gpus},
        {"--gpu-memory", "GIB", tr("The memory of each GPU, as nvidia-smi has it, in GiB"), &m_gpu_memory},
        {"--target", "SNAPSHOT", tr("Take the GPU from another machine's snapshot"),
         &m_options.target_snapshot},
        {"--gpus", "N", tr("How many GPUs work together (default: the COUNT of --gpu, else 1)"), &m_gpus},
        {"--parallel", "KIND",
         tr("ddp (the whole model on each GPU; the default), zero1 or zero2 (the training state is divided), "
            "or zero3 or fsdp (the weights too)"),
         &m_parallel, suggest_words(value_names(fit::Parallelism()))},
        {"--tensor-parallel", "N", tr("GPUs that share each layer"), &m_tensor_parallel}};
    const std::vector<Flag> costs{
        {"--hours", "H", tr("How long the machines are needed (default 1)"), &m_hours},
        {"--site", "SITE",
         tr("List only abci3, miyabi, gcp, aws or the sites of a TOML file; may be repeated"),
         &m_options.sites, suggest_sites},
        {"--all", "", tr("List every machine type and queue that fits"), &m_options.lists_all_offers}};
    return join_flags(
        {work, in_group(tr("The GPUs"), gpus), in_group(tr("The costs"), costs), m_output.flags()});
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    FlagValues values;
    parse_workload(values);
    parse_machines(values);
    TRY(values.result());
    return m_output.run_and_print(catalog, [&] { return workflow::run_fit(m_options, catalog); });
  }

private:
  void parse_workload(FlagValues& values) {
    fit::Workload& work = m_options.workload;
    values.require(!m_options.model.empty(),
                   tr("fit needs a model: a config.json, a folder, or a name such as Qwen/Qwen3-8B"));
    work.mode = values.choice<fit::Mode>("--mode", m_mode).value_or(work.mode);
    work.precision = values.choice<fit::Precision>("--precision", m_precision).value_or(work.precision);
    work.attention = values.choice<fit::AttentionKernel>("--attention", m_attention).value_or(work.attention);
    work.batch = values.whole("--batch", m_batch, 1 << 20).value_or(work.batch);
    work.accumulation = values.whole("--accumulation", m_accumulation, 1 << 20).value_or(1);
    work.lora_rank = values.whole("--lora-rank", m_rank, 1 << 14).value_or(work.lora_rank);
    work.copies = values.whole("--copies", m_copies, 1 << 14).value_or(1);
    values.require(work.uses_lora() || !m_rank, tr("--lora-rank needs --mode lora or qlora"));
    m_options.sequence = values.whole("--seq", m_sequence, 1 << 24);
    if (values.choice("--bits", m_bits, names_in_list(k_weight_bits))) {
      m_options.weight_bits = parse_integer(*m_bits);
    }
    for (const std::string& text : m_packages) {
      if (const auto requirement = formats::Requirement::parse(text)) {
        m_options.packages.push_back(requirement->name);
      } else {
        values.require(false, tr("--with {text}: {reason}", text, requirement.error().message));
      }
    }
  }

  void parse_machines(FlagValues& values) {
    constexpr std::int64_t k_max_gpus = 1'000'000;
    if (m_gpu) {
      const auto [gpu_name, count] = split_once(*m_gpu, ":");
      m_options.gpu_name = gpu_name;
      if (contains(*m_gpu, ":")) {
        m_options.gpu_count = values.whole("--gpu NAME:COUNT", std::string(count), k_max_gpus);
      }
    }
    m_options.gpu_gib = values.positive("--gpu-memory", m_gpu_memory, 4096);
    m_options.gpus = values.whole("--gpus", m_gpus, k_max_gpus);
    m_options.parallelism = values.choice<fit::Parallelism>("--parallel", m_parallel);
    m_options.tensor_parallel = values.whole("--tensor-parallel", m_tensor_parallel, 1 << 14);
    m_options.hours = values.positive("--hours", m_hours, 1e6).value_or(1);
  }

  fit::FitOptions m_options;
  FlagValues::Text m_mode, m_precision, m_batch, m_sequence, m_accumulation, m_rank, m_bits, m_attention,
      m_copies;
  FlagValues::Text m_gpu, m_gpu_memory, m_gpus, m_parallel, m_tensor_parallel, m_hours;
  Strings m_packages;
  Output m_output;
};

}  // namespace

SubcommandPointer make_fit_command() {
  return std::make_unique<FitCommand>();
}

}  // namespace gpuready::cli
