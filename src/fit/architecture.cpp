#include "fit/architecture.h"

#include <cmath>

#include "catalog/topics.h"
#include "fit/config_fields.h"
#include "formats/toml_update.h"
#include "util/ranges.h"

namespace gpuready::fit {
namespace {

// Far beyond any real model, so that a larger number is a mistake.
constexpr double k_most_width = 1 << 20;
constexpr double k_most_count = 1 << 14;
constexpr double k_most_tokens = 1 << 28;

Result<formats::Json> read_model_knowledge(const catalog::Catalog& catalog) {
  formats::Json knowledge = formats::Json::object();
  return catalog::read_data_files(catalog.files, {"models"},
                                  [&](const formats::Json& json) -> Result<void> {
                                    knowledge.merge_patch(json);
                                    return {};
                                  })
      .map([&] { return std::move(knowledge); });
}

std::string string_member(const formats::Json& object, const char* name) {
  const auto found = object.find(name);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

Strings strings_member(const formats::Json& object, const char* name) {
  const auto found = object.find(name);
  return found == object.end() ? Strings() : formats::decode<Strings>(*found).value_or(Strings());
}

// A family with all that it inherits.
Result<formats::Json> resolve_family(const formats::Json& families, std::string name) {
  std::vector<const formats::Json*> lineage;
  for (; !name.empty(); name = string_member(*lineage.back(), "like")) {
    const auto found = families.find(name);
    if (found == families.end() || !found->is_object() || has(lineage, &*found)) {
      return fail("in the data, family.{} is missing or is like itself", name);
    }
    lineage.push_back(&*found);
  }
  formats::Json family = formats::Json::object();
  std::for_each(lineage.rbegin(), lineage.rend(),
                [&](const formats::Json* ancestor) { family.merge_patch(*ancestor); });
  return family;
}

// Nothing when the config does not list its layers.
std::vector<LayerKind> listed_layers(ConfigFields& fields, Mixer state_space) {
  const FeedForward usual = fields.flag("single_blocks") ? FeedForward::none : FeedForward::dense;
  Strings names = fields.texts("layer_types");
  const bool lettered = names.empty();
  for (const char letter : lettered ? fields.text("layer_letters") : "") {
    names.emplace_back(1, letter);
  }
  const std::string field = lettered ? "layer_letters" : "layer_types";
  if (static_cast<double>(names.size()) > k_most_count ||
      (names.empty() && fields.flag("needs_layer_types"))) {
    fields.reject(field, fmt::format("the kinds of 1 to {:.0f} layers", k_most_count));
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
      fields.reject(field, fmt::format("layers of known kinds, which '{}' is not", name.substr(0, 40)));
    }
    return {Mixer::attention, usual};
  });
}

std::vector<LayerKind> periodic_layers(ConfigFields& fields, Mixer usual, double window) {
  const auto count = static_cast<int>(fields.size("layers", k_most_count));
  const auto whole = [&](const char* field) {
    return static_cast<int>(fields.size_or(field, k_most_count, 0));
  };
  const int attention_period = whole("attention_period");
  const int attention_offset = whole("attention_offset");
  const int first_sliding = whole("first_sliding");
  const int full_period = whole("full_period");
  const std::vector<double> attention_layers = fields.indices("attention_layers");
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
  const double count = fields.flag("needs_experts") ? fields.size("experts", k_most_width)
                                                    : fields.size_or("experts", k_most_width, 0);
  if (count < 2 || fields.flag("single_blocks")) {
    return;
  }
  const double period = fields.size_or("expert_period", k_most_count, 1);
  const double offset =
      fields.has_value("expert_offset") ? fields.size_or("expert_offset", k_most_count, 0) : period - 1;
  const std::vector<double> dense = fields.indices("dense_layers");
  for (auto i = static_cast<std::size_t>(fields.size_or("first_experts", k_most_count, 0)); i < layers.size();
       ++i) {
    if (std::fmod(i, period) == offset && !has(dense, static_cast<double>(i))) {
      layers[i].feed_forward = FeedForward::experts;
    }
  }
}

void read_layers(ConfigFields& fields, Architecture& model) {
  const auto mixer = fields.choice<Mixer>("mixer");
  const double window = fields.flag("use_window") ? fields.size_or("window", k_most_tokens * 8, 0) : 0;
  model.layers = listed_layers(fields, mixer);
  if (model.layers.empty()) {
    model.layers = periodic_layers(fields, mixer, window);
  } else if (!fields.flag("needs_layer_types") &&
             static_cast<double>(model.layers.size()) != fields.size("layers", k_most_count)) {
    fields.reject("layers",
                  fmt::format("{}, the length of {}", model.layers.size(), fields.key_of("layer_types")));
  }
  for (LayerKind& layer : model.layers) {
    if (layer.mixer == Mixer::sliding_attention) {
      layer.mixer = window > 0 ? layer.mixer : Mixer::attention;
      model.attention.window = window;
    }
  }
  place_experts(fields, model.layers);
}

void read_attention(ConfigFields& fields, double hidden, AttentionShape& shape) {
  shape.heads = fields.size("heads", k_most_count);
  shape.kv_heads = fields.size_or("kv_heads", k_most_count, shape.heads);
  shape.head_size = fields.size_or("head_size", k_most_count, std::floor(hidden / shape.heads));
  if (shape.head_size == 0) {
    fields.reject("heads", fmt::format("at most {}, {:.0f}", fields.key_of("hidden"), hidden));
  }
  if (std::fmod(shape.heads, shape.kv_heads) != 0) {
    fields.reject("kv_heads", fmt::format("a divisor of {}, {:.0f}", fields.key_of("heads"), shape.heads));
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
    shape.latent = {fields.size_or("query_rank", k_most_width, 0), fields.size("latent_rank", k_most_width),
                    fields.size("plain_size", k_most_count), fields.size("rotated_size", k_most_count),
                    fields.size("value_size", k_most_count)};
  }
}

ExpertShape read_experts(ConfigFields& fields) {
  ExpertShape shape;
  shape.count = fields.size("experts", k_most_width);
  shape.active = fields.size("active_experts", shape.count);
  shape.width = fields.size("expert_width", k_most_width);
  shape.shared_width = fields.size_or("shared_width", k_most_width,
                                      fields.size_or("shared_count", k_most_count, 0) * shape.width);
  shape.shared_gate = fields.flag("shared_gate");
  shape.bias = fields.flag("expert_bias");
  shape.routes_in_fp32 = fields.flag("routes_in_fp32");
  shape.weighs_in_fp32 = fields.flag("weighs_in_fp32");
  shape.take_adapters = fields.flag("expert_adapters");
  return shape;
}

StateSpaceShape read_state_space(ConfigFields& fields, double hidden, Mixer mixer) {
  StateSpaceShape shape;
  if (mixer == Mixer::mamba2) {
    shape.heads = fields.size("state_heads", k_most_count);
    shape.groups = fields.size("groups", k_most_count);
    shape.chunk = fields.size("chunk", k_most_count);
  } else {
    shape.step_rank = fields.size_or("step_rank", k_most_width, std::ceil(hidden / 16));
  }
  shape.width =
      fields.has_value("expand") || mixer == Mixer::mamba
          ? fields.size_or("state_width", k_most_width, std::floor(fields.number("expand", 1024) * hidden))
          : shape.heads * fields.size("state_head_size", k_most_count);
  if (shape.width == 0) {
    fields.reject("expand", "a positive number");
  }
  shape.state = fields.size("state", k_most_count);
  shape.kernel = fields.size("kernel", k_most_count);
  shape.bias = fields.flag("state_bias");
  shape.convolution_bias = fields.flag("convolution_bias");
  shape.inner_norms = fields.flag("inner_norms");
  return shape;
}

Architecture read_shapes(ConfigFields& fields, const formats::Json& activations) {
  Architecture model;
  model.hidden = fields.size("hidden", k_most_width);
  model.vocabulary = fields.size("vocabulary", k_most_tokens);
  model.embedding_width = fields.size_or("embedding_width", k_most_width, model.hidden);
  model.longest_sequence = fields.size_or("positions", k_most_tokens, 0);
  model.learned_positions = model.longest_sequence + fields.size_or("extra_positions", k_most_count, 0);
  model.tied = fields.flag("tied");
  model.head_bias = fields.flag("head_bias");
  model.caps_logits = fields.number("logit_cap", k_most_width) > 0;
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
    const double factor = fields.size_or("mlp_factor", k_most_count, 0);
    model.mlp.width = factor > 0 ? fields.size_or("mlp_width", k_most_width, factor * model.hidden)
                                 : fields.size("mlp_width", k_most_width);
  }
  model.mlp.activation =
      value_named<Activation>(string_member(activations, fields.text("activation").c_str()))
          .value_or(Activation::fused);
  model.mlp.gated = fields.flag("gated");
  model.mlp.fused_gate = fields.flag("fused_gate");
  model.mlp.bias = fields.flag("mlp_bias");
  return model;
}

