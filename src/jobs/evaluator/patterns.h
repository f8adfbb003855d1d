#pragma once

#include "jobs/evaluator/value.h"

// The shell's operations on text with wildcard patterns. In a pattern, a backslash quotes a character.
namespace gpuready::jobs {

// Nothing if a symbol or an extended pattern leaves it open.
std::optional<bool> matches_glob(std::string_view pattern, std::string_view value);

// ${name#pattern}, ${name/pattern/replacement}, ${name^^} and their kin.
Value edit_text(std::string_view value, std::string_view operation, std::string_view pattern,
                std::string_view replacement);

// The words that a{b,c} and {1..3} give. Nothing if there would be too many.
std::optional<Strings> expand_braces(const std::string& text);

}  // namespace gpuready::jobs
