#pragma once

#include <string>
#include <vector>

#include "checks/checks.h"

// Keeps a report short when many things fail in the same way.
namespace gpuready::checks {

// Merges the findings of GPUs that are in the same state. Each GPU keeps its own lines of evidence.
class GpuFindings {
public:
  // Findings merge if they have the same cause, severity and `state`, which is any id that stands for the
  // summary. The subject becomes `title` for one GPU, and a list of numbers for several.
  void add(int index, const std::string& title, const std::string& state, Finding finding);
  void add(const snapshot::Gpu& gpu, const std::string& state, Finding finding) {
    add(gpu.index, gpu.title(), state, std::move(finding));
  }
  void move_to(Report& report);

private:
  struct Group {
    std::string state;
    Finding finding;
    Strings indexes;
  };

  std::vector<Group> m_groups;
};

// Replaces the lines beyond `limit` by their number.
void shorten(Strings& evidence, std::size_t limit);
// The same, with a pointer to --verbose, which shows them all.
void shorten_unless_verbose(Strings& evidence, std::size_t limit, Detail detail);

}  // namespace gpuready::checks
