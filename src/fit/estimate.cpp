#include "fit/estimate.h"

#include <functional>

#include "util/ranges.h"

namespace gpuready::fit {
namespace {

enum class Place { embedding, first_layer, layer, head };

Stage trace_stage(const Architecture& model, const Computation& run, Place place,
                  const LayerKind& kind = {}) {
  Tape tape;
  Network network(tape, model, run);
  const auto forward = [&](const Tensor& input) {
    return place == Place::embedding ? network.embed()
           : place == Place::head    ? network.head(input)
                                     : network.layer(kind, input);
  };
  const bool recomputes = run.checkpointing && (place == Place::first_layer || place == Place::layer);
  Tensor input = place == Place::embedding ? Tensor() : network.hidden_state();
  // Checkpointing makes even frozen embeddings ask for a gradient.
  if (place != Place::first_layer || run.mode == Mode::full || run.checkpointing) {
    input = tape.track(input);
  }
  // A rotary model's forward() keeps its embeddings in a variable.
  if (place == Place::first_layer && model.learned_positions == 0 && model.attention.heads > 0) {
    tape.hold(input);
  }

  Stage stage;
  Usage before = tape.take_peak();
  tape.record(run.trains() && !recomputes);
  Tensor output = forward(input);
  stage.weights = network.weights();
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
    Tensor gradient = tape.allocate(output.elements, output.width);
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

// Plays a step once the optimizer has its state, which is every step but the first.
class StepTimeline {
public:
  StepTimeline(std::vector<const Stage*> stages, const Workload& workload, const FitKnowledge& knowledge)
      : m_stages(std::move(stages)),
        m_workload(workload),
        m_knowledge(knowledge),
        m_replicas(workload.trains()
                       ? static_cast<double>(workload.gpus) / static_cast<double>(workload.tensor_parallel)
                       : 1) {
    for (const Stage* stage : m_stages) {
      m_weights.bytes += stage->weights.bytes;
      m_weights.trainable += stage->weights.trainable;
      m_weights.trainable_bytes += stage->weights.trainable_bytes;
    }
  }

  Estimate play() {
    m_estimate.trainable = m_weights.trainable;
    load();
    forward();
    if (m_workload.trains()) {
      backward();
      Usage temporaries;
      temporaries[Part::optimizer] =
          optimizer().temporary_copies * m_weights.trainable_bytes * share(Sharding::zero1);
      visit(Phase::optimizer, temporaries);
    }
    return m_estimate;
  }

private:
  const OptimizerKind& optimizer() const { return m_knowledge.optimizer.at(m_workload.optimizer); }
  bool shards(Sharding from) const { return m_replicas > 1 && m_workload.sharding >= from; }
  double share(Sharding from) const { return shards(from) ? 1 / m_replicas : 1; }
  bool accumulates() const { return m_workload.accumulation > 1; }

  void visit(Phase phase, const Usage& extra) {
    const Usage usage = m_live.plus(extra);
    double& highest = m_estimate.phase_peaks[phase];
    highest = std::max(highest, usage.total());
    if (usage.total() > m_estimate.peak.total()) {
      m_estimate.peak = usage;
      m_estimate.phase = phase;
    }
  }

  void load() {
    m_live[Part::weights] = m_weights.bytes * share(Sharding::fsdp);
    m_live[Part::buffers] = m_knowledge.overhead.workspace_mib * k_mib;
    if (!m_workload.trains()) {
      return;
    }
    m_live[Part::optimizer] = (optimizer().state_copies * m_weights.trainable_bytes +
                               optimizer().state_bytes * m_weights.trainable) *
                              share(Sharding::zero1);
    m_live[Part::gradients] = accumulates() ? m_weights.trainable_bytes * share(Sharding::zero2) : 0;
    if (shards(Sharding::fsdp)) {
      // The embedding and the head belong to the root module, which stays gathered.
      m_live[Part::buffers] += m_stages.front()->weights.bytes + m_stages.back()->weights.bytes;
    } else if (m_replicas > 1 && !shards(Sharding::zero2)) {
      // DistributedDataParallel's buckets are a second copy of the gradients.
      m_live[Part::buffers] += m_weights.trainable_bytes;
    }
  }

  // FSDP holds a layer twice, as received and as unpacked, or beside the next one that it is fetching.
  Usage with_gathered(Usage usage, const Stage* stage) const {
    if (shards(Sharding::fsdp) && stage != m_stages.front() && stage != m_stages.back()) {
      usage[Part::buffers] += 2 * stage->weights.bytes;
    }
    return usage;
  }

  Phase phase_of(const Stage* stage, Phase otherwise) const {
    return stage == m_stages.back() && m_workload.trains() ? Phase::loss : otherwise;
  }

  void forward() {
    for (const Stage* stage : m_stages) {
      visit(phase_of(stage, Phase::forward), with_gathered(stage->forward_peak, stage));
      m_live = m_live.plus(stage->kept);
    }
    for (const Stage* stage : m_stages) {
      m_live = m_live.plus(stage->released);
    }
  }

  void backward() {
    // Sharded gradients are packed into a buffer and reduced layer by layer; the root's wait until the end.
    const double kept = accumulates() ? 0 : share(Sharding::zero2);
    double root_gradients = 0;
    Usage reducing;
    for (auto at = m_stages.rbegin(); at != m_stages.rend(); ++at) {
      const Stage* stage = *at;
      visit(phase_of(stage, Phase::backward), with_gathered(stage->backward_peak.plus(reducing), stage));
      m_live = m_live.plus(stage->backward_change);
      const double gradients = stage->backward_change[Part::gradients];
      if (stage == m_stages.front() || stage == m_stages.back()) {
        root_gradients += gradients;
      } else {
        m_live[Part::gradients] -= gradients * (1 - kept);
        reducing[Part::buffers] = shards(Sharding::zero2) ? gradients : 0;
      }
    }
    reducing[Part::buffers] = shards(Sharding::zero2) ? root_gradients : 0;
    visit(Phase::backward, reducing);
    m_live[Part::gradients] = m_weights.trainable_bytes * share(Sharding::zero2);
  }

  std::vector<const Stage*> m_stages;
  const Workload& m_workload;
  const FitKnowledge& m_knowledge;
  double m_replicas;
  Weights m_weights;
  Usage m_live;
  Estimate m_estimate;
};

}  // namespace

const Estimator::Trace& Estimator::trace(const Computation& computation) {
  if (const Trace* known =
          first(m_traces, [&](const Trace& each) { return each.computation == computation; })) {
    return *known;
  }
  Trace trace{computation,
              {trace_stage(m_model, computation, Place::embedding),
               trace_stage(m_model, computation, Place::first_layer, m_model.layers.front())},
              {0, 1}};
  std::vector<LayerKind> kinds;
  for (auto layer = m_model.layers.begin() + 1; layer != m_model.layers.end(); ++layer) {
    if (!has(kinds, *layer)) {
      kinds.push_back(*layer);
      trace.stages.push_back(trace_stage(m_model, computation, Place::layer, *layer));
    }
    trace.order.push_back(2 + (std::find(kinds.begin(), kinds.end(), *layer) - kinds.begin()));
  }
  trace.order.push_back(trace.stages.size());
  trace.stages.push_back(trace_stage(m_model, computation, Place::head));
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

bool Estimator::divides_among(std::int64_t gpus) const {
  const auto heads = static_cast<std::int64_t>(m_model.attention.heads);
  const auto kv_heads = static_cast<std::int64_t>(m_model.attention.kv_heads);
  return gpus == 1 || (heads > 0 && heads % gpus == 0 && (kv_heads % gpus == 0 || gpus % kv_heads == 0));
}

Estimate Estimator::estimate(const Workload& workload) {
  const Trace& traced = trace(workload);
  Estimate estimate =
      StepTimeline(mapped(traced.order, [&](std::size_t stage) { return &traced.stages[stage]; }), workload,
                   m_knowledge)
          .play();
  const Overheads& overhead = m_knowledge.overhead;
  double largest = 0;
  for (const Stage& stage : traced.stages) {
    largest = std::max(largest, stage.largest_tensor);
  }
  // Copies are counted as if each reached its peak at once.
  const auto copies = static_cast<double>(workload.copies);
  estimate.peak = Usage().plus(estimate.peak, copies);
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
