#include "fit/fit_sections.h"

#include <cmath>

#include "util/digits.h"
#include "util/ranges.h"

namespace gpuready::fit {
namespace {

std::string describe_work(const Workload& workload, const FitKnowledge& knowledge, double trainable) {
  Strings parts{workload.mode == Mode::full ? "full training"
                : workload.adapts()         ? fmt::format("{} of rank {} ({} trainable parameters)",
                                                  workload.mode == Mode::lora ? "LoRA" : "QLoRA",
                                                          workload.lora_rank, grouped_digits(trainable))
                                            : "inference",
                workload.precision == Precision::mixed ? "fp32 weights under autocast" : "bf16",
                fmt::format("batch {} x {} tokens", workload.batch, workload.sequence)};
  const auto mention = [&](bool applies, std::string text) {
    if (applies) {
      parts.push_back(std::move(text));
    }
  };
  mention(workload.weight_bits < 16, fmt::format("{}-bit linear layers", workload.weight_bits));
  mention(workload.trains(), knowledge.optimizer.at(workload.optimizer).title);
  mention(workload.checkpointing, "checkpointing");
  mention(workload.accumulation > 1, "accumulating gradients");
  mention(workload.attention == AttentionCode::eager, "eager attention");
  mention(workload.trains() && workload.gpus > workload.tensor_parallel,
          fmt::format("{} over {} GPUs", name_of(workload.sharding), workload.gpus));
  mention(workload.tensor_parallel > 1, fmt::format("{}-way tensor parallelism", workload.tensor_parallel));
  mention(workload.copies > 1, fmt::format("{} copies on each GPU", workload.copies));
  return join(parts, ", ");
}

std::string_view describe_phase(Phase phase) {
  switch (phase) {
    case Phase::forward:
      return "in the forward pass";
    case Phase::loss:
      return "in the loss";
    case Phase::backward:
      return "in the backward pass";
    default:
      return "in the optimizer's step";
  }
}

struct Segment {
  std::string label;
  double bytes;
};

// Each part starts where the one above ended, so that together they make one bar. | is the GPU's limit.
Strings draw_bar(const std::vector<Segment>& segments, double needed, std::optional<double> capacity) {
  constexpr double k_columns = 44;
  const double scale = k_columns / std::max(needed, capacity.value_or(0));
  const auto line = [&](const Segment& segment, double start) {
    const long from = std::lround(start * scale);
    const long to = std::lround((start + segment.bytes) * scale);
    const long limit = capacity ? std::lround(*capacity * scale) : -1;
    std::string bar;
    for (long column = 0; column <= std::max(to, limit); ++column) {
      bar += column == limit ? "|" : "";
      bar += column >= from && column < to ? "█" : column == from && from == to ? "▏" : " ";
    }
    return fmt::format("{:<13}{:>11}  {}", segment.label, gib_text(segment.bytes),
                       bar.substr(0, bar.find_last_not_of(' ') + 1));
  };
  Strings drawing;
  double start = 0;
  for (const Segment& segment : segments) {
    if (segment.bytes >= 1) {
      drawing.push_back(line(segment, start));
      start += segment.bytes;
    }
  }
  drawing.push_back(line({"total", needed}, 0));
  return drawing;
}

report::Row offer_row(const Offer& offer) {
  Strings parts{fmt::format("{} {}{}{}: {} x {}", offer.site_title, offer.resource,
                            offer.nodes > 1 ? fmt::format(" x {}", offer.nodes) : "",
                            offer.tariff == catalog::Tariff::spot ? " spot" : "", offer.gpus, offer.gpu)};
  if (!offer.flags.empty()) {
    parts.push_back("with " + join(offer.flags, " "));
  }
  if (offer.lacks_bf16) {
    parts.emplace_back("fp16 only");
  }
  if (offer.longest_job) {
    parts.push_back(fmt::format("in jobs of at most {:g} h", *offer.longest_job));
  }
  parts.push_back(offer.cost.describe_date());
  return {offer.cost.describe(), join(parts, ", ")};
}

// The cheapest few that differ in more than their CPUs and their number of GPUs.
std::vector<Offer> shortlist(const std::vector<Offer>& offers) {
  constexpr std::size_t k_listed = 4;
  std::vector<Offer> kept;
  for (const Offer& offer : offers) {
    if (kept.size() < k_listed &&
        !any(kept, [&](const Offer& known) { return known.site == offer.site && known.gpu == offer.gpu; })) {
      kept.push_back(offer);
    }
  }
  return kept;
}

}  // namespace

std::string gib_text(double bytes) {
  return fmt::format("{:.{}f} GiB", bytes / k_gib, bytes < 10 * k_gib ? 2 : 1);
}

report::Section summary_section(const FitRequest& request, Estimator& estimator, const Estimate& estimate) {
  const Architecture& model = estimator.model();
  report::Section section;
  section.rows = {
      {"Model", fmt::format("{}: {}, {}, {}{} parameters", request.model_name, model.type,
                            counted(model.layers.size(), "layer"), model.approximation ? "roughly " : "",
                            grouped_digits(estimator.parameters()))},
      {"Work", describe_work(request.workload, estimator.knowledge(), estimate.trainable)}};
  if (const auto& gpu = request.gpu) {
    const bool several = request.gpus_at_hand > 1;
    section.rows.push_back(
        {"GPU", fmt::format("{}{}, {} usable{}{}", several ? fmt::format("{} x ", request.gpus_at_hand) : "",
                            gpu->name, gib_text(gpu->bytes), several ? " on each" : "",
                            gpu->remark.empty() ? "" : " (" + gpu->remark + ")")});
  }
  return section;
}

report::Section memory_section(const FitRequest& request, const Estimate& estimate,
                               std::optional<std::int64_t> largest_batch) {
  report::Section section{"Memory on each GPU, at its peak"};
  std::string peak =
      fmt::format("{} of tensors, {}", gib_text(estimate.peak.total()), describe_phase(estimate.phase));
  if (request.workload.trains() && estimate.peak[Part::gradients] < 1) {
    peak += ", before any gradient exists";
  }
  section.rows.push_back({"Peak", peak});
  if (largest_batch) {
    section.rows.push_back({"Largest batch", *largest_batch > 0 ? std::to_string(*largest_batch) : "none"});
  }
  std::vector<Segment> segments;
  for (std::size_t i = 0; i < k_part_count; ++i) {
    const auto part = static_cast<Part>(i);
    segments.push_back(
        {part == Part::kv_cache ? "KV cache" : std::string(name_of(part)), estimate.peak[part]});
  }
  append(segments, {{"allocator", estimate.allocator}, {"CUDA context", estimate.context}});
  section.drawing =
      draw_bar(segments, estimate.needed(), request.gpu ? std::optional(request.gpu->bytes) : std::nullopt);
  return section;
}

std::vector<report::Section> offer_sections(const FitRequest& request, const Offers& offers) {
  const double hours = request.offers.hours;
  std::map<std::pair<std::string, catalog::Tariff>, std::vector<Offer>> groups;
  for (const Offer& offer : offers.fitting) {
    groups[{offer.denomination(), offer.tariff}].push_back(offer);
  }
  std::vector<report::Section> sections;
  sections.reserve(groups.size() + 1);
  for (const auto& [kind, group] : groups) {
    sections.push_back({fmt::format("Cost of {:g} hour{} in {}{}", hours, hours == 1 ? "" : "s", kind.first,
                                    kind.second == catalog::Tariff::spot ? ", spot" : ""),
                        mapped(request.lists_all_offers ? group : shortlist(group), offer_row)});
  }
  report::Section remarks;
  if (groups.empty()) {
    remarks.rows.push_back({"Cost", "No resource with a known price holds this work."});
  }
  for (const auto& [gpu, package] : offers.dropped) {
    remarks.rows.push_back({"Left out", fmt::format("{}, on which {} does not run", gpu, package)});
  }
  if (!remarks.rows.empty()) {
    sections.push_back(remarks);
  }
  return sections;
}

}  // namespace gpuready::fit
