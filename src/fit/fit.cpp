#include "fit/fit.h"

#include <cmath>

#include "catalog/cause_ids.h"
#include "fit/savings.h"
#include "formats/json.h"
#include "snapshot/target.h"
#include "util/ranges.h"

namespace gpuready::fit {
namespace {

// An integer, unless it needs more than 64 bits.
formats::Json count_json(double number) {
  return std::abs(number) < 9e18 ? formats::Json(std::llround(number)) : formats::Json(number);
}

struct MemoryVerdict {
  std::optional<bool> fits;
  std::optional<std::int64_t> largest_batch;
  std::vector<MemorySaving> savings;
};

report::Finding shortage_finding(const FitRequest& request, const Estimate& estimate,
                                 const MemoryVerdict& verdict) {
  const Workload& workload = request.workload;
  report::Finding finding{cause::gpu_out_of_memory, report::Severity::error, request.gpu->name,
                          tr("This work needs {needed} on each GPU, and {usable} is usable.",
                             format_gib(estimate.needed()), format_gib(request.gpu->bytes))};
  // Fragmentation depends on the order of allocations. If only the gaps do not fit, some runs succeed.
  const double without_gaps = estimate.needed() - estimate.allocator;
  if (without_gaps <= request.gpu->bytes) {
    finding.id = cause::gpu_memory_tight;
    finding.severity = report::Severity::warning;
    finding.summary =
        tr("The tensors fit with {spare} to spare, but the gaps between them may take up to {gaps}.",
           format_gib(request.gpu->bytes - without_gaps), format_gib(estimate.allocator));
  }
  if (workload.copies > 1) {
    finding.evidence.push_back(
        tr("each of the {copies} copies has its own {size} of weights; load the model once and share it",
           workload.copies,
           format_gib(estimate.peak[MemoryPart::weights] / static_cast<double>(workload.copies))));
  }
  if (request.available_gpus > 1 && workload.sharding != Sharding::fsdp && workload.tensor_parallel == 1) {
    finding.evidence.push_back(
        tr("the memory of {gpus} GPUs does not add up: each holds the whole model unless it is divided",
           request.available_gpus));
  }
  if (verdict.savings.empty() && finding.severity == report::Severity::error) {
    finding.evidence.push_back(
        tr("no change of settings makes it fit: it needs larger GPUs, or more of them"));
  }
  finding.fix = mapped(verdict.savings, [](const MemorySaving& saving) {
    return report::Fix{tr("With {changes} it needs {size}: {flags}", format_list(saving.descriptions, 12),
                          format_gib(saving.needed), join(saving.flags, " "))};
  });
  return finding;
}

MemoryVerdict judge_memory(const FitRequest& request, Estimator& estimator, const Estimate& estimate,
                           report::Report& report) {
  const bool approximate = estimator.model().approximation.has_value();
  const Overheads& overhead = estimator.knowledge().overhead;
  const std::string needed = format_gib(estimate.needed());
  report.success = approximate ? tr("Needs roughly {needed} on each GPU.", needed)
                               : tr("Needs {needed} on each GPU.", needed);
  if (!request.gpu) {
    report.skip({cause::gpu_out_of_memory}, request.gpu.error().message);
    return {};
  }
  const double capacity = request.gpu->bytes;
  const std::string usable = format_gib(capacity);
  if (approximate && std::abs(1 - estimate.needed() / capacity) < overhead.approximation_share) {
    report.skip({cause::gpu_out_of_memory}, tr("the approximation is too near the GPU's limit to tell"));
    return {};
  }
  // DeepSpeed's fp32 copies are not in the estimate. They are sharded like the optimizer's state.
  const double deepspeed = request.options.uses_deepspeed()
                               ? overhead.deepspeed_bytes * estimate.trainable / request.workload.replicas()
                               : 0;
  MemoryVerdict verdict{estimate.needed() <= capacity};
  if (*verdict.fits && estimate.needed() + deepspeed > capacity) {
    report.success =
        approximate
            ? tr("May not fit: roughly {needed} on each GPU, and up to {extra} more for DeepSpeed, of "
                 "{usable}.",
                 needed, format_gib(deepspeed), usable)
            : tr("May not fit: {needed} on each GPU, and up to {extra} more for DeepSpeed, of {usable}.",
                 needed, format_gib(deepspeed), usable);
    report.skip({cause::gpu_out_of_memory},
                tr("DeepSpeed's 32-bit copies of the weights and gradients may not fit"));
    return {};
  }
  if (!approximate) {
    verdict.largest_batch = largest_batch(estimator, request.workload, capacity - deepspeed);
  }
  if (*verdict.fits) {
    report.success = approximate
                         ? tr("Probably fits: roughly {needed} on each GPU, of {usable}.", needed, usable)
                         : tr("Fits: {needed} on each GPU, of {usable}.", needed, usable);
    return verdict;
  }
  verdict.savings = find_savings(estimator, request.workload, capacity - deepspeed, request.available_gpus);
  report.add(shortage_finding(request, estimate, verdict));
  report.success = approximate ? tr("May not fit: roughly {needed} on each GPU, of {usable}.", needed, usable)
                               : tr("May not fit: {needed} on each GPU, of {usable}.", needed, usable);
  return verdict;
}

void judge_model(const Workload& workload, const Estimator& estimator, report::Report& report) {
  const Architecture& model = estimator.model();
  const auto note_if = [&](bool applies, const std::string& summary) {
    if (applies) {
      report.add(
          {cause::estimate_assumed, report::Severity::note, model.type, summary, {}, {{fix::assumed, {}}}});
    }
  };
  if (model.approximation) {
    report.add({cause::model_approximated, report::Severity::warning, model.type,
                join_sentences({tr("These figures are an approximation."), *model.approximation})});
  }
  if (model.longest_sequence > 0 && static_cast<double>(workload.sequence) > model.longest_sequence) {
    const std::string limit = fmt::format("{:.0f}", model.longest_sequence);
    report::Finding finding{cause::sequence_too_long, report::Severity::error, model.type,
                            tr("It has {positions} positions, and the sequences have {tokens} tokens.", limit,
                               workload.sequence)};
    finding.values[fix::positions] = {limit};
    report.add(finding);
  }
  if (const auto& method = model.quantization) {
    note_if(true,
            join_sentences({method->empty() ? tr("The checkpoint is quantised with an unnamed method.")
                                            : tr("The checkpoint is quantised with {method}.", *method),
                            tr("Its linear layers were counted at {bits} bits.", workload.weight_bits)}));
  }
  note_if(model.vision_parameters > 0, tr("The vision tower's weights are counted, but no work on images."));
  note_if(!workload.state_space_kernels && model.has_state_space(),
          tr("The Mamba layers were counted as plain torch code. Their fused kernels need far less: --with "
             "{package}.",
             estimator.knowledge().state_space_package));
  note_if(workload.mode == Mode::qlora && model.experts.count > 0,
          tr("bitsandbytes leaves the experts' weights in 16 bits."));
  note_if(!workload.flash_kernels,
          tr("This GPU has no bf16 and no flash attention. Use fp16, whose tensors are as large."));
}

formats::Json estimate_json(const FitRequest& request, Estimator& estimator, const Estimate& estimate,
                            const MemoryVerdict& verdict) {
  formats::Json parts = formats::Json::object();
  for (std::size_t i = 0; i < k_part_count; ++i) {
    parts[std::string(name_of(static_cast<MemoryPart>(i)))] = count_json(estimate.peak.bytes[i]);
  }
  formats::Json phases = formats::Json::object();
  for (const auto& [phase, bytes] : estimate.phase_peaks) {
    phases[std::string(name_of(phase))] = count_json(bytes);
  }
  formats::Json savings = formats::Json::array();
  for (const MemorySaving& saving : verdict.savings) {
    savings.push_back({{"flags", saving.flags}, {"needed", count_json(saving.needed)}});
  }
  return {{"parameters", count_json(estimator.parameters())},
          {"peak_allocated", count_json(estimate.peak.total())},
          {"fits", formats::encode(verdict.fits)},
          {"approximate", estimator.model().approximation.has_value()},
          {"trainable_parameters", count_json(estimate.trainable)},
          {"peak_phase", formats::encode(estimate.phase)},
          {"parts", parts},
          {"phases", phases},
          {"allocator", count_json(estimate.allocator)},
          {"context", count_json(estimate.context)},
          {"needed", count_json(estimate.needed())},
          {"capacity", request.gpu ? count_json(request.gpu->bytes) : formats::Json()},
          {"largest_batch", formats::encode(verdict.largest_batch)},
          {"remedies", savings}};
}

formats::Json offer_json(const Offer& offer) {
  const auto rounded = [](double amount) { return std::round(amount * 1e4) / 1e4; };
  return {{"site", offer.site},
          {"resource", offer.resource},
          {"gpu", offer.gpu},
          {"gpus", offer.gpus},
          {"nodes", offer.nodes},
          {"flags", offer.flags},
          {"spot", offer.tariff == catalog::Tariff::spot},
          {"cost", rounded(offer.amount())},
          {"currency", offer.price_unit()},
          {"units", offer.cost.units ? formats::Json(rounded(*offer.cost.units)) : formats::Json()},
          {"priced", offer.cost.priced}};
}

}  // namespace

Result<report::Report> report_fit(const FitRequest& request, Estimator& estimator,
                                  const catalog::Sites& sites, const catalog::Catalog& catalog) {
  if (!estimator.supports_tensor_parallel(request.workload.tensor_parallel)) {
    const AttentionShape& attention = estimator.model().attention;
    return fail(
        "--tensor-parallel {ways}: the model's {heads:.0f} attention heads, with {kv_heads:.0f} for keys and "
        "values, cannot be divided so",
        request.workload.tensor_parallel, attention.heads, attention.kv_heads);
  }
  const Offers offers = TRY(rank_offers(request, estimator, sites, catalog));
  const Estimate estimate = estimator.estimate(request.workload);
  report::Report report;
  const MemoryVerdict verdict = judge_memory(request, estimator, estimate, report);
  judge_model(request.workload, estimator, report);
  if (const auto package =
          request.gpu ? unsupported_package(*request.gpu, request.options.packages, catalog) : std::nullopt) {
    report.add(snapshot::gpu_limit_finding(*package, catalog.about(*package),
                                           {request.gpu->name, request.gpu->capability}));
  }
  report.sections = {summary_section(request, estimator, estimate),
                     memory_section(request, estimate, verdict.largest_batch)};
  append(report.sections, offer_sections(request, offers));
  report.attachments["estimate"] = estimate_json(request, estimator, estimate, verdict).dump();
  report.attachments["resources"] = formats::Json(mapped(offers.fitting, offer_json)).dump();
  return report;
}

}  // namespace gpuready::fit
