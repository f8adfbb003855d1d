#include "fit/tape.h"

#include "util/ranges.h"

namespace gpuready::fit {

Allocation::Allocation(Tape& tape, MemoryPart part, double bytes)
    : m_tape(tape), m_part(part), m_bytes(bytes) {
  tape.keep(part, bytes);
  tape.m_largest = std::max(tape.m_largest, bytes);
}

Allocation::~Allocation() {
  m_tape.m_live[m_part] -= m_bytes;
}

void Tape::keep(MemoryPart part, double bytes) {
  m_live[part] += bytes;
  if (const double total = m_live.total(); total > m_peak_total) {
    m_peak = m_live;
    m_peak_total = total;
  }
}

MemoryUsage Tape::take_peak() {
  m_peak_total = m_live.total();
  return std::exchange(m_peak, m_live);
}

Tensor Tape::allocate(double elements, int itemsize) {
  return {std::make_shared<Allocation>(*this, m_part, elements * itemsize), elements, itemsize};
}

Tensor Tape::parameter(double elements, int itemsize) {
  Tensor tensor = track({nullptr, elements, itemsize});
  m_nodes.back().is_parameter = true;
  return tensor;
}

Tensor Tape::track(Tensor tensor) {
  tensor.node = static_cast<int>(m_nodes.size());
  m_nodes.emplace_back();
  return tensor;
}

int Tape::add_node(const std::vector<Tensor>& inputs, Gradient rule) {
  Node node{.rule = rule, .part = m_part};
  for (const Tensor& input : inputs) {
    if (m_recording && input.needs_gradient()) {
      node.inputs.push_back({input.node, input.elements, input.itemsize});
    }
  }
  if (node.inputs.empty()) {
    return -1;
  }
  m_nodes.push_back(std::move(node));
  return static_cast<int>(m_nodes.size()) - 1;
}

Tensor Tape::apply(Operation operation) {
  Tensor result = allocate(operation.elements, operation.itemsize);
  result.node = add_node(operation.inputs, operation.gradient);
  if (result.needs_gradient()) {
    Node& node = m_nodes.back();
    node.saved = std::move(operation.saved);
    node.scratch = operation.backward_scratch;
    if (operation.saves_result) {
      node.saved.push_back(result);
    }
  }
  return result;
}

std::vector<Tensor> Tape::differentiate(Node& node) {
  std::vector<Tensor> incoming = std::move(node.gradients);
  std::vector<Tensor> results;
  results.reserve(node.inputs.size());
  {
    const Allocation scratch(*this, m_part, node.scratch);
    const Tensor& own = incoming.front();
    for (const Edge& input : node.inputs) {
      if (node.rule == Gradient::shared) {
        results.push_back({own.memory, input.elements, own.itemsize});
      } else if (node.rule == Gradient::broadcast) {
        results.push_back(allocate(own.elements, own.itemsize));
      } else {
        results.push_back(allocate(input.elements, input.itemsize));
      }
    }
  }
  incoming.clear();
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Edge& input = node.inputs[i];
    if (results[i].elements != input.elements || results[i].itemsize != input.itemsize) {
      results[i] = allocate(input.elements, input.itemsize);
    }
  }
  return results;
}

void Tape::accumulate_gradient(int node, Tensor gradient) {
  std::vector<Tensor>& gradients = m_nodes[node].gradients;
  if (m_nodes[node].is_parameter) {
    gradient.memory.reset();
    keep(MemoryPart::gradients, gradient.bytes());
  } else if (gradients.empty() || m_nodes[node].rule == Gradient::joined) {
    gradients.push_back(std::move(gradient));
  } else if (Tensor& total = gradients.front();
             total.memory.use_count() > 1 || total.memory->bytes() != total.bytes()) {
    // Only a gradient that owns its memory is summed in place.
    total = allocate(total.elements, total.itemsize);
  }
}

void Tape::backward(int node, Tensor gradient) {
  accumulate_gradient(node, std::move(gradient));
  for (int at = node; at >= 0; --at) {
    Node& current = m_nodes[at];
    if (current.gradients.empty() || current.inputs.empty()) {
      current.saved.clear();
      continue;
    }
    m_part = current.part;
    std::vector<Tensor> results = differentiate(current);
    current.saved.clear();
    for (std::size_t i = 0; i < results.size(); ++i) {
      accumulate_gradient(current.inputs[i].node, std::move(results[i]));
    }
  }
}

Tensor Tape::cast(const Tensor& x, int itemsize) {
  return x.itemsize == itemsize ? x : apply({{x}, x.elements, itemsize});
}

Tensor Tape::map(const Tensor& x, Saves saves, double scratch) {
  return apply({.inputs = {x},
                .elements = x.elements,
                .itemsize = x.itemsize,
                .saved = {saves == Saves::input ? x : Tensor()},
                .saves_result = saves == Saves::result,
                .backward_scratch = scratch * x.bytes()});
}

Tensor Tape::add(const Tensor& a, const Tensor& b) {
  return apply({.inputs = {a, b},
                .elements = std::max(a.elements, b.elements),
                .itemsize = std::max(a.itemsize, b.itemsize),
                .gradient = Gradient::shared});
}

Tensor Tape::multiply(const Tensor& a, const Tensor& b, double elements) {
  return apply({.inputs = {a, b},
                .elements = std::max({elements, a.elements, b.elements}),
                .itemsize = std::max(a.itemsize, b.itemsize),
                .saved = {b.needs_gradient() ? a : Tensor(), a.needs_gradient() ? b : Tensor()},
                .gradient = Gradient::broadcast});
}

Tensor Tape::product(const Tensor& a, const Tensor& b, double elements) {
  return apply(
      {{a, b}, elements, a.itemsize, {b.needs_gradient() ? a : Tensor(), a.needs_gradient() ? b : Tensor()}});
}

Tensor Tape::gather(const Tensor& x, double elements) {
  return apply({{x}, elements, x.itemsize});
}

Tensor Tape::sum(const Tensor& x, double elements) {
  return apply({.inputs = {x}, .elements = elements, .itemsize = x.itemsize, .gradient = Gradient::shared});
}

Tensor Tape::concatenate(const Tensor& a, const Tensor& b) {
  return apply({.inputs = {a, b},
                .elements = a.elements + b.elements,
                .itemsize = std::max(a.itemsize, b.itemsize),
                .gradient = Gradient::shared});
}

Tensor Tape::slice(const Tensor& x, double elements) {
  return {x.memory, elements, x.itemsize, add_node({x}, Gradient::fresh)};
}

std::vector<Tensor> Tape::split(const Tensor& x, const std::vector<double>& sizes) {
  const int node = add_node({x}, Gradient::joined);
  // A node of its own for each view, where the gradients of that view's uses are summed.
  return mapped(sizes, [&](double elements) {
    return Tensor{x.memory, elements, x.itemsize,
                  add_node({{nullptr, elements, x.itemsize, node}}, Gradient::shared)};
  });
}

}  // namespace gpuready::fit
