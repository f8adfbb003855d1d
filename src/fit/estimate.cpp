#include "fit/estimate.h"

#include "util/ranges.h"

namespace gpuready::fit {
namespace {

enum class StagePosition { embedding, first_layer, layer, head };

StageMemory trace_stage(const Architecture& model, const Computation& run, StagePosition position,
                        const LayerKind& kind = {}) {
  Tape tape;
  ForwardPass pass(tape, model, run);
  const auto forward = [&](const Tensor& input) {
    if (position == StagePosition::embedding) {
      return pass.embed();
    }
    return position == StagePosition::head ? pass.head(input) : pass.layer(kind, input);
  };
  const bool recomputes =
      run.checkpointing && (position == StagePosition::first_layer || position == StagePosition::layer);
  Tensor input = position == StagePosition::embedding ? Tensor() : pass.hidden_state();
  // Checkpointing makes even frozen embeddings ask for a gradient.
  if (position != StagePosition::first_layer || run.mode == Mode::full || run.checkpointing) {
    input = tape.track(input);
  }
  // A rotary model's forward() keeps its embeddings in a variable.
  if (position == StagePosition::first_layer && model.learned_positions == 0 && model.attention.heads > 0) {
    tape.hold(input);
  }

  StageMemory stage;
  MemoryUsage before = tape.take_peak();
  tape.record(run.trains() && !recomputes);
  Tensor output = forward(input);
  stage.weights = pass.weights();
  stage.forward_peak = tape.take_peak().minus(before);
  if (!recomputes) {
    input = {};
  }
  stage.kept = tape.live().minus(before);
  before = tape.live();
  tape.release_held();
  stage.released = tape.live().minus(before);

  if (run.trains() && (recomputes || output.needs_gradient())) {
    output.memory.reset();
    Tensor gradient = tape.allocate(output.elements, output.itemsize);
    tape.take_peak();
    before = tape.live();
    if (recomputes) {
      tape.record(true);
      output.node = forward(input).node;
      tape.release_held();
    }
    tape.backward(output.node, std::move(gradient));
    input = {};
    stage.backward_peak = tape.take_peak().minus(before);
    stage.backward_change = tape.live().minus(before);
  }
  stage.largest_tensor = tape.largest_tensor();
  return stage;
}

// Simulates any step but the first, so the optimizer's state already exists.
class StepSimulation {
public:
  StepSimulation(std::vector<const StageMemory*> stages, const Workload& workload,
                 const FitKnowledge& knowledge)
      : m_stages(std::move(stages)), m_workload(workload), m_knowledge(knowledge) {
    for (const StageMemory* stage : m_stages) {
      m_weights.bytes += stage->weights.bytes;
      m_weights.trainable += stage->weights.trainable;
      m_weights.trainable_bytes += stage->weights.trainable_bytes;
    }
  }

  Estimate run() {
    m_estimate.trainable = m_weights.trainable;
    load();
    forward();
    if (m_workload.trains()) {
      backward();
      MemoryUsage temporaries;
      temporaries[MemoryPart::optimizer] =
          optimizer().temporary_copies * m_weights.trainable_bytes * fraction_kept(Sharding::zero1);
      record_peak(Phase::optimizer, temporaries);
    }
    return m_estimate;
  }

private:
  const OptimizerKind& optimizer() const { return m_knowledge.optimizer.at(m_workload.optimizer); }
  bool shards(Sharding from) const { return m_workload.replicas() > 1 && m_workload.sharding >= from; }
  double fraction_kept(Sharding from) const { return shards(from) ? 1 / m_workload.replicas() : 1; }
  bool accumulates() const { return m_workload.accumulation > 1; }

  void record_peak(Phase phase, const MemoryUsage& extra) {
    const MemoryUsage usage = m_live.plus(extra);
    double& highest = m_estimate.phase_peaks[phase];
    highest = std::max(highest, usage.total());
    if (usage.total() > m_estimate.peak.total()) {
      m_estimate.peak = usage;
      m_estimate.phase = phase;
    }
  }

  void load() {
    m_live[MemoryPart::weights] = m_weights.bytes * fraction_kept(Sharding::fsdp);
    m_live[MemoryPart::buffers] = m_knowledge.overhead.workspace_mib * k_mib;
    if (!m_workload.trains()) {
      return;
    }
    m_live[MemoryPart::optimizer] = (optimizer().state_copies * m_weights.trainable_bytes +
                                     optimizer().state_bytes * m_weights.trainable) *
                                    fraction_kept(Sharding::zero1);
    m_live[MemoryPart::gradients] =
        accumulates() ? m_weights.trainable_bytes * fraction_kept(Sharding::zero2) : 0;
    if (shards(Sharding::fsdp)) {
      // The embedding and the head belong to the root module, which stays gathered.
      m_live[MemoryPart::buffers] += m_stages.front()->weights.bytes + m_stages.back()->weights.bytes;
    } else if (m_workload.replicas() > 1 && !shards(Sharding::zero2)) {
      // DistributedDataParallel's buckets are a second copy of the gradients.
      m_live[MemoryPart::buffers] += m_weights.trainable_bytes;
    }
  }

