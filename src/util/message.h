#pragma once

// Text for people. A translator sees each message alone, so a message is a whole sentence, its placeholders
// have names, and a count chooses between whole sentences:
//
//   tr("{package} needs torch {version}.", name, wanted)
//   tr_plural("{count} GPU runs at {speed:.0f} MHz.", "{count} GPUs run at {speed:.0f} MHz.", count, clock)
//
// The arguments follow the order in which the names first appear in the English text. A wrong number of
// arguments, or a format that does not suit one, does not compile. `./dev messages` extracts the messages.

#include <fmt/format.h>

#include <array>
#include <string>
#include <string_view>
#include <type_traits>

#include "util/text.h"

namespace gpuready::inline util {

// A message with numbers in place of its placeholders' names, as fmt reads it.
class NumberedMessage {
public:
  // `first_name`, if there is one, is argument 0 wherever it stands.
  constexpr NumberedMessage(std::string_view text, std::string_view first_name) {
    std::array<std::string_view, 10> names{first_name};
    m_arguments = first_name.empty() ? 0 : 1;
    for (std::size_t at = 0; at < text.size();) {
      const char c = text[at++];
      m_text.at(m_size++) = c;
      if (c == '{' && text[at] == '{') {
        m_text.at(m_size++) = text[at++];
      } else if (c == '{') {
        const std::string_view name = text.substr(at, text.find_first_of(":}", at) - at);
        std::size_t number = 0;
        while (number < m_arguments && names[number] != name) {
          ++number;
        }
        if (number == m_arguments) {
          names.at(m_arguments++) = name;
        }
        m_text.at(m_size++) = static_cast<char>('0' + number);
        at += name.size();
      }
    }
  }

  constexpr fmt::string_view text() const { return {m_text.data(), m_size}; }
  constexpr std::size_t arguments() const { return m_arguments; }

private:
  std::array<char, 1024> m_text{};
  std::size_t m_size = 0;
  std::size_t m_arguments = 0;
};

// Never defined: the compiler's error names it.
void message_needs_one_argument_for_each_name();

enum class MessageKind { simple, plural };

// A string literal, checked against the types of its arguments.
template <MessageKind kind, typename... Arguments>
class CheckedMessage {
public:
  consteval CheckedMessage(const char* text) : m_text(text) {
    const NumberedMessage message(m_text, k_first_name);
    if (message.arguments() != sizeof...(Arguments)) {
      message_needs_one_argument_for_each_name();
    }
    fmt::format_string<const Arguments&...>{message.text()};
  }

  std::string format(const Arguments&... arguments) const;

private:
  static constexpr std::string_view k_first_name = kind == MessageKind::plural ? "count" : "";
  std::string_view m_text;
};

std::string format_message(std::string_view text, std::string_view first_name, fmt::format_args arguments);

template <MessageKind kind, typename... Arguments>
std::string CheckedMessage<kind, Arguments...>::format(const Arguments&... arguments) const {
  return format_message(m_text, k_first_name, fmt::make_format_args(arguments...));
}

template <typename... Arguments>
using Message = std::type_identity_t<CheckedMessage<MessageKind::simple, Arguments...>>;
template <typename... Arguments>
using PluralMessage = std::type_identity_t<CheckedMessage<MessageKind::plural, std::size_t, Arguments...>>;

template <typename... Arguments>
std::string tr(Message<Arguments...> message, const Arguments&... arguments) {
  return message.format(arguments...);
}

// Either form may leave out {count}. Their other placeholders are the same, and in the same order.
template <typename... Arguments>
std::string tr_plural(PluralMessage<Arguments...> one, PluralMessage<Arguments...> many, std::size_t count,
                      const Arguments&... arguments) {
  return (count == 1 ? one : many).format(count, arguments...);
}

// Whole sentences as one paragraph. Empty ones are left out.
std::string join_sentences(const Strings& sentences);
// "a, b and c", or "a, b and 3 more" beyond `limit`.
std::string format_list(const Strings& items, std::size_t limit = 6);
// "a, b or c".
std::string format_choices(const Strings& items);
// "512 MiB", "1.5 GiB".
std::string format_bytes(std::uint64_t bytes);

// "1,234.50", for a number that is not negative.
inline std::string grouped_digits(double number, int decimals = 0) {
  std::string text = fmt::format("{:.{}f}", number, decimals);
  for (std::size_t end = std::min(text.find('.'), text.size()); end > 3; end -= 3) {
    text.insert(end - 3, 1, ',');
  }
  return text;
}

}  // namespace gpuready::inline util
