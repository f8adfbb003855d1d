#pragma once

// torch's memory use follows from three rules: a tensor lives while a variable or the autograd graph refers
// to it, each operation saves certain tensors for its backward pass, and that pass runs the operations in
// reverse. The tape applies those rules to tensors that have a size but no content.

#include <memory>
#include <vector>

#include "fit/usage.h"

namespace gpuready::fit {

constexpr int k_bf16 = 2;
constexpr int k_fp32 = 4;

class Tape;

class Allocation {
public:
  Allocation(Tape& tape, Part part, double bytes);
  Allocation(const Allocation&) = delete;
  ~Allocation();

  double bytes() const { return m_bytes; }

private:
  Tape& m_tape;
  Part m_part;
  double m_bytes;
};

// Views share their memory. A parameter has none, since weights are counted apart.
struct Tensor {
  std::shared_ptr<Allocation> memory;
  double elements = 0;
  int width = 0;  // bytes an element
  int node = -1;  // in the graph, if a gradient flows here

  bool needs_gradient() const { return node >= 0; }
  double bytes() const { return elements * width; }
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
  int width = 0;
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

  Tensor allocate(double elements, int width);
  // A tensor that takes no memory here, and whose gradient stays.
  Tensor parameter(double elements, int width);
  // Makes `tensor` a start of the graph, whose gradient belongs to an earlier stage.
  Tensor track(Tensor tensor);
  Tensor apply(Operation operation);
  void backward(int node, Tensor gradient);

  Tensor cast(const Tensor& x, int width);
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
  // Keeps memory for good.
  void keep(Part part, double bytes);

  void label(Part part) { m_part = part; }
  // Off, nothing is saved for a backward pass.
  void record(bool on) { m_recording = on; }
  bool is_recording() const { return m_recording; }
  const Usage& live() const { return m_live; }
  // The highest use since the last call.
  Usage take_peak();
  double largest_tensor() const { return m_largest; }

private:
  friend class Allocation;

  struct Edge {
    int node;
    double elements;
    int width;
  };
  struct Node {
    std::vector<Edge> inputs;
    std::vector<Tensor> saved;
    std::vector<Tensor> gradients;
    Gradient rule = Gradient::fresh;
    double scratch = 0;
    Part part = Part::activations;
    bool is_parameter = false;
  };

  int add_node(const std::vector<Tensor>& inputs, Gradient rule);
  std::vector<Tensor> differentiate(Node& node);
  void deposit(int node, Tensor gradient);

  Usage m_live;
  Usage m_peak;
  double m_peak_total = 0;
  double m_largest = 0;
  Part m_part = Part::activations;
  bool m_recording = true;
  // Last, so that their tensors are freed while the counts above still exist.
  std::vector<Node> m_nodes;
  std::vector<Tensor> m_held;
};

}  // namespace gpuready::fit
