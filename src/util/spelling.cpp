#include "util/spelling.h"

#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::inline util {
namespace {

// The dashes of a flag would make short flags look alike.
std::string spelling_of(std::string_view word) {
  return lower(word.substr(std::min(word.find_first_not_of('-'), word.size())));
}

// How many typing mistakes separate the two, or nothing if there are too many for the same word.
std::optional<std::size_t> count_typos(const std::string& typed, const std::string& name) {
  constexpr std::size_t k_shortest_stem = 3;
  if (typed.size() >= k_shortest_stem && name.starts_with(typed)) {
    return std::min<std::size_t>(name.size() - typed.size(), 2);
  }
  if (typed.size() < 2 || typed.size() > name.size() + 2) {
    return std::nullopt;
  }
  const std::size_t edits = edit_distance(typed, name);
  const bool swapped =
      edits == 2 && std::is_permutation(typed.begin(), typed.end(), name.begin(), name.end());
  const std::size_t typos = swapped ? 1 : edits;
  return typos <= (typed.size() > 5 ? 2 : 1) ? std::optional(typos) : std::nullopt;
}

}  // namespace

std::string did_you_mean(std::string_view typed, const Strings& names) {
  constexpr std::size_t k_most_guesses = 4;
  const std::string word = spelling_of(typed);
  Strings nearest;
  std::size_t least = 0;
  for (const std::string& name : names) {
    const auto typos = count_typos(word, spelling_of(name));
    if (typos && (nearest.empty() || *typos < least)) {
      nearest = {name};
      least = *typos;
    } else if (typos == least) {
      nearest.push_back(name);
    }
  }
  if (nearest.empty() || nearest.size() > k_most_guesses) {
    return "";
  }
  return tr("Did you mean {choices}?", format_choices(nearest));
}

std::string expected_one_of(std::string_view typed, const Strings& names) {
  return join_sentences({tr("expected one of {names}.", join(names, ", ")), did_you_mean(typed, names)});
}

}  // namespace gpuready::inline util
