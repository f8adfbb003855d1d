#include "catalog/secret_search.h"

#include <functional>
#include <set>

#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::catalog {
namespace {

constexpr std::size_t k_shortest_key = 16;

bool is_key_character(char c) {
  return is_alphanumeric(c) || c == '_' || c == '-' || c == '.';
}

std::string_view leading_run(std::string_view text, const std::function<bool(char)>& belongs) {
  return text.substr(0, std::find_if_not(text.begin(), text.end(), belongs) - text.begin());
}

std::size_t longest_alphanumeric_run(std::string_view text) {
  std::size_t longest = 0;
  std::size_t run = 0;
  for (const char c : text) {
    run = is_alphanumeric(c) ? run + 1 : 0;
    longest = std::max(longest, run);
  }
  return longest;
}

bool looks_random(std::string_view word) {
  constexpr std::size_t k_shortest_run = 12;  // as in a UUID
  return word.size() >= k_shortest_key && longest_alphanumeric_run(word) >= k_shortest_run &&
         std::count_if(word.begin(), word.end(), is_digit) >= 2 && any(word, is_letter) &&
         word.front() != '/' &&
         all(word, [](char c) { return is_alphanumeric(c) || contains("+/=_-", std::string_view(&c, 1)); });
}

// Unlike hf_hub_download or hf_Qwen-7B-Instruct, a token has few separators among its characters.
bool is_token_tail(std::string_view tail) {
  constexpr std::size_t k_characters_per_separator = 8;
  const auto separators =
      static_cast<std::size_t>(std::count_if(tail.begin(), tail.end(), std::not_fn(is_alphanumeric)));
  return longest_alphanumeric_run(tail) >= k_shortest_key ||
         (tail.size() >= k_shortest_key && lower(tail) != tail &&
          separators * k_characters_per_separator <= tail.size());
}

// True for CamelCase, as in hf_BertForMaskedLM. In a random token, half of the letters are capitals.
bool is_camel_case(std::string_view text) {
  const auto count = [&](char from, char to) {
    return std::count_if(text.begin(), text.end(), [&](char c) { return c >= from && c <= to; });
  };
  return count('A', 'Z') >= 2 &&
         4 * count('a', 'z') >= 3 * (count('a', 'z') + count('A', 'Z') + count('0', '9'));
}

// True for a placeholder, or for a reference to a secret that is stored elsewhere.
bool is_harmless_value(const SecretKnowledge& patterns, std::string_view value) {
  const bool is_variable = value.starts_with('$') && all(value.substr(1), [](char c) {
                             return (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_';
                           });
  // A key in base64 may start with a slash too.
  const bool is_path = value.starts_with('/') && (contains(value, ".") || lower(value) == value);
  return !any(value, is_alphanumeric) || is_variable || is_path ||
         matches_any(patterns.harmless_values, lower(value));
}

bool matches_name(const Strings& patterns, std::string_view name) {
  std::string bare = lower(name);
  std::erase_if(bare, [](char c) { return !is_alphanumeric(c); });
  return matches_any(patterns, name) || matches_any(patterns, bare);
}

bool may_name_secret(const SecretKnowledge& patterns, std::string_view name) {
  return (matches_name(patterns.names, name) || matches_name(patterns.weak_names, name)) &&
         !matches_name(patterns.harmless_names, name);
}

// The value at the start of `text`, without its quotes.
std::string_view leading_value(std::string_view text) {
  const std::size_t opening = text.find_first_not_of('\\') + 1;
  if (opening > 0 && contains("'\"", text.substr(opening - 1, 1))) {
    const std::string_view quote = text.substr(0, opening);
    std::size_t end = text.find(quote, opening);
    // A quote inside the value is written \" or '\''.
    while (end != std::string_view::npos &&
           (text[end - 1] == '\\' || text.substr(end).starts_with("'\\''"))) {
      end = text.find(quote, end + (text[end - 1] == '\\' ? 1 : 4));
    }
    return text.substr(opening, end == std::string_view::npos ? end : end - opening);
  }
  const std::string_view word = leading_run(text, [](char c) { return !is_space(c); });
  return word.substr(0, word.find_last_not_of(",;)]}'\"`") + 1);
}

// What follows a name and its separator: NAME=, "name":, --name, '--name', or Megatron's line of dots.
std::optional<std::string_view> after_separator(std::string_view name, std::string_view rest) {
  const auto skip = [&](std::string_view characters) {
    const std::size_t count = std::min(rest.find_first_not_of(characters), rest.size());
    rest.remove_prefix(count);
    return count > 0;
  };
  const bool was_quoted = skip("\\'\"]");
  const bool was_spaced = skip(" \t");
  if (rest.starts_with("==") || rest.starts_with("::")) {
    return std::nullopt;
  }
  if (rest.starts_with('=') || rest.starts_with(':') ||
      (was_quoted && name.starts_with('-') && rest.starts_with(','))) {
    rest.remove_prefix(1);
  } else if (rest.starts_with("...")) {
    skip(".");
  } else if (!was_spaced || !name.starts_with('-') || rest.starts_with("--")) {
    return std::nullopt;
  }
  skip(" \t");
  return rest;
}

void find_named_values(const SecretKnowledge& patterns, std::string_view line, SecretParts& found) {
  for (std::size_t at = 0; at < line.size(); ++at) {
    const std::string_view name = leading_run(line.substr(at), is_key_character);
    const char before = at > 0 ? line[at - 1] : ' ';
    at += name.size();
    const auto rest = name.empty() || before == '/' ? std::nullopt : after_separator(name, line.substr(at));
    if (!rest || !may_name_secret(patterns, name)) {
      continue;
    }
    const std::string_view value = leading_value(*rest);
    if (is_named_secret(patterns, name, value)) {
      found.push_back(value);
      // In '--password=two words', the quotes are around the name too.
      if (contains("'\"", {&before, 1}) && line[at] == '=' && value.data() == rest->data()) {
        found.push_back(rest->substr(0, rest->find(before)));
      }
    }
    at = static_cast<std::size_t>(value.data() - line.data()) + std::max<std::size_t>(value.size(), 1) - 1;
  }
}

// USER:PASSWORD@HOST, with or without a scheme.
void find_logins(std::string_view line, SecretParts& found) {
  for (const std::string_view word : words(line)) {
    const std::string_view address = contains(word, "://") ? split_once(word, "://").second : word;
    const std::string_view authority = address.substr(0, address.find('/'));
    const auto [login, host] = split_once(authority, "@");
    const auto [user, password] = split_once(login, ":");
    // Not an image's digest, a symbol's version or a time of day.
    if (!host.empty() && !host.starts_with("sha256:") && !user.empty() && is_letter(user.back()) &&
        !contains(password, ":") && !user.ends_with("mailto")) {
      found.push_back(password);
    }
  }
}

void find_prefixed_tokens(const SecretKnowledge& patterns, std::string_view line, SecretSearch search,
                          SecretParts& found) {
  for (const std::string& prefix : patterns.prefixes) {
    for (std::size_t at = line.find(prefix); at != std::string_view::npos; at = line.find(prefix, at)) {
      const std::string_view before = line.substr(0, at);
      const bool follows_escape =
          matches_any({"*\\?", "*%??"}, before.substr(at - std::min<std::size_t>(at, 3)));
      if (at > 0 && is_alphanumeric(before.back()) && !follows_escape) {
        at += prefix.size();
        continue;
      }
      const std::string_view tail = leading_run(line.substr(at + prefix.size()), is_key_character);
      const std::string_view token = line.substr(at, prefix.size() + tail.find_last_not_of('.') + 1);
      const bool may_be_name = search == SecretSearch::certain || before.ends_with('/');
      if (is_token_tail(tail) && !(may_be_name && is_camel_case(tail))) {
        found.push_back(token);
      }
      at += prefix.size() + tail.size();
    }
  }
}

// Finds secrets by the words before them, as in `curl -u USER:PASSWORD` or "the key is KEY".
void find_by_context(const Catalog& catalog, std::string_view line, SecretSearch search, SecretParts& found) {
  constexpr int k_words_after_hint = 4;
  const SecretKnowledge& patterns = catalog.secrets;
  std::set<std::string_view> flags;
  bool follows_flag = false;
  int since_hint = k_words_after_hint;
  for (const std::string_view word : words(line)) {
    const std::string lowered = lower(word);
    const std::string_view rest = line.substr(static_cast<std::size_t>(word.data() - line.data()));
    if (matches_any(catalog.surroundings.secret_values, lowered)) {
      found.push_back(rest);
      return;
    }
    if (follows_flag && !word.starts_with('-')) {
      follows_flag = false;
      if (const std::string_view value = leading_value(rest); !is_harmless_value(patterns, value)) {
        found.push_back(value);
      }
    }
    if (const auto program =
            patterns.program_flags.find(std::string(file_name(word.substr(word.find_first_of("'\"`") + 1))));
        program != patterns.program_flags.end()) {
      flags.insert(program->second.begin(), program->second.end());
    }
    follows_flag = follows_flag || flags.contains(word);
    for (std::string_view part = word; !part.empty();) {
      const std::string_view piece = leading_run(part, [](char c) {
        return !contains("'\"`:,;()[]{}=.", {&c, 1});
      });
      part.remove_prefix(std::min(part.size(), piece.size() + 1));
      if (since_hint < k_words_after_hint && looks_random(piece)) {
        found.push_back(piece);
      } else if (search == SecretSearch::thorough && matches_any(patterns.hint_words, lower(piece))) {
        since_hint = -1;
      }
    }
    since_hint = std::min(since_hint + 1, k_words_after_hint);
  }
}

// The BEGIN or END line of a key may be missing, if the text is cut off.
void find_private_keys(std::string_view text, SecretParts& found) {
  constexpr std::string_view k_mark = "PRIVATE KEY-----";
  std::size_t start = 0;
  bool is_open = false;
  for (std::size_t at = text.find(k_mark); at != std::string_view::npos; at = text.find(k_mark, at + 1)) {
    const std::size_t dashes = std::min(text.rfind("-----", at), at);
    is_open = !text.substr(dashes).starts_with("-----END");
    if (!is_open && dashes > start) {
      found.push_back(trim(text.substr(start, dashes - start)));
    }
    start = at + k_mark.size();
  }
  if (is_open) {
    found.push_back(trim(text.substr(start)));
  }
}

}  // namespace

bool is_named_secret(const SecretKnowledge& patterns, std::string_view name, std::string_view value) {
  constexpr std::size_t k_shortest_weak_secret = 6;
  constexpr std::size_t k_longest_word = 10;
  // A traceback shows source lines such as token=token.
  if (!may_name_secret(patterns, name) || value == name || is_harmless_value(patterns, value)) {
    return false;
  }
  const bool is_short = value.size() < k_shortest_weak_secret;
  if (matches_name(patterns.names, name)) {
    return !(is_short && all(value, is_digit) && lower(name).ends_with("token"));
  }
  const bool is_word = value.size() <= k_longest_word && lower(value) == value && !any(value, is_digit);
  return !is_short && !is_word && any(value, is_letter);
}

SecretParts find_secrets(const Catalog& catalog, std::string_view text, SecretSearch search) {
  SecretParts found;
  find_private_keys(text, found);
  for (const std::string_view line : split(text, '\n')) {
    find_named_values(catalog.secrets, line, found);
    find_logins(line, found);
    find_prefixed_tokens(catalog.secrets, line, search, found);
    find_by_context(catalog, line, search, found);
  }
  std::erase(found, std::string_view());
  return found;
}

}  // namespace gpuready::catalog
