// torch's out-of-memory message has the same wording, and the same advice about fragmentation, whatever the
// reason. Only its numbers tell a job that is too large from a GPU that is shared or fragmented.
#include <cmath>
#include <cstdlib>

#include "catalog/cause_ids.h"
#include "explain/rule_match.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::explain {
namespace {

constexpr double k_gibibyte = 1 << 30;
// CUDA's context and libraries, which torch does not count.
constexpr double k_context_size = 1.0 * k_gibibyte;
// The share of the GPU's memory from which each is the cause. Every healthy job has a few percent of both.
constexpr double k_share_held_by_others = 0.2;
constexpr double k_share_fragmented = 0.08;

std::optional<double> captured_bytes(const Captures& captures) {
  const Strings units{"byt", "ki", "mi", "gi", "ti"};
  const std::string unit = lower(captures.at("unit"));
  const std::string* found = first(units, [&](const std::string& known) { return unit.starts_with(known); });
  const double size = std::strtod(captures.at("size").c_str(), nullptr);
  return found == nullptr || size > 1e6
             ? std::nullopt
             : std::optional(size * std::pow(1024.0, static_cast<double>(found - units.data())));
}

// `@` stands for the size.
Patterns size_patterns(const Strings& sources) {
  return Pattern::compile(
             mapped(sources,
                    [](const std::string& source) { return replace_all(source, "@", "<size:n> <unit>"); }))
      .value();
}

struct MemoryFigures {
  std::optional<double> wanted, total, free, own, allocated, unused, reserved, allowed;
  std::vector<std::pair<std::string, double>> processes;
};

// untranslated: patterns for torch's output
MemoryFigures read_figures(MatchText message) {
  using Figure = std::optional<double> MemoryFigures::*;
  static const std::vector<std::pair<Figure, Patterns>> figures{
      {&MemoryFigures::wanted, size_patterns({"tried to allocate @", "requested : @"})},
      {&MemoryFigures::total,
       size_patterns({"total capac{i|}ty of @", "; @ total capacity", "device limit : @"})},
      {&MemoryFigures::free, size_patterns({"of which @ is free", "; @ free", "(according to CUDA): @"})},
      {&MemoryFigures::own, size_patterns({"this process has @"})},
      {&MemoryFigures::allocated, size_patterns({"allocated memory @ is allocated", "; @ already allocated",
                                                 "currently allocated : @"})},
      {&MemoryFigures::unused, size_patterns({"and @ is reserved by", "; @ cached"})},
      {&MemoryFigures::reserved, size_patterns({"; @ reserved in total"})},
      {&MemoryFigures::allowed, size_patterns({" @ allowed;"})}};
  static const Patterns process = size_patterns({"process <id:n> has @ memory in use"});
  // The lines below may hold another rank's message.
  const std::size_t next =
      message.folded.find("tried to allocate", message.folded.find("tried to allocate") + 1);
  message = MatchText(message.text.substr(0, next));
  MemoryFigures read;
  for (const auto& [member, patterns] : figures) {
    const auto found = find_any(patterns, message);
    read.*member = found ? captured_bytes(found->captures) : std::nullopt;
  }
  while (const auto found = read.processes.size() < 16 ? find_any(process, message) : std::nullopt) {
    read.processes.emplace_back(found->captures.at("id"), captured_bytes(found->captures).value_or(0));
    message = MatchText(message.text.substr(found->end));
  }
  if (!read.unused && read.reserved && read.allocated) {
    read.unused = std::max(0.0, *read.reserved - *read.allocated);
  }
  return read;
}

// Returns this process's memory, and removes it from `processes`. In a container, torch does not know its own
// process id, and lists itself among the others.
double extract_own_usage(MemoryFigures& figures) {
  const double counted_by_torch = *figures.allocated + figures.unused.value_or(0);
  if (figures.own < counted_by_torch * 0.99) {
    figures.own.reset();  // The driver sometimes reports 0 bytes for a process that holds tensors.
  }
  std::sort(figures.processes.begin(), figures.processes.end(),
            [](const auto& a, const auto& b) { return a.second < b.second; });
  const auto own = std::find_if(figures.processes.begin(), figures.processes.end(), [&](const auto& process) {
    return process.second >= counted_by_torch * 0.99;
  });
  if (figures.own || own == figures.processes.end()) {
    return figures.own.value_or(counted_by_torch + k_context_size);
  }
  const double share = own->second;
  figures.processes.erase(own);
  return share;
}

std::string format_gpu_size(double bytes) {
  return bytes < k_gibibyte ? fmt::format("{:.0f} MiB", bytes * 1024 / k_gibibyte)
                            : fmt::format("{:.1f} GiB", bytes / k_gibibyte);
}

}  // namespace

void analyze_gpu_memory(RuleMatch& match, const LineContext& context) {
  MemoryFigures figures = read_figures(context.joined_with_next(9));
  if (figures.wanted && figures.total && *figures.wanted > *figures.total) {
    match.says = {tr("One tensor of {wanted} was asked for, more than the whole GPU's {total}.",
                     format_gpu_size(*figures.wanted), format_gpu_size(*figures.total))};
    match.values[fix::one_tensor.text()] = "";
    return;
  }
  if (!figures.wanted || !figures.total || !figures.free || !figures.allocated) {
    return;
  }
  match.values[fix::figures.text()] = "";
  const double wanted = *figures.wanted;
  const double total = *figures.total;
  const double unused = figures.unused.value_or(0);
  const double others = std::max(0.0, total - *figures.free - extract_own_usage(figures));
  match.details.push_back(
      tr("Of {total}: {tensors} in tensors, {unused} reserved but unused, {others} held by others, {free} "
         "free; {wanted} wanted",
         format_gpu_size(total), format_gpu_size(*figures.allocated), format_gpu_size(unused),
         format_gpu_size(others), format_gpu_size(*figures.free), format_gpu_size(wanted)));
  if (figures.allowed && *figures.allowed < total * 0.98 && *figures.free > wanted) {
    match.says = {tr("The program limits itself to {limit} of the GPU's {total}, and needs more.",
                     format_gpu_size(*figures.allowed), format_gpu_size(total))};
    match.values[fix::fraction.text()] = "";
  } else if (others >= total * k_share_held_by_others && others > unused &&
             others + unused + *figures.free >= wanted) {
    match.cause = cause::gpu_memory_held_by_others;
    match.says = {tr(
        "Other processes hold {others} of the GPU's {total}, so this one ran out with {tensors} of tensors.",
        format_gpu_size(others), format_gpu_size(total), format_gpu_size(*figures.allocated))};
    if (!figures.processes.empty()) {
      match.values[fix::pid.text()] = figures.processes.back().first;
    }
  } else if (unused >= total * k_share_fragmented && unused + *figures.free >= wanted) {
    match.cause = cause::gpu_memory_fragmented;
    match.says = {
        tr("torch holds {unused} that it is not using, but in pieces too small for the {wanted} wanted.",
           format_gpu_size(unused), format_gpu_size(wanted))};
  } else {
    match.says = {
        tr("The job's own tensors fill {tensors} of the GPU's {total}, and it wanted {wanted} more. The "
           "message's hint about fragmentation does not apply: too little is reserved but unused.",
           format_gpu_size(*figures.allocated), format_gpu_size(total), format_gpu_size(wanted))};
  }
}

}  // namespace gpuready::explain
