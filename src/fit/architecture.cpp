// Model families spell the same fields differently in config.json, and many facts are not there at all, but
// in transformers' code. data/models/families.toml gives each family's keys and fixed values, so this file
// names no family's keys: it asks ConfigFields for each field. An unknown family is read as a Llama.
#include "fit/architecture.h"

#include <cmath>

#include "catalog/topics.h"
#include "fit/config_fields.h"
#include "formats/json.h"
#include "formats/toml_update.h"
#include "util/ranges.h"

namespace gpuready::fit {
namespace {

// Far beyond any real model, so that a larger number is a mistake.
constexpr double k_max_width = 1 << 20;
constexpr double k_max_count = 1 << 14;
constexpr double k_max_tokens = 1 << 28;

Result<formats::Json> read_model_knowledge(const catalog::Catalog& catalog) {
  formats::Json knowledge = formats::Json::object();
  TRY(catalog::read_data_files(catalog.files, {"models"}, [&](const formats::Json& json) -> Result<void> {
    knowledge.merge_patch(json);
    return {};
  }));
  return knowledge;
}

// A family with all that it inherits.
Result<formats::Json> resolve_family(const formats::Json& families, std::string name) {
  std::vector<const formats::Json*> ancestors;
  for (; !name.empty(); name = formats::text_in(*ancestors.back(), "/like")) {
    const auto found = families.find(name);
    if (found == families.end() || !found->is_object() || has(ancestors, &*found)) {
      return fail("in the data, family.{name} is missing or inherits from itself", name);
    }
    ancestors.push_back(&*found);
  }
  formats::Json family = formats::Json::object();
  std::for_each(ancestors.rbegin(), ancestors.rend(),
                [&](const formats::Json* ancestor) { family.merge_patch(*ancestor); });
  return family;
}

// Empty if the config does not list its layers, by name or with one letter each.
std::vector<LayerKind> listed_layers(ConfigFields& fields, Mixer state_space) {
  const FeedForward usual = fields.flag("single_blocks") ? FeedForward::none : FeedForward::dense;
  Strings names = fields.texts("layer_types");
  const bool lettered = names.empty();
  if (lettered) {
    names = mapped(fields.text("layer_letters"), [](char letter) { return std::string(1, letter); });
  }
  const std::string field = lettered ? "layer_letters" : "layer_types";
  if (static_cast<double>(names.size()) > k_max_count ||
      (names.empty() && fields.flag("needs_layer_types"))) {
    fields.reject(field, tr("expected the kinds of 1 to {maximum:.0f} layers", k_max_count));
    return {};
  }
  return mapped(names, [&](const std::string& name) -> LayerKind {
    if (name == "sliding_attention") {
      return {Mixer::sliding_attention, usual};
    }
    if (state_space != Mixer::attention && (name == "linear_attention" || name == "mamba" || name == "M")) {
      return {state_space, usual};
    }
    if (usual == FeedForward::none && has(Strings{"moe", "E", "mlp", "-"}, name)) {
      return {Mixer::none, name == "moe" || name == "E" ? FeedForward::experts : FeedForward::dense};
    }
    if (name != "full_attention" && name != "attention" && name != "*") {
      fields.reject(field, tr("'{name}' is not a known kind of layer", name.substr(0, 40)));
    }
    return {Mixer::attention, usual};
  });
}

std::vector<LayerKind> periodic_layers(ConfigFields& fields, Mixer usual, double window) {
  const auto count = static_cast<int>(fields.size("layers", k_max_count));
  const auto whole = [&](const char* field) {
    return static_cast<int>(fields.size_or(field, k_max_count, 0));
  };
  const int attention_period = whole("attention_period");
  const int attention_offset = whole("attention_offset");
  const int first_sliding = whole("first_sliding");
  const int full_period = whole("full_period");
  const std::vector<double> attention_layers = fields.layer_numbers("attention_layers");
  std::vector<LayerKind> layers(
      count, {usual, fields.flag("single_blocks") ? FeedForward::none : FeedForward::dense});
  for (int i = 0; i < count; ++i) {
    if (has(attention_layers, i) || (attention_period > 0 && i % attention_period == attention_offset)) {
      layers[i].mixer = Mixer::attention;
    }
    if (window > 0 && i >= first_sliding && (full_period == 0 || (i + 1) % full_period != 0)) {
      layers[i].mixer = Mixer::sliding_attention;
    }
  }
  return layers;
}

void place_experts(ConfigFields& fields, std::vector<LayerKind>& layers) {
  const double count = fields.flag("needs_experts") ? fields.size("experts", k_max_width)
                                                    : fields.size_or("experts", k_max_width, 0);
  if (count < 2 || fields.flag("single_blocks")) {
    return;
  }
  const double period = fields.size_or("expert_period", k_max_count, 1);
  const double offset =
      fields.has_value("expert_offset") ? fields.size_or("expert_offset", k_max_count, 0) : period - 1;
  const std::vector<double> dense = fields.layer_numbers("dense_layers");
  for (auto i = static_cast<std::size_t>(fields.size_or("first_experts", k_max_count, 0)); i < layers.size();
       ++i) {
    if (std::fmod(i, period) == offset && !has(dense, static_cast<double>(i))) {
      layers[i].feed_forward = FeedForward::experts;
    }
  }
}

void read_layers(ConfigFields& fields, Architecture& model) {
  const auto mixer = fields.choice<Mixer>("mixer");
  const double window = fields.flag("use_window") ? fields.size_or("window", k_max_tokens * 8, 0) : 0;
  model.layers = listed_layers(fields, mixer);
  if (model.layers.empty()) {
    model.layers = periodic_layers(fields, mixer, window);
  } else if (!fields.flag("needs_layer_types") &&
             static_cast<double>(model.layers.size()) != fields.size("layers", k_max_count)) {
    fields.reject("layers", tr("expected {number}, the length of {key}", model.layers.size(),
                               fields.key_of("layer_types")));
  }
  for (LayerKind& layer : model.layers) {
    if (layer.mixer == Mixer::sliding_attention) {
      layer.mixer = window > 0 ? Mixer::sliding_attention : Mixer::attention;
      model.attention.window = window;
    }
  }
  place_experts(fields, model.layers);
}

void read_attention(ConfigFields& fields, double hidden, AttentionShape& shape) {
  shape.heads = fields.size("heads", k_max_count);
  shape.kv_heads = fields.size_or("kv_heads", k_max_count, shape.heads);
  shape.head_size = fields.size_or("head_size", k_max_count, std::floor(hidden / shape.heads));
  if (shape.head_size == 0) {
    fields.reject("heads", tr("expected at most {key}, {value:.0f}", fields.key_of("hidden"), hidden));
  }
  if (std::fmod(shape.heads, shape.kv_heads) != 0) {
    fields.reject("kv_heads",
                  tr("expected a divisor of {key}, {value:.0f}", fields.key_of("heads"), shape.heads));
  }
  shape.fused_projection = fields.flag("fused_projection");
  shape.bias = fields.flag("bias");
  shape.output_bias = fields.flag("output_bias");
  shape.sinks = fields.flag("sinks");
  if (fields.flag("head_norm")) {
    shape.norm = fields.choice<HeadNorm>("head_norm_over");
  }
  shape.rotation = fields.choice<Rotation>("rotation");
  shape.rotated_share = fields.has_value("rotated_share") ? fields.number("rotated_share", 1) : 1;
  shape.rotates_in_fp32 = fields.flag("rotates_in_fp32");
  if (fields.flag("latent")) {
    shape.latent = {fields.size_or("query_rank", k_max_width, 0), fields.size("latent_rank", k_max_width),
                    fields.size("plain_size", k_max_count), fields.size("rotated_size", k_max_count),
                    fields.size("value_size", k_max_count)};
  }
}

ExpertShape read_experts(ConfigFields& fields) {
  ExpertShape shape;
  shape.count = fields.size("experts", k_max_width);
  shape.active = fields.size("active_experts", shape.count);
  shape.width = fields.size("expert_width", k_max_width);
  shape.shared_width = fields.size_or("shared_width", k_max_width,
                                      fields.size_or("shared_count", k_max_count, 0) * shape.width);
  shape.shared_gate = fields.flag("shared_gate");
  shape.bias = fields.flag("expert_bias");
  shape.routes_in_fp32 = fields.flag("routes_in_fp32");
  shape.mixes_in_fp32 = fields.flag("weighs_in_fp32");
  shape.accepts_lora = fields.flag("expert_adapters");
  return shape;
}

StateSpaceShape read_state_space(ConfigFields& fields, double hidden, Mixer mixer) {
  StateSpaceShape shape;
  if (mixer == Mixer::mamba2) {
    shape.heads = fields.size("state_heads", k_max_count);
    shape.groups = fields.size("groups", k_max_count);
    shape.chunk = fields.size("chunk", k_max_count);
  } else {
    shape.step_rank = fields.size_or("step_rank", k_max_width, std::ceil(hidden / 16));
  }
  shape.width =
      fields.has_value("expand") || mixer == Mixer::mamba
          ? fields.size_or("state_width", k_max_width, std::floor(fields.number("expand", 1024) * hidden))
          : shape.heads * fields.size("state_head_size", k_max_count);
  if (shape.width == 0) {
    fields.reject("expand", tr("expected a positive number"));
  }
  shape.state = fields.size("state", k_max_count);
  shape.kernel = fields.size("kernel", k_max_count);
  shape.bias = fields.flag("state_bias");
  shape.convolution_bias = fields.flag("convolution_bias");
  shape.inner_norms = fields.flag("inner_norms");
  return shape;
}

Architecture read_shapes(ConfigFields& fields, const formats::Json& activations) {
  Architecture model;
  model.hidden = fields.size("hidden", k_max_width);
  model.vocabulary = fields.size("vocabulary", k_max_tokens);
  model.embedding_width = fields.size_or("embedding_width", k_max_width, model.hidden);
  model.longest_sequence = fields.size_or("positions", k_max_tokens, 0);
  model.learned_positions = model.longest_sequence + fields.size_or("extra_positions", k_max_count, 0);
  model.tied = fields.flag("tied");
  model.head_bias = fields.flag("head_bias");
  model.caps_logits = fields.number("logit_cap", k_max_width) > 0;
  model.dropout = fields.number("dropout", 1) > 0;
  model.fp32_residual = fields.flag("fp32_residual");
  model.norm = fields.choice<NormKind>("norm");
  model.norm_before = fields.flag("norm_before");
  model.norm_after = fields.flag("norm_after");
  model.final_norm = fields.flag("final_norm");
  model.parallel = fields.flag("parallel");
  model.shared_norm = fields.flag("shared_norm");
  read_layers(fields, model);

  if (any(model.layers,
          [](const LayerKind& layer) { return layer.mixer != Mixer::none && !layer.is_state_space(); })) {
    read_attention(fields, model.hidden, model.attention);
  }
  if (const auto* layer = first(model.layers, [](const LayerKind& each) { return each.is_state_space(); })) {
    model.state_space = read_state_space(fields, model.hidden, layer->mixer);
  }
  if (any(model.layers, [](const LayerKind& layer) { return layer.feed_forward == FeedForward::experts; })) {
    model.experts = read_experts(fields);
  }
  if (any(model.layers, [](const LayerKind& layer) { return layer.feed_forward == FeedForward::dense; })) {
    const double factor = fields.size_or("mlp_factor", k_max_count, 0);
    model.mlp.width = factor > 0 ? fields.size_or("mlp_width", k_max_width, factor * model.hidden)
                                 : fields.size("mlp_width", k_max_width);
  }
  model.mlp.activation =
      value_named<Activation>(formats::text_in(activations, "/" + fields.text("activation")))
          .value_or(Activation::fused);
  model.mlp.gated = fields.flag("gated");
  model.mlp.fused_gate = fields.flag("fused_gate");
  model.mlp.bias = fields.flag("mlp_bias");
  return model;
}

// The parameters of a SigLIP vision encoder, and of Gemma's projection from it.
Result<double> count_siglip(const formats::Json& config, const formats::Json& families, double text_width) {
  const formats::Json family = TRY(resolve_family(families, "siglip_vision_model"));
  const formats::Json vision = config.value("vision_config", formats::Json::object());
  ConfigFields fields(vision, family, "vision_config.");
  const double width = fields.size("hidden", k_max_width);
  const double inner = fields.size("mlp_width", k_max_width);
  const double patch = fields.size("patch", k_max_count);
  const double side = std::floor(fields.size("image", k_max_width) / patch);
  const double layer = 4 * width * (width + 1) + 2 * width * inner + inner + width + 4 * width;
  const double embedding = width * (fields.size("channels", k_max_count) * patch * patch + 1 + side * side);
  const double pooling = fields.flag("pools") ? layer - width : 0;
  const double count =
      embedding + fields.size("layers", k_max_count) * layer + 2 * width + pooling + width * (text_width + 1);
  return fields.error() ? Result<double>(fail(*fields.error())) : count;
}

// Each quantisation method has its own keys for the bits, and some are in nested objects.
bool has_four_bit_weights(const formats::Json& settings) {
  return any(settings.items(), [](const auto& entry) {
    const formats::Json& value = entry.value();
    if (value.is_object()) {
      return !contains(entry.key(), "activations") && !contains(entry.key(), "kv_cache") &&
             has_four_bit_weights(value);
    }
    if (has(Strings{"quant_method", "quant_algo"}, entry.key())) {
      return value.is_string() && matches_any({"*fp4", "w4*"}, lower(value.template get<std::string>()));
    }
    return (entry.key() == "load_in_4bit" && value == true) ||
           (has(Strings{"bits", "num_bits", "nbits", "w_bit"}, entry.key()) && value.is_number() &&
            value <= 4);
  });
}

void read_quantization(const formats::Json& config, Architecture& model) {
  for (const std::string place : {"/text_config/quantization_config", "/quantization_config"}) {
    if (const formats::Json& settings = formats::value_in(config, place); settings.is_object()) {
      model.quantization = formats::text_in(settings, "/quant_method").substr(0, 40);
      model.quantization_bits = has_four_bit_weights(settings) ? 4 : 8;
    }
  }
}

// The reason why a model of an unknown family cannot be approximated as a Llama, if there is one.
std::optional<std::string> difference_from_llama(const formats::Json& whole, const formats::Json& config,
                                                 const formats::Json& knowledge) {
  const Strings classes = formats::texts_in(whole, "/architectures");
  if (!classes.empty() && &whole == &config && !any(classes, [](const std::string& name) {
        return matches_any({"*CausalLM", "*LMHead*"}, name);
      })) {
    return tr("architectures names {name}, which is no causal language model", classes.front().substr(0, 60));
  }
  const Strings refused = formats::texts_in(knowledge, "/unknown_family/refused_keys");
  for (const auto& entry : config.items()) {
    if (matches_any(refused, entry.key())) {
      return tr("{key} shows layers of another kind", entry.key().substr(0, 60));
    }
  }
  return std::nullopt;
}

Result<Architecture> read_config(const formats::Json& whole, const formats::Json& knowledge) {
  const formats::Json& families = knowledge.at("family");
  const std::string type = formats::text_in(whole, "/model_type").substr(0, 60);
  const auto is_known = [&](const std::string& name) {
    return families.contains(name) && !families.at(name).contains("helper");
  };
  const auto nested = whole.find("text_config");
  const bool has_text_config =
      nested != whole.end() && nested->is_object() && (!is_known(type) || families.at(type).contains("text"));
  const formats::Json& config = has_text_config ? *nested : whole;
  const std::string declared = is_known(type) ? formats::text_in(families.at(type), "/text") : "";
  const std::string name = !declared.empty() ? declared : formats::text_in(config, "/model_type");
  formats::Json family = TRY(resolve_family(families, is_known(name) ? name : "unknown"));
  if (!declared.empty()) {
    if (!has_text_config) {
      return fail("text_config is missing, and should be an object");
    }
    family.merge_patch(families.at(type));
  }
  ConfigFields fields(config, family, has_text_config ? "text_config." : "");
  Architecture model = read_shapes(fields, knowledge.at("activation"));
  model.type = type.empty() ? tr("unnamed") : type;
  const std::string unknown =
      type.empty() ? tr("model_type is missing.") : tr("model_type '{name}' is not known.", type);
  if (!is_known(name)) {
    if (const auto reason = difference_from_llama(whole, config, knowledge); reason || fields.error()) {
      return fail(Error{join_sentences({unknown, tr("The model cannot be approximated as a Llama: {reason}",
                                                    reason ? *reason : fields.error()->message)})});
    }
    model.approximation =
        join_sentences({unknown, tr("The model was counted as a Llama of the same sizes.")});
  } else if (fields.error()) {
    return fail(*fields.error());
  } else if (has_text_config && declared.empty()) {
    model.approximation =
        join_sentences({unknown, tr("Only the model's {family} text model was counted.", name)});
  }
  for (const std::string& key : formats::texts_in(family, "/inexact_keys")) {
    if (const formats::Json value = config.value(key, formats::Json()); !value.is_null() && value != false) {
      model.approximation = tr("The layers that {key} changes were counted as usual ones.", key);
    }
  }
  read_quantization(whole, model);
  if (fields.flag("siglip")) {
    model.vision_parameters = TRY(count_siglip(whole, families, model.hidden));
  }
  return model;
}

// Python writes Infinity and NaN, which JSON does not allow. No field that we read has those values.
std::string without_python_numbers(std::string_view text) {
  return replace_all(replace_all(replace_all(text, "-Infinity", "-1e300"), "Infinity", "1e300"), "NaN",
                     "null");
}

}  // namespace

Result<Architecture> read_architecture(std::string_view config, const catalog::Catalog& catalog) {
  const formats::Json json = TRY(formats::parse_json(without_python_numbers(config)));
  if (!json.is_object()) {
    return fail("it should be a JSON object, as a model's config.json is");
  }
  if (const std::string base = formats::text_in(json, "/base_model_name_or_path"); !base.empty()) {
    return fail("it describes an adapter. Name its base_model_name_or_path, {name}, with --mode lora", base);
  }
  const formats::Json knowledge = TRY(read_model_knowledge(catalog));
  return read_config(json, knowledge);
}

}  // namespace gpuready::fit
