#include "fit/forward_pass.h"

namespace gpuready::fit {

// x * cos + rotate_half(x) * sin
Tensor ForwardPass::rotate(const Tensor& x) {
  const AttentionShape& shape = m_model.attention;
  const Tensor angles{nullptr, 0, shape.rotates_in_fp32 ? k_fp32 : m_itemsize};
  const bool partial = shape.rotation == Rotation::partial;
  const Tensor turned = partial ? m_tape.slice(x, x.elements * shape.rotated_share) : x;
  Tensor result = m_tape.multiply(turned, angles);
  Tensor other = m_tape.gather(turned, turned.elements);
  other = m_tape.multiply(other, angles);
  result = m_tape.add(result, other);
  other = {};
  return partial ? m_tape.concatenate(result, m_tape.slice(x, x.elements - turned.elements)) : result;
}

void ForwardPass::rotate(Projections& projections) {
  if (m_model.attention.rotation == Rotation::none) {
    return;
  }
  const Tensor query = rotate(projections.query);
  const Tensor key = rotate(projections.key);
  const bool casts_back = m_model.attention.rotates_in_fp32;
  projections.query = casts_back ? m_tape.cast(query, projections.query.itemsize) : query;
  projections.key = casts_back ? m_tape.cast(key, projections.key.itemsize) : key;
}

// Moves x into the KV cache. A sliding-window layer caches a view of the last tokens, but the view keeps the
// whole tensor alive.
void ForwardPass::cache(Tensor& x) {
  if (!m_run.trains()) {
    m_tape.keep(MemoryPart::kv_cache, x.bytes());
    x.memory.reset();
  }
}

// Stores the whole matrix of scores.
Tensor ForwardPass::eager_attention(Projections projections, int itemsize) {
  const AttentionShape& shape = m_model.attention;
  const double heads = per_gpu(shape.heads);
  const double repeats = heads / per_gpu(shape.kv_heads);
  for (Tensor* each : {&projections.query, &projections.key, &projections.value}) {
    if (each != &projections.query && repeats > 1) {
      *each = m_tape.gather(*each, each->elements * repeats);
    }
    *each = m_tape.cast(*each, itemsize);
  }
  Tensor scores = m_tape.product(projections.query, projections.key,
                                 m_tokens * heads * static_cast<double>(m_run.sequence));
  scores = m_tape.map(scores, Saves::nothing);
  scores = autocast_to_fp32(scores);
  Tensor weights;
  if (shape.sinks) {
    Tensor joined = m_tape.gather(scores, scores.elements);
    joined = m_tape.map(joined, Saves::nothing, 1);
    weights = m_tape.map(joined, Saves::result, 1);
  } else {
    weights = m_tape.map(m_tape.cast(scores, k_fp32), Saves::result, 1);
    scores = {};
  }
  weights = m_tape.cast(weights, itemsize);
  Tensor result = m_tape.product(weights, projections.value, projections.value.elements);
  result = m_tape.gather(result, result.elements);
  return m_tape.cast(result, k_bf16);
}

// `concatenated` says that the query is laid out head by head, so that the result must be copied.
Tensor ForwardPass::scaled_dot_product(const Projections& projections, bool masked, bool concatenated) {
  const AttentionShape& shape = m_model.attention;
  const double repeats = per_gpu(shape.heads) / per_gpu(shape.kv_heads);
  if (shape.sinks || m_run.attention == AttentionKernel::eager) {
    return eager_attention(projections, k_bf16);
  }
  if (!m_run.flash_kernels && repeats > 1 && !masked) {
    // Before Ampere no fused kernel takes grouped heads, and torch falls back to fp32 matrices.
    return eager_attention(projections, k_fp32);
  }
  const bool repeated = masked && repeats > 1;
  const Tensor wide_key =
      repeated ? m_tape.gather(projections.key, projections.key.elements * repeats) : projections.key;
  const Tensor wide_value =
      repeated ? m_tape.gather(projections.value, projections.value.elements * repeats) : projections.value;
  Tensor result;
  {
    const Tensor query = autocast(projections.query);
    const Tensor key = autocast(wide_key);
    const Tensor value = autocast(wide_value);
    const Tensor mask = m_tape.allocate(masked ? m_tokens * static_cast<double>(m_run.sequence) : 0, k_bf16);
    const Tensor sums = m_tape.allocate(m_tokens * per_gpu(shape.heads), k_fp32);
    // The backward pass sums the query's gradient in fp32. With grouped heads, it first computes the
    // gradients of keys and values for every query head.
    const double grouped = repeats > 1 && !repeated ? (key.bytes() + value.bytes()) * repeats : 0;
    result = m_tape.apply({.inputs = {query, key, value},
                           .elements = projections.value.elements * repeats,
                           .itemsize = k_bf16,
                           .saved = {query, key, value, mask, sums},
                           .saves_result = true,
                           .backward_scratch = query.elements * k_fp32 + grouped});
  }
  return concatenated ? m_tape.gather(result, result.elements) : result;
}

Tensor ForwardPass::attention(const Tensor& x, bool slides) {
  const AttentionShape& shape = m_model.attention;
  const double queries = per_gpu(shape.heads) * shape.head_size;
  const double keys = per_gpu(shape.kv_heads) * shape.head_size;
  const auto project = [&](double size) {
    const Tensor h = linear(x, size, shape.bias);
    return shape.norm ? normalize(h, shape.norm == HeadNorm::each_head ? shape.head_size : size) : h;
  };
  Tensor fused;
  Projections projections;
  if (shape.fused_projection) {
    fused = linear(x, queries + 2 * keys, shape.bias);
    const auto views = m_tape.split(fused, {m_tokens * queries, m_tokens * keys, m_tokens * keys});
    projections = {views[0], views[1], views[2]};
  } else {
    projections.query = project(queries);
    projections.key = project(keys);
    projections.value = linear(x, keys, shape.bias);
  }
  if (shape.sinks) {
    weight(per_gpu(shape.heads));
  }
  rotate(projections);
  cache(projections.key);
  cache(projections.value);
  const bool masked = slides && static_cast<double>(m_run.sequence) >= shape.window;
  return linear(scaled_dot_product(projections, masked, shape.rotation == Rotation::partial), m_model.hidden,
                shape.output_bias);
}

Tensor ForwardPass::latent_attention(const Tensor& x) {
  const AttentionShape& shape = m_model.attention;
  const LatentShape& latent = *shape.latent;
  const double heads = per_gpu(shape.heads);
  Tensor query = x;
  if (latent.query_rank > 0) {
    query = linear(query, latent.query_rank, shape.bias);
    query = normalize(query, latent.query_rank);
  }
  query = linear(query, heads * (latent.plain + latent.rotated), false);
  auto queries = m_tape.split(query, {m_tokens * heads * latent.plain, m_tokens * heads * latent.rotated});
  const Tensor compressed = linear(x, latent.rank + latent.rotated, shape.bias);
  auto keys = m_tape.split(compressed, {m_tokens * latent.rank, m_tokens * latent.rotated});
  keys[0] = normalize(keys[0], latent.rank);
  queries[1] = rotate(queries[1]);
  keys[1] = rotate(keys[1]);
  cache(keys[0]);
  cache(keys[1]);
  Projections projections;
  projections.query = m_tape.concatenate(queries[0], queries[1]);
  const auto expanded = m_tape.split(linear(keys[0], heads * (latent.plain + latent.value), false),
                                     {m_tokens * heads * latent.plain, m_tokens * heads * latent.value});
  projections.key = m_tape.apply({{expanded[0], keys[1]}, query.elements, expanded[0].itemsize});
  projections.value = expanded[1];
  return linear(scaled_dot_product(projections, false, true), m_model.hidden, shape.output_bias);
}

}  // namespace gpuready::fit
