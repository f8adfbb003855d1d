#pragma once

// The forward pass of transformers' models, replayed on the tape. The peak depends on when each tensor
// is freed, so variables are assigned as in the Python source, with one operation in each statement.
// `x = {}` frees a tensor where Python would.

#include "fit/architecture.h"
#include "fit/tape.h"
#include "fit/workload.h"

namespace gpuready::fit {

struct Weights {
  double parameters = 0;  // without adapters
  double bytes = 0;
  double trainable = 0;
  double trainable_bytes = 0;
};

// Each call also counts the weights that it uses, so parameters and memory come from one description.
class ForwardPass {
public:
  ForwardPass(Tape& tape, const Architecture& model, const Computation& run);

  Tensor embed();
  Tensor layer(const LayerKind& kind, const Tensor& input);
  // The loss, or the logits of the last position for inference.
  Tensor head(const Tensor& input);

  // A tensor of the shape that one layer passes to the next.
  Tensor hidden_state();
  const Weights& weights() const { return m_weights; }

private:
  struct Projections {
    Tensor query;
    Tensor key;
    Tensor value;
  };

  // forward_pass.cpp
  Tensor weight(double elements);
  Tensor trainable_weight(double elements, int itemsize = k_fp32);
  Tensor autocast(const Tensor& x);
  Tensor autocast_to_fp32(const Tensor& x);
  Tensor multiply_matrices(const Tensor& x, const Tensor& matrix, double elements);
  Tensor quantized_product(const Tensor& x, double weight_elements, double elements);
  Tensor linear(const Tensor& x, double outputs, bool bias);
  Tensor normalize(const Tensor& x, double size);
  Tensor dropout(const Tensor& x);
  Tensor mix(const LayerKind& kind, const Tensor& x);
  Tensor feed_forward(const LayerKind& kind, const Tensor& x);
  // One GPU's share under tensor parallelism.
  double per_gpu(double size) const;
  void count_quantized(double elements);

  // attention.cpp
  Tensor attention(const Tensor& x, bool slides);
  Tensor latent_attention(const Tensor& x);
  Tensor rotate(const Tensor& x);
  void rotate(Projections& projections);
  void cache(Tensor& x);
  Tensor scaled_dot_product(const Projections& projections, bool masked, bool concatenated);
  Tensor eager_attention(Projections projections, int itemsize);

  // feed_forward.cpp
  Tensor activate(const Tensor& x);
  Tensor activate_halves(const Tensor& x);
  Tensor mlp(const Tensor& x, double width);
  Tensor route(const Tensor& x);
  Tensor expert_weights(double inputs, double outputs, double rank);
  Tensor run_experts(const Tensor& x, const Tensor& routing);
  Tensor experts(const Tensor& x);

  // state_space.cpp
  Tensor convolve(const Tensor& x);
  Tensor mamba(const Tensor& x);
  Tensor scan_step_by_step(const Tensor& x, const Tensor& step, const Tensor& b, const Tensor& c);
  Tensor mamba2(const Tensor& x);
  Tensor scan_in_chunks(const Tensor& x, const Tensor& step, const Tensor& b, const Tensor& c);
  Tensor contract(const Tensor& a, const Tensor& b, double products, double elements);

  Tape& m_tape;
  const Architecture& m_model;
  const Computation& m_run;
  double m_tokens;
  int m_itemsize;  // of the weights
  Weights m_weights;
};

}  // namespace gpuready::fit
