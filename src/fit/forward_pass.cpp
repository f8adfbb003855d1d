#include "fit/forward_pass.h"

#include <cmath>

namespace gpuready::fit {

ForwardPass::ForwardPass(Tape& tape, const Architecture& model, const Computation& run)
    : m_tape(tape),
      m_model(model),
      m_run(run),
      m_tokens(static_cast<double>(run.batch) * static_cast<double>(run.sequence)),
      m_itemsize(run.precision == Precision::mixed ? k_fp32 : k_bf16) {}

double ForwardPass::per_gpu(double size) const {
  return std::ceil(size / static_cast<double>(m_run.tensor_parallel));
}

Tensor ForwardPass::weight(double elements) {
  m_weights.parameters += elements;
  if (m_run.mode == Mode::full) {
    return trainable_weight(elements, m_itemsize);
  }
  m_weights.bytes += elements * m_itemsize;
  return {nullptr, elements, m_itemsize};
}

Tensor ForwardPass::trainable_weight(double elements, int itemsize) {
  m_weights.bytes += elements * itemsize;
  m_weights.trainable += elements;
  m_weights.trainable_bytes += elements * itemsize;
  return m_tape.parameter(elements, itemsize);
}

// One byte of scale for each block of 64, and one fp32 for each 256 of those, as in bitsandbytes' NF4.
void ForwardPass::count_quantized(double elements) {
  m_weights.parameters += elements;
  m_weights.bytes += elements * (static_cast<double>(m_run.weight_bits) / 8 + (1 + 4.0 / 256) / 64);
}

// Autocast copies an activation for each use, and caches its copy of a trainable weight.
Tensor ForwardPass::autocast(const Tensor& x) {
  if (m_run.precision != Precision::mixed) {
    return x;
  }
  Tensor copy = m_tape.cast(x, k_bf16);
  if (!x.memory && x.needs_gradient()) {
    m_tape.hold(copy);
  }
  return copy;
}

// For the operations that autocast runs in fp32.
Tensor ForwardPass::autocast_to_fp32(const Tensor& x) {
  return m_run.precision == Precision::mixed ? m_tape.cast(x, k_fp32) : x;
}

Tensor ForwardPass::multiply_matrices(const Tensor& x, const Tensor& matrix, double elements) {
  const Tensor right = autocast(matrix);
  return m_tape.product(autocast(x), right, elements);
}

// The weight is expanded to bf16 for each pass, and not saved.
Tensor ForwardPass::quantized_product(const Tensor& x, double weight_elements, double elements) {
  count_quantized(weight_elements);
  const Tensor input = m_tape.cast(x, k_bf16);
  Tensor expanded = m_tape.allocate(weight_elements, k_bf16);
  const Tensor result = m_tape.apply(
      {.inputs = {input}, .elements = elements, .itemsize = k_bf16, .backward_scratch = expanded.bytes()});
  expanded = {};
  return m_tape.cast(result, x.itemsize);
}

Tensor ForwardPass::linear(const Tensor& x, double outputs, bool bias) {
  const double inputs = std::round(x.elements / m_tokens);
  Tensor result = m_run.weight_bits < 16 ? quantized_product(x, inputs * outputs, m_tokens * outputs)
                                         : multiply_matrices(x, weight(inputs * outputs), m_tokens * outputs);
  if (bias) {
    weight(outputs);
  }
  if (!m_run.uses_lora()) {
    return result;
  }
  // peft keeps its adapters in fp32, so each of them saves an fp32 copy of its input.
  const auto rank = static_cast<double>(m_run.lora_rank);
  const int itemsize = result.itemsize;
  const bool quantized = m_run.weight_bits < 16;
  const Tensor input = m_tape.cast(x, k_fp32);
  Tensor change = multiply_matrices(input, trainable_weight(inputs * rank), m_tokens * rank);
  change = multiply_matrices(change, trainable_weight(rank * outputs), m_tokens * outputs);
  change = m_tape.map(change, Saves::nothing);
  if (quantized) {
    change = m_tape.cast(change, std::min(itemsize, change.itemsize));
  }
  result = m_tape.add(result, change);
  change = {};
  return m_tape.cast(result, itemsize);
}

Tensor ForwardPass::normalize(const Tensor& x, double size) {
  if (m_model.norm == NormKind::layer) {
    const Tensor input = autocast_to_fp32(x);
    return m_tape.apply({{input, weight(size), weight(size)}, x.elements, input.itemsize, {input}});
  }
  Tensor h = m_tape.cast(x, k_fp32);
  if (m_model.norm == NormKind::layer_unweighted) {
    h = m_tape.map(h, Saves::input);
    return m_tape.cast(h, x.itemsize);
  }
  const bool centres = m_model.norm == NormKind::layer_fp32;
  Tensor scale = centres ? m_tape.map(h, Saves::nothing) : h;
  scale = m_tape.map(scale, Saves::input, 2);
  scale = m_tape.gather(scale, x.elements / size);
  if (centres) {
    h = m_tape.map(h, Saves::nothing);
  }
  h = m_tape.multiply(h, scale);
  if (m_model.norm == NormKind::rms) {
    return m_tape.multiply(weight(size), m_tape.cast(h, x.itemsize));
  }
  h = m_tape.multiply(weight(size), h);
  return m_tape.cast(h, x.itemsize);
}

Tensor ForwardPass::dropout(const Tensor& x) {
  if (!m_model.dropout || !m_run.trains()) {
    return x;
  }
  return m_tape.apply({{x}, x.elements, x.itemsize, {m_tape.allocate(x.elements, 1)}});
}

Tensor ForwardPass::hidden_state() {
  return m_tape.allocate(m_tokens * m_model.hidden, m_model.fp32_residual ? k_fp32 : m_itemsize);
}

Tensor ForwardPass::embed() {
  const Tensor table = weight(m_model.vocabulary * m_model.embedding_width);
  weight(m_model.learned_positions * m_model.hidden);
  // No gradient reaches a vision tower in a step on text.
  m_weights.parameters += m_model.vision_parameters;
  m_weights.bytes += m_model.vision_parameters * m_itemsize;

  // A tied table already has the head's gradient. The new one is added to it: in place under autocast, and
  // otherwise into a third tensor, because the head's is a transposed view.
  Operation lookup{{table}, m_tokens * m_model.embedding_width, m_itemsize};
  if (m_model.tied && table.needs_gradient()) {
    lookup.inputs = {m_tape.parameter(0, m_itemsize)};
    lookup.backward_scratch = table.bytes() * (m_run.precision == Precision::mixed ? 1 : 2);
  }
  Tensor h = m_tape.apply(lookup);
  if (m_model.embedding_width != m_model.hidden) {
    h = linear(h, m_model.hidden, false);
  }
  if (m_model.learned_positions > 0) {
    m_tape.hold(h);
    h = m_tape.map(h, Saves::nothing);
  }
  h = dropout(h);
  const auto sequence = static_cast<double>(m_run.sequence);
  if (m_model.attention.window > 0 && sequence >= m_model.attention.window) {
    m_tape.keep(MemoryPart::activations, sequence * sequence);
  }
  return m_tape.cast(h, m_model.fp32_residual ? k_fp32 : m_itemsize);
}

Tensor ForwardPass::mix(const LayerKind& kind, const Tensor& x) {
  switch (kind.mixer) {
    case Mixer::mamba:
      return mamba(x);
    case Mixer::mamba2:
      return mamba2(x);
    default:
      return dropout(m_model.attention.latent ? latent_attention(x)
                                              : attention(x, kind.mixer == Mixer::sliding_attention));
  }
}

Tensor ForwardPass::feed_forward(const LayerKind& kind, const Tensor& x) {
  return dropout(kind.feed_forward == FeedForward::experts ? experts(x) : mlp(x, m_model.mlp.width));
}

Tensor ForwardPass::layer(const LayerKind& kind, const Tensor& input) {
  const auto before = [&](const Tensor& x) {
    return m_model.norm_before ? normalize(m_tape.cast(x, m_itemsize), m_model.hidden) : x;
  };
  const auto after = [&](const Tensor& x) { return m_model.norm_after ? normalize(x, m_model.hidden) : x; };
  if (m_model.parallel) {
    Tensor normal = before(input);
    const Tensor mixed = mix(kind, normal);
    if (!m_model.shared_norm) {
      normal = {};
      normal = before(input);
    }
    const Tensor fed = feed_forward(kind, normal);
    return m_tape.add(m_tape.add(mixed, fed), input);
  }
  Tensor residual = input;
  if (kind.mixer != Mixer::none) {
    Tensor h = before(residual);
    h = mix(kind, h);
    h = after(h);
    residual = m_tape.add(residual, h);
  }
  if (kind.feed_forward != FeedForward::none) {
    Tensor h = before(residual);
    h = feed_forward(kind, h);
    h = after(h);
    residual = m_tape.add(residual, h);
  }
  return residual;
}

Tensor ForwardPass::head(const Tensor& input) {
  Tensor h = m_model.final_norm ? normalize(input, m_model.hidden) : input;
  if (m_model.embedding_width != m_model.hidden) {
    h = linear(h, m_model.embedding_width, false);
  }
  h = m_tape.cast(h, m_itemsize);
  const double size = m_model.vocabulary * m_model.embedding_width;
  Tensor matrix{nullptr, size, m_itemsize};
  if (!m_model.tied) {
    matrix = weight(per_gpu(m_model.vocabulary) * m_model.embedding_width);
  } else if (m_run.mode == Mode::full) {
    matrix = m_tape.parameter(size, m_itemsize);
  }
  if (m_model.head_bias) {
    weight(m_model.vocabulary);
  }
  const double rows = m_run.trains() ? m_tokens : static_cast<double>(m_run.batch);
  const Tensor right = autocast(matrix);
  const Tensor left = m_run.trains() ? autocast(h) : Tensor{nullptr, 0, k_bf16};
  m_tape.label(MemoryPart::logits);
  Tensor logits = m_tape.product(left, right, rows * m_model.vocabulary);
  if (m_model.caps_logits) {
    logits = m_tape.map(logits, Saves::nothing);
    logits = m_tape.map(logits, Saves::result);
    logits = m_tape.map(logits, Saves::nothing);
  }
  if (!m_run.trains()) {
    return logits;
  }
  const Tensor exact = m_tape.cast(logits, k_fp32);
  return m_tape.gather(m_tape.map(exact, Saves::result), 1);
}

}  // namespace gpuready::fit
