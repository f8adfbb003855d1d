#include "formats/packaging/requirements_file.h"

#include <array>

#include "util/ranges.h"

namespace gpuready::formats {
namespace {

// A # starts a comment only at the start or after white space, since URLs have fragments.
std::string_view without_comment(std::string_view line) {
  for (std::size_t at = line.find('#'); at != std::string_view::npos; at = line.find('#', at + 1)) {
    if (at == 0 || is_space(line[at - 1])) {
      return trim(line.substr(0, at));
    }
  }
  return trim(line);
}

struct KnownPipOption {
  std::string_view name;
  char letter = 0;
  bool takes_value = false;
};

// Every option that pip accepts in a file. It rejects the last two, but people write them there.
constexpr std::array<KnownPipOption, 21> k_pip_options{{{"requirement", 'r', true},
                                                        {"constraint", 'c', true},
                                                        {"editable", 'e', true},
                                                        {"index-url", 'i', true},
                                                        {"pypi-url", 0, true},
                                                        {"extra-index-url", 0, true},
                                                        {"find-links", 'f', true},
                                                        {"no-binary", 0, true},
                                                        {"only-binary", 0, true},
                                                        {"trusted-host", 0, true},
                                                        {"use-feature", 0, true},
                                                        {"hash", 0, true},
                                                        {"config-settings", 'C', true},
                                                        {"global-option", 0, true},
                                                        {"install-option", 0, true},
                                                        {"no-index"},
                                                        {"prefer-binary"},
                                                        {"require-hashes"},
                                                        {"pre"},
                                                        {"no-build-isolation"},
                                                        {"no-deps"}}};

// Where the next option starts: at a dash that begins a word, outside quotes.
std::size_t next_option(std::string_view text, std::size_t from) {
  char quote = 0;
  for (std::size_t at = from; at + 1 < text.size(); ++at) {
    if (quote != 0) {
      if (text[at] == quote) {
        quote = 0;
      }
    } else if (text[at] == '"' || text[at] == '\'') {
      quote = text[at];
    } else if (text[at] == '-' && (at == 0 || is_space(text[at - 1])) && !is_space(text[at + 1])) {
      return at;
    }
  }
  return text.size();
}

// pip also accepts an unambiguous prefix of a long option.
const KnownPipOption* find_long_option(std::string_view name) {
  const auto has_prefix = [&](const KnownPipOption& known) { return known.name.starts_with(name); };
  if (std::count_if(k_pip_options.begin(), k_pip_options.end(), has_prefix) == 1) {
    return first(k_pip_options, has_prefix);
  }
  return find_by_name(k_pip_options, name);
}

Result<PipOption> parse_pip_option(std::string_view text) {
  const bool is_long = text.starts_with("--");
  const std::string_view written = text.substr(0, is_long ? text.find_first_of("= \t") : 2);
  const auto has_letter = [&](const KnownPipOption& known) {
    return known.letter != 0 && known.letter == text[1];
  };
  const KnownPipOption* known =
      is_long ? find_long_option(written.substr(2)) : first(k_pip_options, has_letter);
  if (known == nullptr) {
    return fail("{option} is not an option of requirement files", written);
  }
  const std::string_view rest = trim(text.substr(written.size()));
  const std::string_view value = unquote(trim(rest.substr(rest.starts_with('=') ? 1 : 0)));
  if (value.empty() == known->takes_value) {
    return known->takes_value ? fail("'{option}' needs a value", written)
                              : fail("'{option}' takes no value", written);
  }
  return PipOption{std::string(known->name), std::string(value)};
}

Result<RequirementsLine> parse_pip_line(std::string_view text) {
  std::size_t at = next_option(text, 0);
  RequirementsLine line{std::string(trim(text.substr(0, at)))};
  while (at < text.size()) {
    const std::size_t end = next_option(text, at + 2);
    line.options.push_back(TRY(parse_pip_option(trim(text.substr(at, end - at)))));
    at = end;
  }
  return line;
}

}  // namespace

Result<std::vector<RequirementsLine>> parse_requirements_file(std::string_view text) {
  std::vector<RequirementsLine> found;
  std::string logical;
  int number = 0;
  int start = 0;
  // Text pasted from a web page or typed with an input method has these spaces.
  const std::string plain = replace_all(replace_all(text, "\u00a0", " "), "\u3000", " ") + "\n\n";
  for (const std::string_view physical : lines(plain)) {
    ++number;
    if (logical.empty()) {
      start = number;
    }
    const std::string_view line = without_comment(physical);
    logical += line;
    if (line.ends_with('\\')) {
      logical.back() = ' ';
      continue;
    }
    if (trim(logical).empty()) {
      logical.clear();
      continue;
    }
    if (found.size() == k_most_requirement_lines) {
      return fail("it has more than {limit} requirements and options", k_most_requirement_lines);
    }
    auto parsed = parse_pip_line(trim(logical));
    if (!parsed) {
      return fail("line {line}: {reason}", start, parsed.error().message);
    }
    parsed->number = start;
    found.push_back(std::move(*parsed));
    logical.clear();
  }
  return found;
}

}  // namespace gpuready::formats
