#include "fit/fit.h"

#include "cli/flag_values.h"
#include "cli/machine_flags.h"
#include "cli/output.h"
#include "formats/packaging/requirement.h"
#include "hub/model_config.h"
#include "probe/machine/nvml_probe.h"
#include "snapshot/gpus.h"
#include "util/ranges.h"

namespace gpuready::cli {
namespace {

constexpr std::string_view k_parallel_kinds = "ddp, zero1, zero2, zero3, fsdp";
constexpr std::string_view k_weight_bits = "4, 8, 16";

Suggestions suggest_optimizers(const catalog::Catalog& catalog) {
  const auto knowledge = fit::FitKnowledge::load(catalog);
  return knowledge ? suggest_keys(knowledge->optimizer) : Suggestions();
}

class FitCommand final : public Subcommand {
public:
  std::string name() const override { return "fit"; }
  std::string help() const override {
    return "Estimate the GPU memory that a model needs, and what machines that hold it cost";
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{
        {"model", "MODEL", "A config.json, a model's folder, or a name on Hugging Face", &m_model},
        {"--mode", "MODE",
         "full (train every weight; the default), lora (train small adapters), qlora (those, on 4-bit "
         "weights) or infer (only run the model)",
         &m_mode, suggest_words(value_names(fit::Mode()))},
        {"--precision", "KIND",
         "bf16 (16-bit weights; the default), or mixed (32-bit weights under autocast)", &m_precision,
         suggest_words(value_names(fit::Precision()))},
        {"--batch", "N", "Sequences on each GPU at a time (default 1)", &m_batch},
        {"--seq", "N", "Tokens in a sequence, generated ones included (default 1024)", &m_sequence},
        {"--checkpointing", "", "Gradient checkpointing, which saves memory by computing results twice",
         &m_checkpointing},
        {"--accumulation", "N", "Batches whose gradients are summed for one step", &m_accumulation},
        {"--optimizer", "NAME", "adamw (fused; default), adamw-foreach, adamw-8bit or sgd", &m_optimizer,
         suggest_optimizers},
        {"--lora-rank", "N", "The adapters' rank, on all linear layers (default 16)", &m_rank},
        {"--bits", "N", "4 or 8, for frozen weights that are quantised", &m_bits,
         suggest_words(k_weight_bits)},
        {"--attention", "KIND", "sdpa (default; also for flash attention) or eager", &m_attention,
         suggest_words(value_names(fit::AttentionCode()))},
        {"--copies", "N", "Instances of the model on each GPU", &m_copies},
        {"--with", "PACKAGE", "A package that the job uses, such as flash-attn; may be repeated", &m_packages,
         suggest_packages},
        {"--revision", "NAME", "The model's branch, tag or commit on Hugging Face", &m_revision}};
    append(
        flags,
        in_group(
            "The GPUs",
            {{"--gpu", "NAME[:COUNT]", "The GPU, such as A100-80GB:2, in place of this machine's", &m_gpu,
              suggest_gpus},
             {"--gpu-memory", "GIB", "The memory of each GPU, as nvidia-smi has it, in GiB", &m_gpu_memory},
             {"--target", "SNAPSHOT", "Take the GPU from another machine's snapshot", &m_target},
             {"--gpus", "N", "How many GPUs work together (default: the COUNT of --gpu, else 1)", &m_gpus},
             {"--parallel", "KIND",
              "ddp (the whole model on each GPU; the default), zero1 or zero2 (the training state is "
              "divided), or zero3 or fsdp (the weights too)",
              &m_parallel, suggest_words(k_parallel_kinds)},
             {"--tensor-parallel", "N", "GPUs that share each layer", &m_tensor_parallel}}));
    append(flags, in_group("The costs",
                           {{"--hours", "H", "How long the machines are needed (default 1)", &m_hours},
                            {"--site", "SITE",
                             "List only abci3, miyabi, gcp, aws or the sites of a TOML file; may be repeated",
                             &m_sites, suggest_sites},
                            {"--all", "", "List every machine type and queue that fits", &m_all}}));
    append(flags, m_output.flags());
    return flags;
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    const auto knowledge =
        m_output.validate(catalog).and_then([&] { return fit::FitKnowledge::load(catalog); });
    auto sites = catalog::Sites::load(catalog);
    if (!knowledge || !sites) {
      return fail(knowledge ? sites.error() : knowledge.error());
    }
    fit::FitRequest request{.model_name = m_model, .lists_all_offers = m_all};
    const auto model = read_work(request.workload, *knowledge)
                           .and_then([&] { return read_offer_flags(request, *sites, *knowledge); })
                           .and_then([&] { return read_gpus(request, catalog, *knowledge); })
                           .and_then([&] { return read_model(catalog); });
    if (!model) {
      return fail(model.error());
    }
    if (!m_sequence && model->longest_sequence > 0) {
      request.workload.sequence =
          std::min(request.workload.sequence, static_cast<std::int64_t>(model->longest_sequence));
    }
    if (model->quantization && !m_bits && request.workload.weight_bits == 16 &&
        request.workload.mode != fit::Mode::full) {
      request.workload.weight_bits = model->quantization_bits;
    }
    request.uses_deepspeed = lower(m_parallel.value_or("")).starts_with("zero");
    fit::Estimator estimator(*model, *knowledge);
    if (!estimator.divides_among(request.workload.tensor_parallel)) {
      return fail(
          "--tensor-parallel {}: the model's {:.0f} attention heads, with {:.0f} for keys and values, cannot "
          "be divided so",
          request.workload.tensor_parallel, model->attention.heads, model->attention.kv_heads);
    }
    return fit::report_fit(request, estimator, *sites, catalog).and_then([&](const report::Report& report) {
      return m_output.print(report, catalog);
    });
  }

private:
  using Text = std::optional<std::string>;
  static constexpr std::int64_t k_most_gpus = 1'000'000;

