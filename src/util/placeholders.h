#pragma once

// Fills the {placeholders} of patterns that come from data/: fixes, URLs, directives and templates.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace gpuready::inline util {

// Gives the text for a placeholder. `before` is the pattern up to it.
using PlaceholderFiller =
    std::function<std::optional<std::string>(const std::string& name, std::string_view before)>;
using PlaceholderValues = std::map<std::string, std::string, std::less<>>;

// Nothing if a placeholder gets no text. Braces around anything but a lower-case name, as in ${HOME}, stay.
// The text that is filled in is never searched for placeholders.
std::optional<std::string> fill_placeholders(std::string_view pattern, const PlaceholderFiller& filler);

// A placeholder without a value stays as it is.
std::string fill_known_placeholders(std::string_view pattern, const PlaceholderValues& values);

}  // namespace gpuready::inline util
