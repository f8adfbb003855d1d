#pragma once

#include <unordered_map>

#include "probe/imports/values.h"
#include "probe/python/site_contents.h"

namespace gpuready::probe::imports {

// Whether `word` is in the text, and not just as a part of a longer name.
bool contains_word(std::string_view text, std::string_view word);

// What the files of a compiled module show of its names. Each file is read once.
class CompiledNames {
public:
  explicit CompiledNames(const SiteContents& site) : m_site(site) {}

  // Decided only where the module's strings and its other files agree.
  Truth has_name(const Module& module, std::string_view name);
  // False only if Cython built the library, and its table of strings lacks the name.
  bool may_spell(const std::string& library, std::string_view name);
  // The library's read-only data, and the strings that Cython has compressed. Empty if that is not known.
  const std::string& constants_of(const std::string& library);
  // The libraries that it links to, in its own folder or below.
  Strings bundled_dependencies(const std::string& library) const;
  // Empty if the file cannot be read.
  const std::string& text_of(const std::string& path);

private:
  const std::string& stub_of(const Module& module);
  const std::string& implementation_of(const std::string& library);

  const SiteContents& m_site;
  std::unordered_map<std::string, std::string> m_constants;
  std::unordered_map<std::string, std::string> m_texts;
  std::unordered_map<std::string, std::string> m_implementations;
};

// torch._C has no constants, and only calls into a library. That registers its submodules below the stub.
bool only_forwards(const std::string& library);

}  // namespace gpuready::probe::imports
