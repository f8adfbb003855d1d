#include "util/spelling.h"

#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::inline util {
namespace {

enum class Guessing { cautious, generous };

// The dashes of a flag would make short flags look alike.
std::string spelling_of(std::string_view word) {
  return lower(replace_all(word.substr(std::min(word.find_first_not_of('-'), word.size())), "-", "_"));
}

// How many typing mistakes separate the two, or nothing if there are too many for the same word.
std::optional<std::size_t> count_typos(const std::string& typed, const std::string& name, Guessing guessing) {
  constexpr std::size_t k_shortest_stem = 3;
  const bool is_generous = guessing == Guessing::generous;
  if (is_generous && typed.size() >= k_shortest_stem && name.starts_with(typed)) {
    return std::min<std::size_t>(name.size() - typed.size(), 2);
  }
  if (typed.size() < 2 || typed.size() > name.size() + 2 || name.size() > typed.size() + 2) {
    return std::nullopt;
  }
  const std::size_t edits = edit_distance(typed, name);
  const bool swapped =
      edits == 2 && std::is_permutation(typed.begin(), typed.end(), name.begin(), name.end());
  const std::size_t typos = swapped ? 1 : edits;
  const bool is_long = typed.size() > (is_generous ? 5 : 7);
  return typos <= (is_long ? 2 : 1) ? std::optional(typos) : std::nullopt;
}

Strings nearest_names(std::string_view typed, const Strings& names, Guessing guessing) {
  const std::string word = spelling_of(typed);
  Strings nearest;
  std::size_t least = 0;
  for (const std::string& name : names) {
    if (guessing == Guessing::cautious && name == typed) {
      continue;
    }
    const auto typos = count_typos(word, spelling_of(name), guessing);
    if (typos && (nearest.empty() || *typos < least)) {
      nearest = {name};
      least = *typos;
    } else if (typos == least) {
      nearest.push_back(name);
    }
  }
  return nearest;
}

}  // namespace

std::string did_you_mean(std::string_view typed, const Strings& names) {
  constexpr std::size_t k_most_guesses = 4;
  const Strings nearest = nearest_names(typed, names, Guessing::generous);
  if (nearest.empty() || nearest.size() > k_most_guesses) {
    return "";
  }
  return tr("Did you mean {choices}?", format_choices(nearest));
}

std::optional<std::string> corrected_name(std::string_view typed, const Strings& names) {
  const Strings nearest = nearest_names(typed, names, Guessing::cautious);
  return nearest.empty() ? std::nullopt : std::optional(nearest.front());
}

std::string expected_one_of(std::string_view typed, const Strings& names) {
  return join_sentences({tr("expected one of {names}.", join(names, ", ")), did_you_mean(typed, names)});
}

}  // namespace gpuready::inline util