  // FSDP needs twice a layer's weights: the all-gather buffer and its unpacked copy, or this layer and the
  // prefetched next one.
  MemoryUsage with_gathered(MemoryUsage usage, const StageMemory* stage) const {
    if (shards(Sharding::fsdp) && stage != m_stages.front() && stage != m_stages.back()) {
      usage[MemoryPart::buffers] += 2 * stage->weights.bytes;
    }
    return usage;
  }

  Phase phase_of(const StageMemory* stage, Phase otherwise) const {
    return stage == m_stages.back() && m_workload.trains() ? Phase::loss : otherwise;
  }

  void forward() {
    for (const StageMemory* stage : m_stages) {
      record_peak(phase_of(stage, Phase::forward), with_gathered(stage->forward_peak, stage));
      m_live = m_live.plus(stage->kept);
    }
    for (const StageMemory* stage : m_stages) {
      m_live = m_live.plus(stage->released);
    }
  }

  void backward() {
    // Sharded gradients are packed into a buffer and reduced layer by layer; the root's wait until the end.
    const double kept = accumulates() ? 0 : fraction_kept(Sharding::zero2);
    double root_gradients = 0;
    MemoryUsage reducing;
    for (auto at = m_stages.rbegin(); at != m_stages.rend(); ++at) {
      const StageMemory* stage = *at;
      record_peak(phase_of(stage, Phase::backward),
                  with_gathered(stage->backward_peak.plus(reducing), stage));
      m_live = m_live.plus(stage->backward_change);
      const double gradients = stage->backward_change[MemoryPart::gradients];
      if (stage == m_stages.front() || stage == m_stages.back()) {
        root_gradients += gradients;
      } else {
        m_live[MemoryPart::gradients] -= gradients * (1 - kept);
        reducing[MemoryPart::buffers] = shards(Sharding::zero2) ? gradients : 0;
      }
    }
    reducing[MemoryPart::buffers] = shards(Sharding::zero2) ? root_gradients : 0;
    record_peak(Phase::backward, reducing);
    m_live[MemoryPart::gradients] = m_weights.trainable_bytes * fraction_kept(Sharding::zero2);
  }

  std::vector<const StageMemory*> m_stages;
  const Workload& m_workload;
  const FitKnowledge& m_knowledge;
  Weights m_weights;
  MemoryUsage m_live;
  Estimate m_estimate;
};

}  // namespace

const Estimator::Trace& Estimator::trace(const Computation& computation) {
  if (const Trace* known =
          first(m_traces, [&](const Trace& each) { return each.computation == computation; })) {
    return *known;
  }
  Trace trace{computation,
              {trace_stage(m_model, computation, StagePosition::embedding),
               trace_stage(m_model, computation, StagePosition::first_layer, m_model.layers.front())},
              {0, 1}};
  std::vector<LayerKind> kinds;
  for (auto layer = m_model.layers.begin() + 1; layer != m_model.layers.end(); ++layer) {
    if (!has(kinds, *layer)) {
      kinds.push_back(*layer);
      trace.stages.push_back(trace_stage(m_model, computation, StagePosition::layer, *layer));
    }
    trace.order.push_back(2 + (std::find(kinds.begin(), kinds.end(), *layer) - kinds.begin()));
  }
  trace.order.push_back(trace.stages.size());
  trace.stages.push_back(trace_stage(m_model, computation, StagePosition::head));
  return m_traces.emplace_back(std::move(trace));
}

double Estimator::parameters() {
  const Trace& traced = trace({.mode = Mode::infer});
  double count = 0;
  for (const std::size_t stage : traced.order) {
    count += traced.stages[stage].weights.parameters;
  }
  return count;
}

bool Estimator::supports_tensor_parallel(std::int64_t gpus) const {
  const auto heads = static_cast<std::int64_t>(m_model.attention.heads);
  const auto kv_heads = static_cast<std::int64_t>(m_model.attention.kv_heads);
  return gpus == 1 || (heads > 0 && heads % gpus == 0 && (kv_heads % gpus == 0 || gpus % kv_heads == 0));
}

Estimate Estimator::estimate(const Workload& workload) {
  const Trace& traced = trace(workload);
  Estimate estimate =
      StepSimulation(mapped(traced.order, [&](std::size_t stage) { return &traced.stages[stage]; }), workload,
                     m_knowledge)
          .run();
  const Overheads& overhead = m_knowledge.overhead;
  double largest = 0;
  for (const StageMemory& stage : traced.stages) {
    largest = std::max(largest, stage.largest_tensor);
  }
  // Copies are counted as if each reached its peak at once.
  const auto copies = static_cast<double>(workload.copies);
  estimate.peak = MemoryUsage().plus(estimate.peak, copies);
  for (auto& [phase, bytes] : estimate.phase_peaks) {
    bytes *= copies;
  }
  estimate.allocator = overhead.allocator_share * estimate.peak.total() +
                       overhead.allocator_tensors * largest + overhead.allocator_mib * k_mib;
  const bool communicates = workload.trains() ? workload.gpus > 1 : workload.tensor_parallel > 1;
  estimate.context = (overhead.context_mib + (communicates ? overhead.nccl_mib : 0)) * k_mib;
  return estimate;
}

}  // namespace gpuready::fit
