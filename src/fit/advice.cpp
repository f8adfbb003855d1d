#include "fit/advice.h"

#include <bit>
#include <functional>

#include "util/ranges.h"

namespace gpuready::fit {
namespace {

constexpr std::int64_t k_most_searched = 1 << 20;
constexpr std::size_t k_most_savings = 4;

// The largest number up to `most` that fits, or 0.
std::int64_t largest_fitting(std::int64_t most, const std::function<bool(std::int64_t)>& fits) {
  std::int64_t low = 0;
  std::int64_t high = 1;
  for (; high <= most && fits(high); high *= 4) {
    low = high;
  }
  high = std::min(high, most + 1);
  while (high - low > 1) {
    const std::int64_t middle = (low + high) / 2;
    (fits(middle) ? low : high) = middle;
  }
  return low;
}

struct Change {
  Strings flags;
  std::string description;
  std::function<void(Workload&)> apply;
  // Set for a number that `apply` makes as small as is useful, and that is raised again as far as fits.
  std::int64_t Workload::*number = nullptr;
  bool sets_mode = false;
};

// From the mildest to the most drastic.
std::vector<Change> possible_changes(const Estimator& estimator, const Workload& workload,
                                     std::int64_t gpus) {
  constexpr std::int64_t k_shortest = 256;
  std::vector<Change> changes;
  const auto offer = [&](bool applies, Change change) {
    if (applies) {
      changes.push_back(std::move(change));
    }
  };
  const bool trains = workload.trains();
  offer(workload.copies > 1,
        {{"--copies"}, "fewer copies of the model", [](Workload& w) { w.copies = 1; }, &Workload::copies});
  offer(!workload.state_space_kernels &&
            any(estimator.model().layers, [](const LayerKind& layer) { return layer.is_state_space(); }),
        {{"--with", estimator.knowledge().state_space_package}, "Mamba's fused kernels", [](Workload& w) {
           w.state_space_kernels = true;
         }});
  offer(workload.attention == AttentionCode::eager, {{"--attention", "sdpa"},
                                                     "torch's fused attention",
                                                     [](Workload& w) { w.attention = AttentionCode::sdpa; }});
  offer(trains && estimator.knowledge().optimizer.at(workload.optimizer).temporary_copies > 0,
        {{"--optimizer", "adamw"}, "AdamW with fused=True", [](Workload& w) { w.optimizer = "adamw"; }});
  offer(trains && !workload.checkpointing,
        {{"--checkpointing"}, "activation checkpointing", [](Workload& w) { w.checkpointing = true; }});
  offer(workload.batch > 1,
        {{"--batch"}, "a smaller batch", [](Workload& w) { w.batch = 1; }, &Workload::batch});
  if (const auto spread = spread_over(estimator, workload, gpus); spread && gpus > 1) {
    offer(spreading_flags(*spread) != spreading_flags(workload),
          {spreading_flags(*spread), fmt::format("the model divided among the {} GPUs", gpus),
           [to = *spread](Workload& w) {
             std::tie(w.gpus, w.sharding, w.tensor_parallel) =
                 std::tie(to.gpus, to.sharding, to.tensor_parallel);
           }});
  }
  offer(workload.precision == Precision::mixed,
        {{"--precision", "bf16"}, "weights in bf16", [](Workload& w) { w.precision = Precision::bf16; }});
  offer(
      workload.mode == Mode::full && workload.optimizer.starts_with("adamw") &&
          workload.optimizer != "adamw-8bit",
      {{"--optimizer", "adamw-8bit"}, "an 8-bit optimizer", [](Workload& w) { w.optimizer = "adamw-8bit"; }});
  offer(workload.mode == Mode::full,
        {{"--mode", "lora"}, "LoRA", [](Workload& w) { w.mode = Mode::lora; }, nullptr, true});
  offer(trains && workload.mode != Mode::qlora, {{"--mode", "qlora"},
                                                 "LoRA on 4-bit weights",
                                                 [](Workload& w) {
                                                   w.mode = Mode::qlora;
                                                   w.weight_bits = 4;
                                                 },
                                                 nullptr,
                                                 true});
  for (const std::int64_t bits : {8, 4}) {
    offer(!trains && workload.weight_bits > bits, {{"--bits", std::to_string(bits)},
                                                   fmt::format("{}-bit weights", bits),
                                                   [bits](Workload& w) { w.weight_bits = bits; },
                                                   nullptr,
                                                   true});
  }
  offer(workload.sequence > k_shortest,
        {{"--seq"}, "shorter sequences", [](Workload& w) { w.sequence = k_shortest; }, &Workload::sequence});
  return changes;
}

class RemedySearch {
public:
  RemedySearch(Estimator& estimator, const Workload& workload, double capacity, std::int64_t gpus)
      : m_estimator(estimator),
        m_workload(workload),
        m_capacity(capacity),
        m_changes(possible_changes(estimator, workload, gpus)) {}

