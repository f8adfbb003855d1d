#include "util/message.h"

#include "util/ranges.h"

namespace gpuready::inline util {
namespace {

std::string join_first(const Strings& items, std::size_t count) {
  return join(Strings(items.begin(), items.begin() + static_cast<std::ptrdiff_t>(count)), ", ");
}

}  // namespace

std::string format_message(std::string_view text, std::string_view first_name, fmt::format_args arguments) {
  return fmt::vformat(NumberedMessage(text, first_name).text(), arguments);
}

std::string join_sentences(const Strings& sentences) {
  return join(filtered(sentences, [](const std::string& sentence) { return !sentence.empty(); }), " ");
}

std::string format_list(const Strings& items, std::size_t limit) {
  if (items.size() < 2) {
    return join(items, "");
  }
  if (items.size() > limit) {
    return tr_plural("{items} and {count} more", "{items} and {count} more", items.size() - limit,
                     join_first(items, limit));
  }
  return tr("{items} and {last}", join_first(items, items.size() - 1), items.back());
}

std::string format_choices(const Strings& items) {
  if (items.size() < 2) {
    return join(items, "");
  }
  return tr("{items} or {last}", join_first(items, items.size() - 1), items.back());
}

std::string format_bytes(std::uint64_t bytes) {
  if (bytes < 1024) {
    return tr_plural("{count} byte", "{count} bytes", bytes);
  }
  double size = static_cast<double>(bytes) / 1024;
  for (const std::string_view unit : {"KiB", "MiB", "GiB"}) {
    if (size < 1024) {
      return fmt::format("{:.{}f} {}", size, size < 10 && unit == "GiB" ? 1 : 0, unit);
    }
    size /= 1024;
  }
  // untranslated: a unit
  return fmt::format("{:.1f} TiB", size);
}

}  // namespace gpuready::inline util
