#pragma once

// torch's memory use follows from three rules: a tensor lives while a variable or the autograd graph refers
// to it, each operation saves certain tensors for its backward pass, and that pass runs the operations in
// reverse. The tape applies those rules to tensors that have a size but no content.

#include <memory>
#include <vector>

#include "fit/memory_usage.h"

namespace gpuready::fit {

constexpr int k_bf16 = 2;
constexpr int k_fp32 = 4;

class Tape;

class Allocation {
public:
  Allocation(Tape& tape, MemoryPart part, double bytes);
  Allocation(const Allocation&) = delete;
  ~Allocation();

  double bytes() const { return m_bytes; }

private:
  Tape& m_tape;
  MemoryPart m_part;
  double m_bytes;
};

// Views share their memory. A parameter has none, because weights are counted separately.
struct Tensor {
  std::shared_ptr<Allocation> memory;
  double elements = 0;
  int itemsize = 0;  // bytes for each element
  int node = -1;     // in the graph, if a gradient flows here

  bool needs_gradient() const { return node >= 0; }
  double bytes() const { return elements * itemsize; }
};

enum class Gradient {
  fresh,      // a new tensor of each input's shape
  shared,     // the result's own gradient, or a view of it
  broadcast,  // computed at the result's size and type, then reduced to the input's
  joined,     // fresh, from the gradients of all the views that split the result
};

struct Operation {
  std::vector<Tensor> inputs;
  double elements = 0;
  int itemsize = 0;
  std::vector<Tensor> saved;
  bool saves_result = false;
  Gradient gradient = Gradient::fresh;
  double backward_scratch = 0;  // bytes
};

enum class Saves { nothing, input, result };

// Its tensors must not outlive it.
class Tape {
public:
  Tape() = default;
  Tape(const Tape&) = delete;

  Tensor allocate(double elements, int itemsize);
  // A trainable weight. The tape counts only its gradient, which is never freed.
  Tensor parameter(double elements, int itemsize);
  // Makes `tensor` a leaf of the graph that needs a gradient, which an earlier stage will receive.
  Tensor track(Tensor tensor);
  Tensor apply(Operation operation);
  void backward(int node, Tensor gradient);

  Tensor cast(const Tensor& x, int itemsize);
  // `scratch` counts the temporaries of the backward pass, in tensors like x.
  Tensor map(const Tensor& x, Saves saves, double scratch = 0);
  Tensor add(const Tensor& a, const Tensor& b);
  // `elements` is for a result that is larger than both operands.
  Tensor multiply(const Tensor& a, const Tensor& b, double elements = 0);
  // A matrix product, with operands of one type.
  Tensor product(const Tensor& a, const Tensor& b, double elements);
  // Indexing, repeating or copying: a new tensor, with nothing large saved.
  Tensor gather(const Tensor& x, double elements);
  Tensor sum(const Tensor& x, double elements);
  Tensor concatenate(const Tensor& a, const Tensor& b);
  Tensor slice(const Tensor& x, double elements);
  std::vector<Tensor> split(const Tensor& x, const std::vector<double>& sizes);

  // Keeps a tensor until the model's forward pass has ended.
  void hold(const Tensor& tensor) { m_held.push_back(tensor); }
  void release_held() { m_held.clear(); }
  // Counts memory that is never freed.
  void keep(MemoryPart part, double bytes);

  // Later allocations count towards this part.
  void label(MemoryPart part) { m_part = part; }
  // When off, nothing is saved for a backward pass, as under torch.no_grad().
  void record(bool on) { m_recording = on; }
  bool is_recording() const { return m_recording; }
  const MemoryUsage& live() const { return m_live; }
  // The highest use since the last call.
  MemoryUsage take_peak();
  double largest_tensor() const { return m_largest; }

private:
  friend class Allocation;

  struct Edge {
    int node;
    double elements;
    int itemsize;
  };
  struct Node {
    std::vector<Edge> inputs;
    std::vector<Tensor> saved;
    std::vector<Tensor> gradients;
    Gradient rule = Gradient::fresh;
    double scratch = 0;
    MemoryPart part = MemoryPart::activations;
    bool is_parameter = false;
  };

  int add_node(const std::vector<Tensor>& inputs, Gradient rule);
  std::vector<Tensor> differentiate(Node& node);
  void accumulate_gradient(int node, Tensor gradient);

  MemoryUsage m_live;
  MemoryUsage m_peak;
  double m_peak_total = 0;
  double m_largest = 0;
  MemoryPart m_part = MemoryPart::activations;
  bool m_recording = true;
  // Declared last, so that their tensors are freed while the counts above still exist.
  std::vector<Node> m_nodes;
  std::vector<Tensor> m_held;
};

}  // namespace gpuready::fit