  Result<void> read_work(fit::Workload& work, const fit::FitKnowledge& knowledge) const {
    FlagValues values;
    values.require(!m_model.empty(),
                   "fit needs a model: a config.json, a folder, or a name such as Qwen/Qwen3-8B");
    work.mode = values.choice("--mode", m_mode, work.mode);
    work.precision = values.choice("--precision", m_precision, work.precision);
    work.attention = values.choice("--attention", m_attention, work.attention);
    const auto sharding = values.choice("--parallel", m_parallel, names_in_list(k_parallel_kinds));
    work.sharding = std::min(static_cast<fit::Sharding>(sharding.value_or(0)), fit::Sharding::fsdp);
    const Strings optimizers = mapped(knowledge.optimizer, [](const auto& entry) { return entry.first; });
    if (const auto chosen = values.choice("--optimizer", m_optimizer, optimizers)) {
      work.optimizer = optimizers[*chosen];
    }
    work.batch = values.whole("--batch", m_batch, 1 << 20).value_or(work.batch);
    work.sequence = values.whole("--seq", m_sequence, 1 << 24).value_or(work.sequence);
    work.accumulation = values.whole("--accumulation", m_accumulation, 1 << 20).value_or(1);
    work.lora_rank = values.whole("--lora-rank", m_rank, 1 << 14).value_or(work.lora_rank);
    work.copies = values.whole("--copies", m_copies, 1 << 14).value_or(1);
    work.tensor_parallel = values.whole("--tensor-parallel", m_tensor_parallel, 1 << 14).value_or(1);
    const auto bits = values.choice("--bits", m_bits, names_in_list(k_weight_bits));
    work.weight_bits = bits ? 4 << *bits : work.mode == fit::Mode::qlora ? 4 : 16;
    work.checkpointing = m_checkpointing && work.trains();
    values.require(work.mode != fit::Mode::full || work.weight_bits == 16,
                   "--bits is for frozen weights, so it needs --mode infer, lora or qlora");
    values.require(work.adapts() || !m_rank, "--lora-rank needs --mode lora or qlora");
    values.require(work.trains() || work.sharding == fit::Sharding::ddp,
                   "--parallel is for training; inference divides a model with --tensor-parallel");
    return values.result();
  }

  Result<void> read_offer_flags(fit::FitRequest& request, catalog::Sites& sites,
                                const fit::FitKnowledge& knowledge) const {
    fit::OfferRequest& offers = request.offers;
    for (const std::string& text : m_packages) {
      const auto requirement = formats::Requirement::parse(text);
      if (!requirement) {
        return fail("--with {}: {}", text, requirement.error().message);
      }
      offers.packages.push_back(requirement->name);
    }
    request.workload.state_space_kernels = has(offers.packages, knowledge.state_space_package);
    for (const std::string& site : m_sites) {
      const auto names = sites_named(site, sites);
      if (!names) {
        return fail(names.error());
      }
      std::for_each(names->begin(), names->end(),
                    [&](const std::string& each) { add_once(offers.sites, each); });
    }
    if (m_sites.empty()) {
      offers.sites = mapped(sites.site, [](const auto& entry) { return entry.first; });
    }
    offers.keeps_gpus = m_gpus || m_tensor_parallel;
    offers.keeps_sharding = m_parallel.has_value();
    FlagValues values;
    offers.hours = values.positive("--hours", m_hours, 1e6).value_or(1);
    return values.result();
  }

