// Finds the settings with which a workload fits. About ten changes are possible, and several may be needed
// together. They are ordered from the mildest to the most drastic, and a set of them is a bit mask, so
// counting upwards tries every set of mild changes before any set with a more drastic one.
#include "fit/savings.h"

#include <bit>
#include <functional>
#include <span>

#include "util/ranges.h"

namespace gpuready::fit {
namespace {

constexpr std::int64_t k_max_batch = 1 << 20;
constexpr std::size_t k_max_savings = 4;

// The largest number up to `maximum` that fits, or 0.
std::int64_t largest_fitting(std::int64_t maximum, const std::function<bool(std::int64_t)>& fits) {
  std::int64_t low = 0;
  std::int64_t high = 1;
  for (; high <= maximum && fits(high); high *= 4) {
    low = high;
  }
  high = std::min(high, maximum + 1);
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
  // The setting that `apply` minimises. Afterwards we search for the largest value that fits.
  std::int64_t Workload::*setting = nullptr;
  // A set has at most one such change, because they overwrite each other.
  bool is_exclusive = false;
};

// A change that sets one member of the workload.
template <typename Member, typename Value>
Change set_to(Member member, Value value, Strings flags, std::string description) {
  return {std::move(flags), std::move(description), [=](Workload& workload) { workload.*member = value; }};
}

Change minimise(std::int64_t Workload::*setting, std::int64_t minimum, const char* flag,
                std::string description) {
  Change change = set_to(setting, minimum, {flag}, std::move(description));
  change.setting = setting;
  return change;
}

std::vector<Change> possible_changes(const Estimator& estimator, const Workload& now, std::int64_t gpus) {
  constexpr std::int64_t k_shortest = 256;
  const FitKnowledge& knowledge = estimator.knowledge();
  std::vector<Change> changes;
  const auto add_if = [&](bool applies, Change change) {
    if (applies) {
      changes.push_back(std::move(change));
    }
  };
  add_if(now.copies > 1, minimise(&Workload::copies, 1, "--copies", tr("fewer copies of the model")));
  add_if(!now.state_space_kernels && estimator.model().has_state_space(),
         set_to(&Workload::state_space_kernels, true, {"--with", knowledge.state_space_package},
                tr("Mamba's fused kernels")));
  add_if(now.attention == AttentionKernel::eager,
         set_to(&Workload::attention, AttentionKernel::sdpa, {"--attention", "sdpa"},
                tr("torch's fused attention")));
  add_if(now.trains() && knowledge.optimizer.at(now.optimizer).temporary_copies > 0,
         set_to(&Workload::optimizer, "adamw", {"--optimizer", "adamw"}, tr("AdamW with fused=True")));
  add_if(now.trains() && !now.checkpointing,
         set_to(&Workload::checkpointing, true, {"--checkpointing"}, tr("activation checkpointing")));
  add_if(now.batch > 1, minimise(&Workload::batch, 1, "--batch", tr("a smaller batch")));
  if (const auto distributed = distribute_over(estimator, now, gpus); distributed && gpus > 1) {
    const auto distribute = [to = *distributed](Workload& w) {
      std::tie(w.gpus, w.sharding, w.tensor_parallel) = std::tie(to.gpus, to.sharding, to.tensor_parallel);
    };
    add_if(
        parallelism_flags(*distributed) != parallelism_flags(now),
        {parallelism_flags(*distributed), tr("the model divided among the {gpus} GPUs", gpus), distribute});
  }
  add_if(now.precision == Precision::mixed,
         set_to(&Workload::precision, Precision::bf16, {"--precision", "bf16"}, tr("weights in bf16")));
  add_if(now.mode == Mode::full && now.optimizer.starts_with("adamw") && now.optimizer != "adamw-8bit",
         set_to(&Workload::optimizer, "adamw-8bit", {"--optimizer", "adamw-8bit"}, tr("an 8-bit optimizer")));
  const std::size_t first_exclusive = changes.size();
  add_if(now.mode == Mode::full, set_to(&Workload::mode, Mode::lora, {"--mode", "lora"}, "LoRA"));
  const auto use_qlora = [](Workload& w) { std::tie(w.mode, w.weight_bits) = std::pair(Mode::qlora, 4); };
  add_if(now.trains() && now.mode != Mode::qlora,
         {{"--mode", "qlora"}, tr("LoRA on 4-bit weights"), use_qlora});
  for (const std::int64_t bits : {8, 4}) {
    add_if(!now.trains() && now.weight_bits > bits,
           set_to(&Workload::weight_bits, bits, {"--bits", std::to_string(bits)},
                  tr("{bits}-bit weights", bits)));
  }
  for (Change& change : std::span(changes).subspan(first_exclusive)) {
    change.is_exclusive = true;
  }
  add_if(now.sequence > k_shortest,
         minimise(&Workload::sequence, k_shortest, "--seq", tr("shorter sequences")));
  return changes;
}

class SavingSearch {
public:
  SavingSearch(Estimator& estimator, const Workload& workload, double capacity, std::int64_t gpus)
      : m_estimator(estimator),
        m_workload(workload),
        m_capacity(capacity),
        m_changes(possible_changes(estimator, workload, gpus)) {}

  std::vector<MemorySaving> run() {
    std::vector<MemorySaving> savings;
    std::vector<unsigned> found;
    for (unsigned last = 1; last < 1U << m_changes.size(); last *= 2) {
      // More changes never need more memory, so one trial rules out all sets that end with this change.
      if (!fits(changed(2 * last - 1))) {
        continue;
      }
      for (unsigned set = last; set < 2 * last && savings.size() < k_max_savings; ++set) {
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
    return filtered(members(set), [](const Change* change) { return change->is_exclusive; }).size() < 2;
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
      if (change->setting != nullptr) {
        const std::int64_t step = workload.*change->setting;
        const std::int64_t steps =
            largest_fitting(m_workload.*change->setting / step, [&](std::int64_t count) {
              workload.*change->setting = count * step;
              return fits(workload);
            });
        workload.*change->setting = steps * step;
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
  return largest_fitting(k_max_batch, [&](std::int64_t batch) {
    trial.batch = batch;
    return estimator.estimate(trial).needed() <= capacity;
  });
}

std::vector<MemorySaving> find_savings(Estimator& estimator, const Workload& workload, double capacity,
                                       std::int64_t available_gpus) {
  return SavingSearch(estimator, workload, capacity, available_gpus).run();
}

std::optional<Workload> distribute_over(const Estimator& estimator, Workload workload, std::int64_t gpus) {
  workload.gpus = gpus;
  if (workload.trains()) {
    workload.sharding = gpus > workload.tensor_parallel ? Sharding::fsdp : Sharding::ddp;
    return gpus % workload.tensor_parallel == 0 ? std::optional(workload) : std::nullopt;
  }
  workload.tensor_parallel = gpus;
  return estimator.supports_tensor_parallel(gpus) ? std::optional(workload) : std::nullopt;
}

Strings parallelism_flags(const Workload& workload) {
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
