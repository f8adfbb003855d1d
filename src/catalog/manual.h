#pragma once

#include "catalog/catalog.h"

namespace gpuready::catalog {

// data/manual/: the glossary, and the examples for --help and `causes`.
struct ManualKnowledge {
  static Result<ManualKnowledge> load(const Catalog& catalog);

  std::map<std::string, std::string> word;
  std::map<std::string, std::string> sample;
  // For each command, pairs of a command line and what it does.
  std::map<std::string, std::vector<Strings>> examples;
  std::map<std::string, std::string> instead;
  GPUREADY_FIELDS(word, sample, examples, instead)

  // The glossary's words that occur in `text`, in alphabetical order.
  Strings words_in(std::string_view text) const;
  Strings all_words() const;
  // A cause's general fixes, with samples for their placeholders.
  std::vector<report::Fix> sample_fixes(const Cause& cause) const;
};

}  // namespace gpuready::catalog