// A SigLIP encoder, and Gemma's projection from it.
Result<double> count_siglip(const formats::Json& config, const formats::Json& families, double text_width) {
  return resolve_family(families, "siglip_vision_model")
      .and_then([&](const formats::Json& family) -> Result<double> {
        const formats::Json vision = config.value("vision_config", formats::Json::object());
        ConfigFields fields(vision, family, "vision_config.");
        const double width = fields.size("hidden", k_most_width);
        const double inner = fields.size("mlp_width", k_most_width);
        const double patch = fields.size("patch", k_most_count);
        const double side = std::floor(fields.size("image", k_most_width) / patch);
        const double layer = 4 * width * (width + 1) + 2 * width * inner + inner + width + 4 * width;
        const double embedding =
            width * (fields.size("channels", k_most_count) * patch * patch + 1 + side * side);
        const double pooling = fields.flag("pools") ? layer - width : 0;
        const double count = embedding + fields.size("layers", k_most_count) * layer + 2 * width + pooling +
                             width * (text_width + 1);
        return fields.problem() ? Result<double>(fail(*fields.problem())) : count;
      });
}

// Each method has its own keys for this, some of them in tables further down.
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
      const std::string method = string_member(settings, "quant_method");
      model.quantization = method.empty() ? "an unnamed method" : method.substr(0, 40);
      model.quantization_bits = has_four_bit_weights(settings) ? 4 : 8;
    }
  }
}

