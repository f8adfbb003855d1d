#include "fit/fit.h"

#include <cmath>

#include "catalog/cause_ids.h"
#include "fit/advice.h"
#include "fit/fit_sections.h"
#include "formats/json.h"
#include "snapshot/target.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::fit {
namespace {

// Whole numbers, but for those beyond 64 bits.
formats::Json count_json(double number) {
  return std::abs(number) < 9e18 ? formats::Json(std::llround(number)) : formats::Json(number);
}

struct Judgement {
  std::optional<bool> fits;
  std::optional<std::int64_t> largest_batch;
  std::vector<MemorySaving> savings;
};

report::Finding shortage_finding(const FitRequest& request, const Estimate& estimate,
                                 const Judgement& judgement) {
  const Workload& workload = request.workload;
  report::Finding finding{cause::gpu_out_of_memory, report::Severity::error, request.gpu->name,
                          fmt::format("This work needs {} on each GPU, and {} is usable.",
                                      gib_text(estimate.needed()), gib_text(request.gpu->bytes))};
  // How wide the allocator's gaps get depends on the order of its blocks, so some such runs succeed.
  const double without_gaps = estimate.needed() - estimate.allocator;
  if (without_gaps <= request.gpu->bytes) {
    finding.id = cause::gpu_memory_tight;
    finding.severity = report::Severity::warning;
    finding.summary =
        fmt::format("The tensors fit with {} to spare, but the gaps between them may take up to {}.",
                    gib_text(request.gpu->bytes - without_gaps), gib_text(estimate.allocator));
  }
  if (workload.copies > 1) {
    finding.evidence.push_back(fmt::format(
        "each of the {} copies has its own {} of weights; load the model once and share it", workload.copies,
        gib_text(estimate.peak[Part::weights] / static_cast<double>(workload.copies))));
  }
  if (request.gpus_at_hand > 1 && workload.sharding != Sharding::fsdp && workload.tensor_parallel == 1) {
    finding.evidence.push_back(
        fmt::format("the memory of {} GPUs does not add up: each holds the whole model unless it is divided",
                    request.gpus_at_hand));
  }
  if (judgement.savings.empty() && finding.severity == report::Severity::error) {
    finding.evidence.emplace_back(
        "no change of settings makes it fit: it needs larger GPUs, or more of them");
  }
  finding.fix = mapped(judgement.savings, [](const MemorySaving& saving) {
    return report::Fix{fmt::format("With {} it needs {}: {}", format_list(saving.descriptions, 12),
                                   gib_text(saving.needed), join(saving.flags, " "))};
  });
  return finding;
}

Judgement judge_memory(const FitRequest& request, Estimator& estimator, const Estimate& estimate,
                       report::Report& report) {
  const bool approximate = estimator.model().approximation.has_value();
  const Overheads& overhead = estimator.knowledge().overhead;
  const std::string needs =
      fmt::format("{}{} on each GPU", approximate ? "roughly " : "", gib_text(estimate.needed()));
  report.success = fmt::format("Needs {}.", needs);
  if (!request.gpu) {
    report.skip({cause::gpu_out_of_memory}, request.no_gpu);
    return {};
  }
  const double capacity = request.gpu->bytes;
  const double room = 1 - estimate.needed() / capacity;
  if (approximate && std::abs(room) < overhead.approximation_share) {
    report.skip({cause::gpu_out_of_memory}, "the approximation is too near the GPU's limit to tell");
    return {};
  }
  // Divided among the GPUs that hold different parts of the optimizer's state.
  const double uncounted = request.uses_deepspeed
                               ? overhead.deepspeed_bytes * estimate.trainable *
                                     static_cast<double>(request.workload.tensor_parallel) /
                                     static_cast<double>(request.workload.gpus)
                               : 0;
  if (room >= 0 && estimate.needed() + uncounted > capacity) {
    report.success = fmt::format("May not fit: {}, and up to {} more for DeepSpeed, of {}.", needs,
                                 gib_text(uncounted), gib_text(capacity));
    report.skip({cause::gpu_out_of_memory},
                "DeepSpeed's 32-bit copies of the weights and gradients may not fit");
    return {};
  }
  Judgement judgement{room >= 0};
  if (!approximate) {
    judgement.largest_batch = largest_batch(estimator, request.workload, capacity - uncounted);
  }
  if (room < 0) {
    judgement.savings = find_savings(estimator, request.workload, capacity - uncounted, request.gpus_at_hand);
    report.add(shortage_finding(request, estimate, judgement));
    report.success = fmt::format("May not fit: {}, of {}.", needs, gib_text(capacity));
    return judgement;
  }
  report.success =
      fmt::format("{}: {}, of {}.", approximate ? "Probably fits" : "Fits", needs, gib_text(capacity));
  return judgement;
}

void judge_model(const FitRequest& request, const Estimator& estimator, report::Report& report) {
  const Architecture& model = estimator.model();
  const Workload& workload = request.workload;
  const auto assume = [&](bool applies, std::string summary) {
    if (applies) {
      report.add({cause::estimate_assumed,
                  report::Severity::note,
                  model.type,
                  std::move(summary),
                  {},
                  {{fix::assumed, {}}}});
    }
  };
  if (model.approximation) {
    report.add({cause::model_approximated, report::Severity::warning, model.type,
                fmt::format("These figures are an approximation: {}.", *model.approximation)});
  }
  if (model.longest_sequence > 0 && static_cast<double>(workload.sequence) > model.longest_sequence) {
    report.add({cause::sequence_too_long,
                report::Severity::error,
                model.type,
                fmt::format("It has {:.0f} positions, and the sequences have {} tokens.",
                            model.longest_sequence, workload.sequence),
                {},
                {{fix::positions, {fmt::format("{:.0f}", model.longest_sequence)}}}});
  }
  assume(model.quantization.has_value(),
         fmt::format("The checkpoint is quantised with {}. Its linear layers were counted at {} bits.",
                     model.quantization.value_or(""), workload.weight_bits));
  assume(model.vision_parameters > 0, "The vision tower's weights are counted, but no work on images.");
  assume(
      !workload.state_space_kernels &&
          any(model.layers, [](const LayerKind& layer) { return layer.is_state_space(); }),
      fmt::format(
          "The Mamba layers were counted as plain torch code. Their fused kernels need far less: --with {}.",
          estimator.knowledge().state_space_package));
  assume(workload.mode == Mode::qlora && model.experts.count > 0,
         "bitsandbytes leaves the experts' weights in 16 bits.");
  assume(!workload.flash_kernels,
         "This GPU has no bf16 and no flash attention. Use fp16, whose tensors are as large.");
}

formats::Json estimate_json(const FitRequest& request, Estimator& estimator, const Estimate& estimate,
                            const Judgement& judgement) {
  formats::Json parts = formats::Json::object();
  for (std::size_t i = 0; i < k_part_count; ++i) {
    parts[std::string(name_of(static_cast<Part>(i)))] = count_json(estimate.peak.bytes[i]);
  }
  formats::Json phases = formats::Json::object();
  for (const auto& [phase, bytes] : estimate.phase_peaks) {
    phases[std::string(name_of(phase))] = count_json(bytes);
  }
  formats::Json savings = formats::Json::array();
  for (const MemorySaving& saving : judgement.savings) {
    savings.push_back({{"flags", saving.flags}, {"needed", count_json(saving.needed)}});
  }
  formats::Json json = formats::Json::object();
  json["parameters"] = count_json(estimator.parameters());
  json["peak_allocated"] = count_json(estimate.peak.total());
  json["fits"] = formats::encode(judgement.fits);
  json["approximate"] = estimator.model().approximation.has_value();
  json["trainable_parameters"] = count_json(estimate.trainable);
  json["peak_phase"] = formats::encode(estimate.phase);
  json["parts"] = parts;
  json["phases"] = phases;
  json["allocator"] = count_json(estimate.allocator);
  json["context"] = count_json(estimate.context);
  json["needed"] = count_json(estimate.needed());
  json["capacity"] = request.gpu ? count_json(request.gpu->bytes) : formats::Json();
  json["largest_batch"] = formats::encode(judgement.largest_batch);
  json["remedies"] = savings;
  return json;
}

formats::Json offer_json(const Offer& offer) {
  const auto rounded = [](double amount) { return std::round(amount * 1e4) / 1e4; };
  formats::Json json = formats::Json::object();
  json["site"] = offer.site;
  json["resource"] = offer.resource;
  json["gpu"] = offer.gpu;
  json["gpus"] = offer.gpus;
  json["nodes"] = offer.nodes;
  json["flags"] = offer.flags;
  json["spot"] = offer.tariff == catalog::Tariff::spot;
  json["cost"] = rounded(offer.amount());
  json["currency"] = offer.denomination();
  json["units"] = offer.cost.units ? formats::Json(rounded(*offer.cost.units)) : formats::Json();
  json["priced"] = offer.cost.priced;
  return json;
}

}  // namespace

Result<report::Report> report_fit(const FitRequest& request, Estimator& estimator,
                                  const catalog::Sites& sites, const catalog::Catalog& catalog) {
  const auto offers = rank_offers(estimator, request.workload, request.offers, sites, catalog);
  if (!offers) {
    return fail(offers.error());
  }
  const Estimate estimate = estimator.estimate(request.workload);
  report::Report report;
  const Judgement judgement = judge_memory(request, estimator, estimate, report);
  judge_model(request, estimator, report);
  if (const auto package =
          request.gpu ? package_against(*request.gpu, request.offers.packages, catalog) : std::nullopt) {
    report.add(snapshot::gpu_limit_finding(*package, catalog.about(*package),
                                           {request.gpu->name, request.gpu->capability}));
  }
  report.sections = {summary_section(request, estimator, estimate),
                     memory_section(request, estimate, judgement.largest_batch)};
  append(report.sections, offer_sections(request, *offers));
  report.attachments["estimate"] = estimate_json(request, estimator, estimate, judgement).dump();
  report.attachments["resources"] = formats::Json(mapped(offers->fitting, offer_json)).dump();
  return report;
}

}  // namespace gpuready::fit
