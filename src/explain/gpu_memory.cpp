// torch's out-of-memory message has the same wording, and the same advice about fragmentation, whatever the
// reason. Only its numbers tell a job that is too large from a GPU that is shared or fragmented.
#include <cmath>
#include <cstdlib>

#include "catalog/cause_ids.h"
#include "explain/sighting.h"
#include "util/ranges.h"

namespace gpuready::explain {
namespace {

constexpr double k_gibibyte = 1 << 30;
// CUDA's context and libraries, which torch does not count.
constexpr double k_uncounted = 1.0 * k_gibibyte;
// The share of the GPU from which each is to blame. Every healthy job has a few percent of both.
constexpr double k_share_held_by_others = 0.2;
constexpr double k_share_fragmented = 0.08;

std::optional<double> size_in(const Captures& captures) {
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
  std::optional<double> wanted, total, free, own, allocated, idle, reserved, allowed;
  std::vector<std::pair<std::string, double>> processes;
};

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
      {&MemoryFigures::idle, size_patterns({"and @ is reserved by", "; @ cached"})},
      {&MemoryFigures::reserved, size_patterns({"; @ reserved in total"})},
      {&MemoryFigures::allowed, size_patterns({" @ allowed;"})}};
  static const Patterns process = size_patterns({"process <id:n> has @ memory in use"});
  // The lines below may hold another rank's message.
  const std::size_t next =
      message.folded.find("tried to allocate", message.folded.find("tried to allocate") + 1);
  message = MatchText(message.text.substr(0, next));
  MemoryFigures read;
  for (const auto& [member, patterns] : figures) {
    const auto match = find_any(patterns, message);
    read.*member = match ? size_in(match->captures) : std::nullopt;
  }
  while (const auto match = read.processes.size() < 16 ? find_any(process, message) : std::nullopt) {
    read.processes.emplace_back(match->captures.at("id"), size_in(match->captures).value_or(0));
    message = MatchText(message.text.substr(match->end));
  }
  if (!read.idle && read.reserved && read.allocated) {
    read.idle = std::max(0.0, *read.reserved - *read.allocated);
  }
  return read;
}

// In a container torch does not know its own process id, and lists itself among the others.
double take_own_share(MemoryFigures& figures) {
  const double counted_by_torch = *figures.allocated + figures.idle.value_or(0);
  if (figures.own < counted_by_torch * 0.99) {
    figures.own.reset();  // The driver sometimes reports 0 bytes for a process that holds tensors.
  }
  std::sort(figures.processes.begin(), figures.processes.end(),
            [](const auto& a, const auto& b) { return a.second < b.second; });
  const auto own = std::find_if(figures.processes.begin(), figures.processes.end(), [&](const auto& process) {
    return process.second >= counted_by_torch * 0.99;
  });
  if (figures.own || own == figures.processes.end()) {
    return figures.own.value_or(counted_by_torch + k_uncounted);
  }
  const double share = own->second;
  figures.processes.erase(own);
  return share;
}

std::string shown_size(double bytes) {
  return bytes < k_gibibyte ? fmt::format("{:.0f} MiB", bytes * 1024 / k_gibibyte)
                            : fmt::format("{:.1f} GiB", bytes / k_gibibyte);
}

}  // namespace

void judge_gpu_memory(Sighting& sighting, const Passage& passage) {
  MemoryFigures figures = read_figures(passage.continued(9));
  if (figures.wanted && figures.total && *figures.wanted > *figures.total) {
    sighting.says = {fmt::format("One tensor of {} was asked for, more than the whole GPU's {}.",
                                 shown_size(*figures.wanted), shown_size(*figures.total))};
    sighting.values[fix::one_tensor.text()] = "";
    return;
  }
  if (!figures.wanted || !figures.total || !figures.free || !figures.allocated) {
    return;
  }
  sighting.values[fix::figures.text()] = "";
  const double wanted = *figures.wanted;
  const double total = *figures.total;
  const double idle = figures.idle.value_or(0);
  const double others = std::max(0.0, total - *figures.free - take_own_share(figures));
  sighting.details.push_back(
      fmt::format("Of {}: {} in tensors, {} reserved but unused, {} held by others, {} free; {} wanted",
                  shown_size(total), shown_size(*figures.allocated), shown_size(idle), shown_size(others),
                  shown_size(*figures.free), shown_size(wanted)));
  if (figures.allowed && *figures.allowed < total * 0.98 && *figures.free > wanted) {
    sighting.says = {fmt::format("The program limits itself to {} of the GPU's {}, and needs more.",
                                 shown_size(*figures.allowed), shown_size(total))};
    sighting.values[fix::fraction.text()] = "";
  } else if (others >= total * k_share_held_by_others && others > idle &&
             others + idle + *figures.free >= wanted) {
    sighting.cause = cause::gpu_memory_held_by_others;
    sighting.says = {
        fmt::format("Other processes hold {} of the GPU's {}, so this one ran out with {} of tensors.",
                    shown_size(others), shown_size(total), shown_size(*figures.allocated))};
    if (!figures.processes.empty()) {
      sighting.values[fix::pid.text()] = figures.processes.back().first;
    }
  } else if (idle >= total * k_share_fragmented && idle + *figures.free >= wanted) {
    sighting.cause = cause::gpu_memory_fragmented;
    sighting.says = {
        fmt::format("torch holds {} that it is not using, but in pieces too small for the {} wanted.",
                    shown_size(idle), shown_size(wanted))};
  } else {
    sighting.says = {fmt::format(
        "The job's own tensors fill {} of the GPU's {}, and it wanted {} more. The message's hint about "
        "fragmentation does not apply: too little is reserved but unused.",
        shown_size(*figures.allocated), shown_size(total), shown_size(wanted))};
  }
}

}  // namespace gpuready::explain
