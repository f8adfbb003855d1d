#include "fit/forward_pass.h"

namespace gpuready::fit {

Tensor ForwardPass::activate(const Tensor& x) {
  switch (m_model.mlp.activation) {
    case Activation::relu:
      return m_tape.map(x, Saves::result);
    case Activation::relu_squared:
      return m_tape.map(autocast_to_fp32(m_tape.map(x, Saves::result)), Saves::input, 2);
    case Activation::spelled_gelu: {
      // 0.5 * x * (1 + tanh(c * (x + 0.044715 * pow(x, 3))))
      const Tensor half = m_tape.map(x, Saves::nothing);
      Tensor inner = m_tape.map(autocast_to_fp32(x), Saves::input, 2);
      inner = m_tape.map(inner, Saves::nothing);
      inner = m_tape.add(x, inner);
      inner = m_tape.map(inner, Saves::result);
      inner = m_tape.map(inner, Saves::nothing);
      return m_tape.multiply(half, inner);
    }
    case Activation::clamped: {
      const Tensor clamped = m_tape.map(x, Saves::input);
      return m_tape.multiply(clamped, m_tape.map(clamped, Saves::result));
    }
    default:
      return m_tape.map(x, Saves::input);
  }
}

// For a gate and its values that come from one projection.
Tensor ForwardPass::activate_halves(const Tensor& x) {
  auto halves = m_tape.split(x, {x.elements / 2, x.elements / 2});
  if (m_model.mlp.activation == Activation::clamped) {
    halves[1] = m_tape.map(m_tape.map(halves[1], Saves::input), Saves::nothing);
  }
  return m_tape.multiply(activate(halves[0]), halves[1]);
}

Tensor ForwardPass::mlp(const Tensor& x, double width) {
  const MlpShape& shape = m_model.mlp;
  const bool fused = shape.gated && shape.fused_gate;
  Tensor h = linear(x, per_gpu(width) * (fused ? 2 : 1), shape.bias);
  if (fused) {
    return linear(activate_halves(h), m_model.hidden, shape.bias);
  }
  h = activate(h);
  if (shape.gated) {
    h = m_tape.multiply(h, linear(x, per_gpu(width), shape.bias));
  }
  return linear(h, m_model.hidden, shape.bias);
}

// Returns the routing weights: one for each token and each expert chosen for it.
Tensor ForwardPass::route(const Tensor& x) {
  const ExpertShape& shape = m_model.experts;
  Tensor matrix = weight(shape.count * m_model.hidden);
  if (m_run.uses_lora() && shape.accepts_lora) {
    const Tensor change =
        trainable_weight(static_cast<double>(m_run.lora_rank) * (shape.count + m_model.hidden));
    matrix = m_tape.apply({{change}, matrix.elements, matrix.itemsize});
  }
  if (shape.bias) {
    weight(shape.count);
  }
  Tensor scores =
      multiply_matrices(shape.routes_in_fp32 ? m_tape.cast(x, k_fp32) : x, matrix, m_tokens * shape.count);
  scores = m_tape.map(m_tape.cast(scores, k_fp32), Saves::result);
  // topk and the sorting that follows it save several tensors of 64-bit indices.
  constexpr int k_index_bytes = 40;
  const double choices = m_tokens * shape.active;
  return m_tape.apply(
      {{scores}, choices, shape.mixes_in_fp32 ? k_fp32 : k_bf16, {m_tape.allocate(choices, k_index_bytes)}});
}

// All experts' matrices are one tensor. peft adapts it by adding the adapters to a copy of the whole, and
// bitsandbytes does not quantise it.
Tensor ForwardPass::expert_weights(double inputs, double outputs, double rank) {
  const ExpertShape& shape = m_model.experts;
  const double elements = shape.count * inputs * outputs;
  if (shape.bias) {
    weight(shape.count * outputs);
  }
  if (m_run.weight_bits < 16 && !m_run.trains()) {
    count_quantized(elements);
    return {nullptr, elements, m_itemsize};
  }
  Tensor matrices = weight(elements);
  if (!m_run.uses_lora() || !shape.accepts_lora) {
    return matrices;
  }
  const Tensor factors = m_tape.cast(trainable_weight(shape.count * rank * (inputs + outputs)), m_itemsize);
  return m_tape.apply({{factors}, elements, m_itemsize, {factors}});
}

// transformers' grouped_mm path, in which sizes do not depend on the routing and autocast does not apply.
Tensor ForwardPass::run_experts(const Tensor& x, const Tensor& routing) {
  const ExpertShape& shape = m_model.experts;
  const double rows = m_tokens * shape.active;
  const double width = per_gpu(shape.width);
  const double projections = m_model.mlp.gated ? 2 : 1;
  const auto rank = static_cast<double>(m_run.lora_rank);
  const Tensor up = expert_weights(m_model.hidden, width * projections, rank * projections);
  const Tensor down = expert_weights(width, m_model.hidden, rank);

  const Tensor selected = m_tape.gather(x, rows * m_model.hidden);
  Tensor biases = m_tape.allocate(shape.bias ? rows * width * projections : 0, m_itemsize);
  Tensor h = m_tape.product(m_tape.cast(selected, m_itemsize), up, rows * width * projections);
  h = m_tape.map(h, Saves::nothing);
  h = m_model.mlp.gated ? activate_halves(h) : activate(h);
  biases = m_tape.allocate(shape.bias ? rows * m_model.hidden : 0, m_itemsize);
  h = m_tape.product(m_tape.cast(h, m_itemsize), down, rows * m_model.hidden);
  h = m_tape.map(h, Saves::nothing);
  Tensor weighted = m_tape.multiply(h, routing);
  weighted = m_tape.map(weighted, Saves::nothing, 1);
  return m_tape.cast(m_tape.sum(weighted, x.elements), x.itemsize);
}

Tensor ForwardPass::experts(const Tensor& x) {
  const ExpertShape& shape = m_model.experts;
  // Qwen's gated shared expert runs before the routed ones, and the others' after them.
  Tensor shared = shape.shared_gate ? mlp(x, shape.shared_width) : Tensor();
  const Tensor routing = route(x);
  Tensor routed = run_experts(x, routing);
  if (shape.shared_width == 0) {
    return routed;
  }
  shared = shape.shared_gate ? m_tape.multiply(linear(x, 1, false), shared) : mlp(x, shape.shared_width);
  return m_tape.add(routed, shared);
}

}  // namespace gpuready::fit
