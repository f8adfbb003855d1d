// Mamba's layers. Without mamba-ssm's kernels, transformers runs them as plain torch operations that store
// every state, which takes many times the memory.

#include <cmath>

#include "fit/forward_pass.h"

namespace gpuready::fit {

Tensor ForwardPass::convolve(const Tensor& x) {
  const StateSpaceShape& shape = m_model.state_space;
  const double channels = std::round(x.elements / m_tokens);
  const Tensor filters = weight(channels * shape.kernel);
  if (shape.convolution_bias) {
    weight(channels);
  }
  if (!m_run.trains()) {
    const double states = shape.width * shape.state * k_fp32 + channels * shape.kernel * m_itemsize;
    m_tape.keep(MemoryPart::kv_cache, static_cast<double>(m_run.batch) * states);
  }
  const Tensor input = autocast(m_tape.cast(x, m_itemsize));
  Tensor h = m_tape.apply({.inputs = {input, filters},
                           .elements = x.elements,
                           .itemsize = k_bf16,
                           .saved = {input},
                           .backward_scratch = x.bytes()});
  return m_run.state_space_kernels ? h : m_tape.map(h, Saves::input);
}

Tensor ForwardPass::scan_step_by_step(const Tensor& x, const Tensor& step, const Tensor& b, const Tensor& c) {
  const StateSpaceShape& shape = m_model.state_space;
  const double states = x.elements * shape.state;
  const Tensor rates = m_tape.cast(weight(shape.width * shape.state), k_fp32);
  Tensor interval = m_tape.map(step, Saves::nothing);
  interval = m_tape.map(autocast_to_fp32(interval), Saves::input);
  const Tensor decay = m_tape.map(m_tape.multiply(rates, interval, states), Saves::result);
  const Tensor gain = m_tape.multiply(interval, m_tape.cast(b, k_fp32), states);
  const Tensor input = m_tape.multiply(gain, m_tape.cast(x, k_fp32));
  // The loop saves each state in fp32 and in bf16, and each step's gradient is scattered into a whole tensor.
  const Tensor history =
      m_tape.allocate(decay.needs_gradient() && m_tape.is_recording() ? states : 0, k_fp32 + k_bf16);
  const Tensor outputs = m_tape.allocate(x.elements, k_bf16);
  Tensor result = m_tape.apply({.inputs = {decay, input, c},
                                .elements = x.elements,
                                .itemsize = k_bf16,
                                .saved = {decay, history, c},
                                .backward_scratch = states * k_fp32});
  return m_tape.add(result, m_tape.multiply(x, m_tape.cast(weight(shape.width), k_fp32)));
}

Tensor ForwardPass::mamba(const Tensor& x) {
  const StateSpaceShape& shape = m_model.state_space;
  const double size = m_tokens * shape.width;
  const auto halves = m_tape.split(linear(x, 2 * shape.width, shape.bias), {size, size});
  const Tensor h = convolve(halves[0]);
  auto terms = m_tape.split(linear(m_tape.gather(h, size), shape.step_rank + 2 * shape.state, false),
                            {m_tokens * shape.step_rank, m_tokens * shape.state, m_tokens * shape.state});
  if (shape.inner_norms) {
    for (Tensor& term : terms) {
      term = normalize(term, std::round(term.elements / m_tokens));
    }
  }
  const Tensor step = multiply_matrices(terms[0], weight((shape.step_rank + 1) * shape.width), size);
  Tensor result;
  if (m_run.state_space_kernels) {
    const Tensor own = weight(shape.width * (shape.state + 1));
    result = m_tape.apply({{h, step, halves[1], terms[1], terms[2], own},
                           size,
                           k_bf16,
                           {h, step, halves[1], m_tape.allocate(size, k_bf16)}});
  } else {
    result = scan_step_by_step(h, step, terms[1], terms[2]);
    result = m_tape.multiply(result, m_tape.map(halves[1], Saves::input));
  }
  return linear(m_tape.cast(result, x.itemsize), m_model.hidden, shape.bias);
}

// (a * b).sum(), which stores every product before it sums them.
Tensor ForwardPass::contract(const Tensor& a, const Tensor& b, double products, double elements) {
  return m_tape.sum(m_tape.multiply(a, b, products), elements);
}

Tensor ForwardPass::scan_in_chunks(const Tensor& x, const Tensor& step, const Tensor& b, const Tensor& c) {
  const StateSpaceShape& shape = m_model.state_space;
  const auto batch = static_cast<double>(m_run.batch);
  const double chunks = std::ceil(static_cast<double>(m_run.sequence) / shape.chunk);
  const double padded = batch * chunks * shape.chunk;
  const double pairs = padded * shape.chunk * shape.heads;
  const double outputs = padded * shape.width;
  const double state = batch * shape.width * shape.state;

  const Tensor interval = m_tape.cast(step, k_fp32);
  Tensor h = m_tape.cast(x, k_fp32);
  const Tensor wide_b = m_tape.gather(m_tape.cast(b, k_fp32), padded * shape.heads * shape.state);
  const Tensor wide_c = m_tape.gather(m_tape.cast(c, k_fp32), wide_b.elements);
  const Tensor skip = m_tape.multiply(weight(shape.heads), m_tape.gather(h, outputs));
  h = m_tape.multiply(h, interval);
  h = m_tape.gather(h, outputs);

  const Tensor decay = m_tape.map(m_tape.gather(interval, pairs), Saves::result, 1);
  const Tensor scores = contract(wide_c, wide_b, pairs * shape.state, pairs);
  const Tensor masked = contract(scores, decay, pairs, pairs);
  const Tensor within = contract(masked, h, outputs * shape.chunk, outputs);
  const Tensor decayed_b = m_tape.multiply(wide_b, interval);
  Tensor states = contract(decayed_b, h, outputs * shape.state, chunks * state);
  states = m_tape.gather(states, (chunks + 1) * state);
  states = contract(interval, states, (chunks + 1) * states.elements, states.elements);
  const Tensor products = m_tape.multiply(wide_c, states, outputs * shape.state);
  const Tensor across = m_tape.multiply(m_tape.sum(products, outputs), interval);
  Tensor result = m_tape.add(within, across);
  result = m_tape.add(result, skip);
  return m_tape.slice(result, x.elements);
}

Tensor ForwardPass::mamba2(const Tensor& x) {
  const StateSpaceShape& shape = m_model.state_space;
  const double size = m_tokens * shape.width;
  const double keys = m_tokens * shape.groups * shape.state;
  const double projected = 2 * shape.width + 2 * shape.groups * shape.state + shape.heads;
  const auto parts =
      m_tape.split(linear(x, projected, shape.bias), {size, size + 2 * keys, m_tokens * shape.heads});
  const auto terms = m_tape.split(convolve(parts[1]), {size, keys, keys});
  const Tensor step = m_tape.add(parts[2], weight(2 * shape.heads));
  Tensor result;
  if (m_run.state_space_kernels) {
    // The kernels keep one fp32 state for each chunk, and make them again for the backward pass.
    const Tensor states = m_tape.allocate(size * shape.state / shape.chunk, k_fp32);
    result = m_tape.apply(
        {.inputs = {terms[0], terms[1], terms[2], parts[0], step, weight(shape.heads + shape.width)},
         .elements = size,
         .itemsize = k_bf16,
         .saved = {terms[0], parts[0], m_tape.allocate(size, k_bf16)},
         .backward_scratch = 3 * states.bytes()});
  } else {
    result = scan_in_chunks(terms[0], step, terms[1], terms[2]);
    result = m_tape.multiply(result, m_tape.map(m_tape.cast(parts[0], k_fp32), Saves::input));
    result = normalize(result, shape.width);
  }
  return linear(m_tape.cast(result, x.itemsize), m_model.hidden, shape.bias);
}

}  // namespace gpuready::fit
