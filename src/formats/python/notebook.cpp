#include "formats/python/notebook.h"

#include "formats/json.h"
#include "util/ranges.h"

namespace gpuready::formats {
namespace {

const Json& notebook_member(const Json& object, const char* key) {
  static const Json none;
  return object.is_object() && object.contains(key) ? object.at(key) : none;
}

std::string cell_source(const Json& cell) {
  std::string text;
  for (const Json& part : notebook_member(cell, "source")) {
    text += part.is_string() ? part.get<std::string>() : "";
  }
  return text;
}

// The line on which the source of each cell starts, counted from 0. The JSON library keeps no positions.
std::vector<std::size_t> source_start_lines(std::string_view json) {
  std::vector<std::size_t> starts;
  std::size_t number = 0;
  for (const std::string_view line : lines(json)) {
    ++number;
    if (trim(line).starts_with("\"source\":")) {
      starts.push_back(trim(line).ends_with('[') ? number : number - 1);
    }
  }
  return starts;
}

}  // namespace

Result<NotebookCode> read_notebook(std::string_view json) {
  const Json notebook = TRY(parse_json(json));
  const Json& cells = notebook_member(notebook, "cells");
  if (!cells.is_array()) {
    return fail("it is not a notebook of format 4");
  }
  NotebookCode code;
  const Json& language =
      notebook_member(notebook_member(notebook_member(notebook, "metadata"), "kernelspec"), "language");
  if (language.is_string() && !lower(language.get<std::string>()).starts_with("python")) {
    return code;
  }
  const std::vector<std::size_t> starts = source_start_lines(json);
  std::size_t line_count = 0;
  for (std::size_t index = 0; index < cells.size(); ++index) {
    if (notebook_member(cells[index], "cell_type") != "code") {
      continue;
    }
    for (; starts.size() == cells.size() && line_count < starts[index]; ++line_count) {
      code.text += '\n';
    }
    const std::string source = cell_source(cells[index]);
    const std::string_view start = trim(source);
    const bool is_python =
        !start.starts_with("%%") || start.starts_with("%%time") || start.starts_with("%%capture");
    bool continues_command = false;
    for (const std::string_view line : lines(source)) {
      const std::string_view content = trim(line);
      const bool is_magic = (content.starts_with('!') && !content.starts_with("!=")) ||
                            (content.starts_with('%') && !content.starts_with("% "));
      if (!is_python || is_magic || continues_command) {
        code.installs_packages |= has(words(content), "install") || has(words(content), "add");
        if (is_python && !continues_command) {
          code.text.append(line.substr(0, line.find_first_of("!%"))).append("pass");
        }
        continues_command = content.ends_with('\\');
      } else {
        code.text += line;
      }
      code.text += '\n';
      ++line_count;
    }
  }
  return code;
}

}  // namespace gpuready::formats