// Why a config of an unknown family cannot pass for a Llama, if it cannot.
std::optional<std::string> unlike_llama(const formats::Json& whole, const formats::Json& config,
                                        const formats::Json& knowledge) {
  const Strings classes = strings_member(whole, "architectures");
  if (!classes.empty() && &whole == &config && !any(classes, [](const std::string& name) {
        return matches_any({"*CausalLM", "*LMHead*"}, name);
      })) {
    return fmt::format("architectures names {}, which is no causal language model",
                       classes.front().substr(0, 60));
  }
  const Strings refused = strings_member(knowledge.at("unknown_family"), "refused_keys");
  for (const auto& entry : config.items()) {
    if (matches_any(refused, entry.key())) {
      return fmt::format("{} shows layers of another kind", entry.key().substr(0, 60));
    }
  }
  return std::nullopt;
}

Result<Architecture> read_config(const formats::Json& whole, const formats::Json& knowledge) {
  const formats::Json& families = knowledge.at("family");
  const std::string type = string_member(whole, "model_type").substr(0, 60);
  const auto is_known = [&](const std::string& name) {
    return families.contains(name) && !families.at(name).contains("helper");
  };
  const auto nested = whole.find("text_config");
  const bool wraps =
      nested != whole.end() && nested->is_object() && (!is_known(type) || families.at(type).contains("text"));
  const formats::Json& config = wraps ? *nested : whole;
  const std::string declared = is_known(type) ? string_member(families.at(type), "text") : "";
  const std::string name = !declared.empty() ? declared : string_member(config, "model_type");
  auto family = resolve_family(families, is_known(name) ? name : "unknown");
  if (!family) {
    return fail(family.error());
  }
  if (!declared.empty()) {
    if (!wraps) {
      return fail("text_config is missing, and should be an object");
    }
    family->merge_patch(families.at(type));
  }
  ConfigFields fields(config, *family, wraps ? "text_config." : "");
  Architecture model = read_shapes(fields, knowledge.at("activation"));
  model.type = type.empty() ? "unnamed" : type;
  const std::string unknown =
      type.empty() ? "model_type is missing" : fmt::format("model_type '{}' is not known", type);
  if (!is_known(name)) {
    if (const auto reason = unlike_llama(whole, config, knowledge); reason || fields.problem()) {
      return fail("{}, and it cannot be approximated as a Llama: {}", unknown,
                  reason ? *reason : fields.problem()->message);
    }
    model.approximation = unknown + ", so it was counted as a Llama of the same sizes";
  } else if (fields.problem()) {
    return fail(*fields.problem());
  } else if (wraps && declared.empty()) {
    model.approximation = fmt::format("{}, so only its {} text model was counted", unknown, name);
  }
  for (const std::string& key : strings_member(*family, "inexact_keys")) {
    if (const formats::Json value = config.value(key, formats::Json()); !value.is_null() && value != false) {
      model.approximation = fmt::format("the layers that {} changes were counted as usual ones", key);
    }
  }
  read_quantization(whole, model);
  return (fields.flag("siglip") ? count_siglip(whole, families, model.hidden) : 0.0).map([&](double count) {
    model.vision_parameters = count;
    return model;
  });
}

// Python writes Infinity and NaN, which JSON lacks. No size is spelled so.
std::string without_python_numbers(std::string_view text) {
  return replace_all(replace_all(replace_all(text, "-Infinity", "-1e300"), "Infinity", "1e300"), "NaN",
                     "null");
}

}  // namespace

Result<Architecture> read_architecture(std::string_view config, const catalog::Catalog& catalog) {
  return formats::parse_json(without_python_numbers(config))
      .and_then([&](const formats::Json& json) -> Result<Architecture> {
        if (!json.is_object()) {
          return fail("it should be a JSON object, as a model's config.json is");
        }
        if (const std::string base = string_member(json, "base_model_name_or_path"); !base.empty()) {
          return fail("it describes an adapter. Name its base_model_name_or_path, {}, with --mode lora",
                      base);
        }
        return read_model_knowledge(catalog).and_then(
            [&](const formats::Json& knowledge) { return read_config(json, knowledge); });
      });
}

}  // namespace gpuready::fit
