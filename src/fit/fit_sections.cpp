#include <cmath>

#include "fit/fit.h"
#include "util/ranges.h"

namespace gpuready::fit {
namespace {

// A list of labels.
std::string describe_work(const Workload& workload, const FitKnowledge& knowledge, double trainable) {
  Strings labels;
  const auto add_if = [&](bool applies, std::string label) {
    if (applies) {
      labels.push_back(std::move(label));
    }
  };
  add_if(workload.mode == Mode::full, tr("full training"));
  add_if(workload.mode == Mode::infer, tr("inference"));
  add_if(workload.uses_lora(),
         tr("{method} of rank {rank} ({number} trainable parameters)",
            workload.mode == Mode::lora ? "LoRA" : "QLoRA", workload.lora_rank, grouped_digits(trainable)));
  labels.push_back(workload.precision == Precision::mixed ? tr("fp32 weights under autocast") : "bf16");
  labels.push_back(tr("batch {batch} x {sequence} tokens", workload.batch, workload.sequence));
  add_if(workload.weight_bits < 16, tr("{bits}-bit linear layers", workload.weight_bits));
  add_if(workload.trains(), knowledge.optimizer.at(workload.optimizer).title);
  add_if(workload.checkpointing, tr("checkpointing"));
  add_if(workload.accumulation > 1, tr("accumulating gradients"));
  add_if(workload.attention == AttentionKernel::eager, tr("eager attention"));
  add_if(workload.replicas() > 1,
         tr("{sharding} over {gpus} GPUs", name_of(workload.sharding), workload.gpus));
  add_if(workload.tensor_parallel > 1, tr("{ways}-way tensor parallelism", workload.tensor_parallel));
  add_if(workload.copies > 1, tr("{copies} copies on each GPU", workload.copies));
  return join(labels, ", ");
}

// A list of labels.
std::string describe_peak(const Workload& workload, const Estimate& estimate) {
  const std::map<Phase, std::string> phases{{Phase::forward, tr("in the forward pass")},
                                            {Phase::loss, tr("in the loss")},
                                            {Phase::backward, tr("in the backward pass")},
                                            {Phase::optimizer, tr("in the optimizer's step")}};
  Strings labels{tr("{size} of tensors", format_gib(estimate.peak.total())), phases.at(estimate.phase)};
  if (workload.trains() && estimate.peak[MemoryPart::gradients] < 1) {
    labels.push_back(tr("before any gradient exists"));
  }
  return join(labels, ", ");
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
      if (column == limit) {
        bar += "|";
      }
      if (column >= from && column < to) {
        bar += "█";
      } else {
        bar += column == from ? "▏" : " ";
      }
    }
    return fmt::format("{:<13}{:>11}  {}", segment.label, format_gib(segment.bytes),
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
  drawing.push_back(line({tr("total"), needed}, 0));
  return drawing;
}

report::Row offer_row(const Offer& offer) {
  std::string resource = offer.site_title + " " + offer.resource;
  if (offer.nodes > 1) {
    resource = tr("{resource} x {nodes}", resource, offer.nodes);
  }
  Strings parts{offer.tariff == catalog::Tariff::spot
                    ? tr("{resource} spot: {gpus} x {gpu}", resource, offer.gpus, offer.gpu)
                    : tr("{resource}: {gpus} x {gpu}", resource, offer.gpus, offer.gpu)};
  if (!offer.flags.empty()) {
    parts.push_back(tr("with {flags}", join(offer.flags, " ")));
  }
  if (offer.lacks_bf16) {
    parts.push_back(tr("fp16 only"));
  }
  if (offer.max_job_hours) {
    parts.push_back(tr("in jobs of at most {hours:g} h", *offer.max_job_hours));
  }
  parts.push_back(offer.cost.describe_date());
  return {offer.cost.describe(), join(parts, ", ")};
}

// The cheapest few, with only one for each site and GPU model.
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

std::string format_gib(double bytes) {
  // untranslated: a unit
  return fmt::format("{:.{}f} GiB", bytes / k_gib, bytes < 10 * k_gib ? 2 : 1);
}

report::Section summary_section(const FitRequest& request, Estimator& estimator, const Estimate& estimate) {
  const Architecture& model = estimator.model();
  const std::string& name = request.options.model;
  const std::string parameters = grouped_digits(estimator.parameters());
  const std::string size = model.approximation ? tr("roughly {number} parameters", parameters)
                                               : tr("{number} parameters", parameters);
  const std::string layers = tr_plural("{count} layer", "{count} layers", model.layers.size());
  report::Section section{
      .rows = {{tr("Model"), fmt::format("{}: {}, {}, {}", name, model.type, layers, size)},
               {tr("Work"), describe_work(request.workload, estimator.knowledge(), estimate.trainable)}}};
  if (const auto& gpu = request.gpu) {
    const std::string usable = format_gib(gpu->bytes);
    const std::string text = request.available_gpus > 1 ? tr("{gpus} x {gpu}, {size} usable on each",
                                                             request.available_gpus, gpu->name, usable)
                                                        : tr("{gpu}, {size} usable", gpu->name, usable);
    section.rows.push_back(
        {tr("GPU"), gpu->remark.empty() ? text : fmt::format("{} ({})", text, gpu->remark)});
  }
  return section;
}

report::Section memory_section(const FitRequest& request, const Estimate& estimate,
                               std::optional<std::int64_t> largest_batch) {
  report::Section section{tr("Memory on each GPU, at its peak"),
                          {{tr("Peak"), describe_peak(request.workload, estimate)}}};
  if (largest_batch) {
    section.rows.push_back(
        {tr("Largest batch"), *largest_batch > 0 ? std::to_string(*largest_batch) : tr("none")});
  }
  const MemoryUsage& peak = estimate.peak;
  const std::vector<Segment> segments{
      {tr("weights"), peak[MemoryPart::weights]},     {tr("gradients"), peak[MemoryPart::gradients]},
      {tr("optimizer"), peak[MemoryPart::optimizer]}, {tr("activations"), peak[MemoryPart::activations]},
      {tr("logits"), peak[MemoryPart::logits]},       {tr("KV cache"), peak[MemoryPart::kv_cache]},
      {tr("buffers"), peak[MemoryPart::buffers]},     {tr("allocator"), estimate.allocator},
      {tr("CUDA context"), estimate.context}};
  section.drawing =
      draw_bar(segments, estimate.needed(), request.gpu ? std::optional(request.gpu->bytes) : std::nullopt);
  return section;
}

std::vector<report::Section> offer_sections(const FitRequest& request, const Offers& offers) {
  const double hours = request.options.hours;
  std::map<std::pair<std::string, catalog::Tariff>, std::vector<Offer>> groups;
  for (const Offer& offer : offers.fitting) {
    groups[{offer.price_unit(), offer.tariff}].push_back(offer);
  }
  std::vector<report::Section> sections;
  sections.reserve(groups.size() + 1);
  for (const auto& [kind, group] : groups) {
    std::string title = hours == 1 ? tr("Cost of 1 hour in {currency}", kind.first)
                                   : tr("Cost of {hours:g} hours in {currency}", hours, kind.first);
    if (kind.second == catalog::Tariff::spot) {
      title = hours == 1 ? tr("Cost of 1 hour in {currency}, spot", kind.first)
                         : tr("Cost of {hours:g} hours in {currency}, spot", hours, kind.first);
    }
    sections.push_back(
        {title, mapped(request.options.lists_all_offers ? group : shortlist(group), offer_row)});
  }
  report::Section remarks;
  if (groups.empty()) {
    remarks.rows.push_back({tr("Cost"), tr("No resource with a known price holds this work.")});
  }
  for (const auto& [gpu, package] : offers.dropped) {
    remarks.rows.push_back({tr("Left out"), tr("{gpu}, on which {package} does not run", gpu, package)});
  }
  if (!remarks.rows.empty()) {
    sections.push_back(remarks);
  }
  return sections;
}

}  // namespace gpuready::fit
