#include "formats/packaging/wheel_name.h"

#include "formats/packaging/requirement.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/text.h"

namespace gpuready::formats {
namespace {

std::string dotted_number_after(std::string_view text, std::string_view label) {
  const std::string_view number = leading_digits_and_dots(split_once(text, label).second);
  const std::size_t start = number.find_first_not_of('.');
  return start == std::string_view::npos
             ? ""
             : std::string(number.substr(start, number.find_last_not_of('.') + 1 - start));
}

}  // namespace

std::optional<WheelName> WheelName::parse(std::string_view file) {
  const std::string text = percent_decoded(file_name(file.substr(0, file.find_first_of("#?"))));
  const auto parts = split(std::string_view(text).substr(0, text.rfind('.')), '-');
  if (!text.ends_with(".whl") || parts.size() < 5) {
    return std::nullopt;
  }
  const std::string local = lower(split_once(parts[1], "+").second);
  WheelName wheel{.name = normalize_name(parts[0]),
                  .version = std::string(split_once(parts[1], "+").first),
                  .cuda = dotted_number_after(local, "cu"),
                  .torch = dotted_number_after(local, "torch"),
                  .python_tag = std::string(parts[parts.size() - 3]),
                  .abi_tag = std::string(parts[parts.size() - 2]),
                  .platform_tag = std::string(parts.back())};
  if (wheel.cuda.size() == 3 && !contains(wheel.cuda, ".")) {
    wheel.cuda.insert(2, ".");
  }
  // "torch2100" is 2.10.0, and "torch28" is 2.8.
  if (wheel.torch.size() >= 2 && !contains(wheel.torch, ".")) {
    wheel.torch = wheel.torch.substr(0, 1) + "." +
                  wheel.torch.substr(1, std::max<std::size_t>(wheel.torch.size(), 3) - 2);
  }
  wheel.torch = major_minor(wheel.torch);
  if (contains(local, "cxx11abi")) {
    wheel.cxx11_abi = contains(split_once(local, "cxx11abi").second, "true");
  }
  return wheel;
}

bool WheelName::runs_on_python(std::string_view series) const {
  if (abi_tag != "abi3" && abi_tag != "none") {
    return abi_tag == "cp" + replace_all(series, ".", "");
  }
  return any(split(python_tag, '.'), [&](std::string_view tag) {
    return tag.size() >= 3 && tag[2] == '3' &&
           (tag.size() == 3 || !is_older(series, fmt::format("3.{}", tag.substr(3))));
  });
}

bool WheelName::runs_on_platform(std::string_view platform, std::string_view glibc) const {
  return any(split(platform_tag, '.'), [&](std::string_view tag) {
    const std::string_view needed = text_between(tag, "manylinux_2_", "_");
    return tag == "any" || ((tag.starts_with("linux_") || tag.starts_with("manylinux")) &&
                            tag.ends_with(platform) && !is_older(glibc, fmt::format("2.{}", needed)));
  });
}

}  // namespace gpuready::formats
