#include "formats/elf/fatbin.h"

#include "../targets.h"
#include "util/ranges.h"

namespace gpuready {

void fuzz_fatbin(std::string_view bytes) {
  const MemorySource source(bytes);
  insist(!formats::parse_fatbins(source, {1, bytes.size()}), "a section beyond the file is refused");
  const auto groups = formats::parse_fatbins(source, {0, bytes.size()});
  if (!groups) {
    insist(!groups.error().message.empty(), "a refusal has a reason");
    return;
  }
  std::size_t entries = 0;
  for (const formats::KernelGroup& group : *groups) {
    entries += group.builds.size() * group.containers;
    insist(!group.builds.empty() && group.containers > 0, "no group is empty");
    insist(group.containers <= groups->front().containers, "the largest group is first");
    for (const formats::GpuCode& build : group.builds) {
      insist(build.name().starts_with(build.is_ptx() ? "compute_" : "sm_"), "a build is named as nvcc would");
      insist(std::count(group.builds.begin(), group.builds.end(), build) == 1, "a build is listed once");
    }
  }
  insist(entries <= bytes.size() / 48, "each build has an entry of its own");

  const std::string surrounded = "\xFF\xFF\xFF" + std::string(bytes) + std::string(64, '\xFF');
  const auto moved = formats::parse_fatbins(MemorySource(surrounded), {3, bytes.size()});
  const auto same = [](const formats::KernelGroup& a, const formats::KernelGroup& b) {
    return a.builds == b.builds && a.containers == b.containers;
  };
  insist(moved && std::equal(moved->begin(), moved->end(), groups->begin(), groups->end(), same),
         "nothing outside the section is read");
}

}  // namespace gpuready
