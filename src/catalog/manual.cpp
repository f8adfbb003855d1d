#include "catalog/manual.h"

#include "catalog/topics.h"
#include "util/ranges.h"

namespace gpuready::catalog {
namespace {

// Whether `text` has the word or its plural, other than inside a longer name such as NCCL_NET.
bool uses_word(std::string_view text, std::string_view word) {
  const auto is_name_character = [&](std::size_t at) {
    return at < text.size() && (is_alphanumeric(text[at]) || text[at] == '_' || text[at] == '-');
  };
  for (std::size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || !is_name_character(at - 1)) &&
        !is_name_character(text.substr(end).starts_with('s') ? end + 1 : end)) {
      return true;
    }
  }
  return false;
}

}  // namespace

Result<ManualKnowledge> ManualKnowledge::load(const Catalog& catalog) {
  return read_topic<ManualKnowledge>(catalog, "manual");
}

Strings ManualKnowledge::words_in(std::string_view text) const {
  return filtered(all_words(), [&](const std::string& name) { return uses_word(text, name); });
}

std::vector<report::Fix> ManualKnowledge::sample_fixes(const Cause& cause) const {
  const auto filled = [&](std::string text) {
    for (const auto& entry : sample) {
      text = replace_all(text, "<" + entry.first + ">", entry.second);
    }
    return text;
  };
  return mapped(cause.general_fixes(), [&](const report::Fix& fix) {
    // Leave out a command whose program is itself a placeholder.
    const std::string command = filled(fix.command.value_or("<"));
    return report::Fix{filled(fix.text), command.starts_with('<') ? std::nullopt : std::optional(command)};
  });
}

Strings ManualKnowledge::all_words() const {
  Strings names = mapped(word, [](const auto& entry) { return entry.first; });
  std::sort(names.begin(), names.end(),
            [](const std::string& a, const std::string& b) { return lower(a) < lower(b); });
  return names;
}

}  // namespace gpuready::catalog