  // A set of changes is a bit mask, so counting upwards tries all mild ones before any that is more drastic.
  std::vector<MemorySaving> run() {
    std::vector<MemorySaving> savings;
    std::vector<unsigned> found;
    for (unsigned last = 1; last < 1U << m_changes.size(); last *= 2) {
      // More changes never need more memory, so one trial rules out all sets that end with this change.
      if (!fits(changed(2 * last - 1))) {
        continue;
      }
      for (unsigned set = last; set < 2 * last && savings.size() < k_most_savings; ++set) {
        if (!any(found, [&](unsigned known) { return (set & known) == known; }) && is_consistent(set) &&
            fits(changed(set))) {
          found.push_back(set);
          savings.push_back(describe(set));
          break;
        }
      }
    }
    return savings;
  }

private:
  std::vector<const Change*> members(unsigned set) const {
    std::vector<const Change*> changes;
    for (; set != 0; set &= set - 1) {
      changes.push_back(&m_changes[std::countr_zero(set)]);
    }
    return changes;
  }

  bool is_consistent(unsigned set) const {
    return filtered(members(set), [](const Change* change) { return change->sets_mode; }).size() < 2;
  }

  Workload changed(unsigned set) const {
    Workload workload = m_workload;
    for (const Change* change : members(set)) {
      change->apply(workload);
    }
    return workload;
  }

  bool fits(const Workload& workload) const { return m_estimator.estimate(workload).needed() <= m_capacity; }

  MemorySaving describe(unsigned set) const {
    Workload workload = changed(set);
    MemorySaving saving;
    for (const Change* change : members(set)) {
      append(saving.flags, change->flags);
      saving.descriptions.push_back(change->description);
      if (change->number != nullptr) {
        const std::int64_t step = workload.*change->number;
        const std::int64_t steps =
            largest_fitting(m_workload.*change->number / step, [&](std::int64_t count) {
              workload.*change->number = count * step;
              return fits(workload);
            });
        workload.*change->number = steps * step;
        saving.flags.push_back(std::to_string(steps * step));
      }
    }
    saving.needed = m_estimator.estimate(workload).needed();
    return saving;
  }

  Estimator& m_estimator;
  const Workload& m_workload;
  double m_capacity;
  std::vector<Change> m_changes;
};

}  // namespace

std::int64_t largest_batch(Estimator& estimator, const Workload& workload, double capacity) {
  Workload trial = workload;
  return largest_fitting(k_most_searched, [&](std::int64_t batch) {
    trial.batch = batch;
    return estimator.estimate(trial).needed() <= capacity;
  });
}

std::vector<MemorySaving> find_savings(Estimator& estimator, const Workload& workload, double capacity,
                                       std::int64_t gpus_at_hand) {
  return RemedySearch(estimator, workload, capacity, gpus_at_hand).run();
}

std::optional<Workload> spread_over(const Estimator& estimator, Workload workload, std::int64_t gpus) {
  workload.gpus = gpus;
  if (workload.trains()) {
    workload.sharding = gpus > workload.tensor_parallel ? Sharding::fsdp : Sharding::ddp;
    return gpus % workload.tensor_parallel == 0 ? std::optional(workload) : std::nullopt;
  }
  workload.tensor_parallel = gpus;
  return estimator.divides_among(gpus) ? std::optional(workload) : std::nullopt;
}

Strings spreading_flags(const Workload& workload) {
  Strings flags;
  if (workload.gpus > 1) {
    append(flags, {"--gpus", std::to_string(workload.gpus)});
  }
  if (workload.trains() && workload.gpus > workload.tensor_parallel) {
    append(flags, {"--parallel", std::string(name_of(workload.sharding))});
  }
  if (workload.tensor_parallel > 1) {
    append(flags, {"--tensor-parallel", std::to_string(workload.tensor_parallel)});
  }
  return flags;
}

}  // namespace gpuready::fit
