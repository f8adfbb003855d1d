#pragma once

#include "formats/packaging/requirements_file.h"
#include "project/declaration_reader.h"

namespace gpuready::project {

// Reads pip's requirements files, and the files that they include. Errors name the file and line.
class RequirementFileReader {
public:
  explicit RequirementFileReader(DeclarationReader& reader) : m_reader(reader) {}

  Result<void> read_file(const std::string& path, FileUse use, Declarations& into);
  // Reads requirement lines from inside another kind of file. Messages give no line numbers.
  Result<void> read_embedded(const std::string& path, std::string_view text);

  // Whether the file has been read, for any use.
  bool has_read(const std::string& path) const;

private:
  struct File {
    std::string path;
    FileUse use;
    Declarations& into;
    bool has_line_numbers = true;
  };

  Result<std::string> expand_variables(const std::string& text);
  Result<std::string> load(const std::string& path);
  Result<void> add_lines(const File& file, std::string_view text);
  Result<void> add_line(const File& file, const formats::RequirementsLine& line, const std::string& origin);
  Result<void> add_requirement(const File& file, const DeclarationReader::Line& line);
  Result<void> apply_option(const File& file, const formats::PipOption& option, const std::string& origin);

  DeclarationReader& m_reader;
  std::set<std::pair<std::string, FileUse>> m_visited;
  std::size_t m_line_count = 0;
};

bool is_pipe(const std::string& path);

}  // namespace gpuready::project
