#pragma once

#include <optional>
#include <string>
#include <vector>

#include "catalog/catalog.h"

// A model's shapes. data/models/families.toml explains each field.
namespace gpuready::fit {

GPUREADY_ENUM(NormKind, rms, rms_fp32, layer, layer_fp32, layer_unweighted)
GPUREADY_ENUM(HeadNorm, each_head, all_heads)
GPUREADY_ENUM(Rotation, none, whole, partial)
GPUREADY_ENUM(Activation, fused, relu, relu_squared, spelled_gelu, clamped)
// The part of a layer that combines tokens, before its feed-forward part.
GPUREADY_ENUM(Mixer, none, attention, sliding_attention, mamba, mamba2)
GPUREADY_ENUM(FeedForward, none, dense, experts)

struct LayerKind {
  Mixer mixer = Mixer::attention;
  FeedForward feed_forward = FeedForward::dense;

  bool operator==(const LayerKind&) const = default;
  bool is_state_space() const { return mixer == Mixer::mamba || mixer == Mixer::mamba2; }
};

// DeepSeek's attention, which compresses keys and values.
struct LatentShape {
  double query_rank = 0;
  double rank = 0;
  double plain = 0;
  double rotated = 0;
  double value = 0;
};

struct AttentionShape {
  double heads = 0;
  double kv_heads = 0;
  double head_size = 0;
  double window = 0;
  bool fused_projection = false;
  bool bias = false;
  bool output_bias = false;
  bool sinks = false;
  std::optional<HeadNorm> norm;
  Rotation rotation = Rotation::whole;
  double rotated_share = 1;
  bool rotates_in_fp32 = false;
  std::optional<LatentShape> latent;
};

struct MlpShape {
  double width = 0;
  Activation activation = Activation::fused;
  bool gated = true;
  bool fused_gate = false;
  bool bias = false;
};

struct ExpertShape {
  double count = 0;
  double active = 0;
  double width = 0;
  double shared_width = 0;
  bool shared_gate = false;
  bool bias = false;
  bool routes_in_fp32 = false;
  bool mixes_in_fp32 = false;
  bool accepts_lora = false;
};

struct StateSpaceShape {
  double width = 0;
  double state = 0;
  double kernel = 0;
  double step_rank = 0;
  double heads = 0;
  double groups = 0;
  double chunk = 0;
  bool bias = false;
  bool convolution_bias = false;
  bool inner_norms = false;
};

struct Architecture {
  std::string type;
  // Set if the figures are only an approximation: sentences that say why.
  std::optional<std::string> approximation;
  // Set if the checkpoint is quantised: the method's name, which may be empty.
  std::optional<std::string> quantization;
  int quantization_bits = 0;

  double vocabulary = 0;
  double hidden = 0;
  double embedding_width = 0;
  double learned_positions = 0;
  double longest_sequence = 0;  // 0 if the model has no hard limit
  double vision_parameters = 0;
  bool tied = false;
  bool head_bias = false;
  bool caps_logits = false;
  bool dropout = false;
  bool fp32_residual = false;

  NormKind norm = NormKind::rms;
  bool norm_before = true;
  bool norm_after = false;
  bool final_norm = true;
  bool parallel = false;
  bool shared_norm = false;

  std::vector<LayerKind> layers;
  AttentionShape attention;
  MlpShape mlp;
  ExpertShape experts;
  StateSpaceShape state_space;

  bool has_state_space() const { return state_space.width > 0; }
};

// From the text of a config.json. An error names the field; the caller names the file.
Result<Architecture> read_architecture(std::string_view config, const catalog::Catalog& catalog);

}  // namespace gpuready::fit