  // The smallest of the GPUs that a job would see, since each must hold its share.
  Result<void> read_machine_gpus(fit::FitRequest& request, const catalog::Catalog& catalog,
                                 const fit::FitKnowledge& knowledge) const {
    auto snapshot = m_target
                        ? load_snapshot(*m_target)
                        : snapshot::Snapshot{.machine = {.nvml = probe::NvmlProbe(os::Seconds(30)).finish()}};
    if (!snapshot) {
      return fail(snapshot.error());
    }
    for (const auto& [key, value] : m_target ? std::map<std::string, std::string>() : os::all_variables()) {
      if (key.starts_with("CUDA_")) {
        snapshot->variables[key] = value;
      }
    }
    request.no_gpu = fmt::format("{} shows no GPU; name one with --gpu", m_target.value_or("this machine"));
    std::vector<snapshot::Gpu> gpus = snapshot::visible_gpus(*snapshot, catalog).gpus;
    request.gpus_at_hand = std::max<std::int64_t>(1, std::ssize(gpus));
    // A job on one GPU takes the first.
    gpus.resize(m_gpus || m_parallel || m_tensor_parallel ? gpus.size()
                                                          : std::min<std::size_t>(gpus.size(), 1));
    for (snapshot::Gpu& gpu : gpus) {
      gpu.memory_used = m_target ? std::nullopt : gpu.memory_used;
      const auto capacity = fit::capacity_of(gpu, catalog, knowledge);
      if (!capacity) {
        request.gpu.reset();
        request.no_gpu =
            fmt::format("{}: {}; give its size with --gpu-memory", gpu.title(), capacity.error().message);
        break;
      }
      if (!request.gpu || capacity->bytes < request.gpu->bytes) {
        request.gpu = *capacity;
      }
    }
    return {};
  }

  Result<void> read_gpus(fit::FitRequest& request, const catalog::Catalog& catalog,
                         const fit::FitKnowledge& knowledge) const {
    FlagValues values;
    const std::string text = m_gpu.value_or("GPU");
    const auto [gpu_name, count_text] = split_once(text, ":");
    const auto count =
        values.whole("--gpu's count", contains(text, ":") ? Text(count_text) : std::nullopt, k_most_gpus);
    const auto gib = values.positive("--gpu-memory", m_gpu_memory, 4096);
    if (m_gpu || m_gpu_memory) {
      const auto capacity =
          fit::capacity_named(gpu_name, gib ? std::optional(*gib * 1024) : std::nullopt, catalog, knowledge);
      values.require(capacity.has_value(), fmt::format("--gpu {}: {}. --gpu-memory gives the size of any GPU",
                                                       text, capacity ? "" : capacity.error().message));
      request.gpu = capacity.value_or(fit::Capacity());
      request.gpus_at_hand = count.value_or(1);
    } else if (auto found = read_machine_gpus(request, catalog, knowledge); !found) {
      return found;
    }
    fit::Workload& work = request.workload;
    work.gpus = values.whole("--gpus", m_gpus, k_most_gpus)
                    .value_or(std::max(work.tensor_parallel, count || m_parallel ? request.gpus_at_hand : 1));
    work.flash_kernels = !(request.gpu && request.gpu->lacks_bf16(knowledge));
    values.require(!count || work.gpus <= *count,
                   fmt::format("the work is spread over {} GPUs, and --gpu {} has fewer", work.gpus, text));
    values.require(
        work.gpus % work.tensor_parallel == 0,
        fmt::format("--tensor-parallel {}: it should divide the {} GPUs", work.tensor_parallel, work.gpus));
    values.require(work.gpus > 1 || work.sharding == fit::Sharding::ddp,
                   fmt::format("--parallel {} needs several GPUs: add --gpus N", m_parallel.value_or("")));
    request.gpus_at_hand = std::max(request.gpus_at_hand, work.gpus);
    return values.result();
  }

  Result<fit::Architecture> read_model(const catalog::Catalog& catalog) const {
    return hub::find_model_config(m_model, m_revision).and_then([&](const hub::ModelConfig& config) {
      return fit::read_architecture(config.text, catalog).map_error([&](const Error& error) {
        return Error{fmt::format("{}: {}", config.origin, error.message)};
      });
    });
  }

  std::string m_model;
  Text m_mode, m_precision, m_batch, m_sequence, m_accumulation, m_optimizer, m_rank, m_bits, m_attention,
      m_copies;
  Text m_gpu, m_gpu_memory, m_target, m_gpus, m_parallel, m_tensor_parallel, m_hours, m_revision;
  Strings m_packages;
  Strings m_sites;
  bool m_checkpointing = false;
  bool m_all = false;
  Output m_output;
};

}  // namespace

SubcommandPointer make_fit_command() {
  return std::make_unique<FitCommand>();
}

}  // namespace gpuready::cli
