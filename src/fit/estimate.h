#pragma once

#include <map>
#include <string>
#include <vector>

#include "fit/knowledge.h"
#include "fit/network.h"

namespace gpuready::fit {

GPUREADY_ENUM(Phase, forward, loss, backward, optimizer)

// One GPU's memory over a step.
struct Estimate {
  double trainable = 0;
  Phase phase = Phase::forward;
  Usage peak;  // at the highest moment, as torch.cuda.max_memory_allocated counts
  std::map<Phase, double> phase_peaks;
  double allocator = 0;  // room for the gaps between torch's blocks
  double context = 0;    // outside torch's allocator

  double needed() const { return peak.total() + allocator + context; }
};

// What one stage of the model does to memory, each relative to what came before.
struct Stage {
  Weights weights;
  Usage forward_peak;
  Usage kept;
  Usage released;  // when the whole forward pass ends
  Usage backward_peak;
  Usage backward_change;
  double largest_tensor = 0;
};

// Traces each kind of layer once, and plays a step from those traces.
class Estimator {
public:
  Estimator(const Architecture& model, const FitKnowledge& knowledge)
      : m_model(model), m_knowledge(knowledge) {}

  const Architecture& model() const { return m_model; }
  const FitKnowledge& knowledge() const { return m_knowledge; }
  double parameters();
  // Whether the attention heads can be dealt out to this many GPUs.
  bool divides_among(std::int64_t gpus) const;
  Estimate estimate(const Workload& workload);

private:
  struct Trace {
    Computation computation;
    std::vector<Stage> stages;
    std::vector<std::size_t> order;  // embedding, layers, head
  };

  const Trace& trace(const Computation& computation);

  const Architecture& m_model;
  const FitKnowledge& m_knowledge;
  std::vector<Trace> m_traces;
};

}  // namespace gpuready::fit
