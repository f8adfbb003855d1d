#pragma once

// A model has many layers but few kinds of layer, and the searches need hundreds of estimates. So the
// estimator runs the embedding, each kind of layer and the head once on a tape, and records how each changes
// the memory in use. A training step is then a sum over those records, with sharding and the optimizer added.

#include <map>
#include <string>
#include <vector>

#include "fit/fit_knowledge.h"
#include "fit/forward_pass.h"

namespace gpuready::fit {

GPUREADY_ENUM(Phase, forward, loss, backward, optimizer)

// One GPU's memory over a step.
struct Estimate {
  double trainable = 0;
  Phase phase = Phase::forward;
  MemoryUsage peak;  // at the highest moment, as torch.cuda.max_memory_allocated counts
  std::map<Phase, double> phase_peaks;
  double allocator = 0;  // room for the gaps between torch's blocks
  double context = 0;    // outside torch's allocator

  double needed() const { return peak.total() + allocator + context; }
};

// How one stage (the embedding, a layer or the head) changes the memory in use. Each value is relative to the
// use before that pass.
struct StageMemory {
  Weights weights;
  MemoryUsage forward_peak;
  MemoryUsage kept;
  MemoryUsage released;  // when the whole forward pass ends
  MemoryUsage backward_peak;
  MemoryUsage backward_change;
  double largest_tensor = 0;
};

class Estimator {
public:
  Estimator(const Architecture& model, const FitKnowledge& knowledge)
      : m_model(model), m_knowledge(knowledge) {}

  const Architecture& model() const { return m_model; }
  const FitKnowledge& knowledge() const { return m_knowledge; }
  double parameters();
  // Whether the attention heads can be divided among this many GPUs.
  bool supports_tensor_parallel(std::int64_t gpus) const;
  Estimate estimate(const Workload& workload);

private:
  struct Trace {
    Computation computation;
    std::vector<StageMemory> stages;
    std::vector<std::size_t> order;  // embedding, layers, head
  };

  const Trace& trace(const Computation& computation);

  const Architecture& m_model;
  const FitKnowledge& m_knowledge;
  std::vector<Trace> m_traces;
};

}  // namespace gpuready::fit
