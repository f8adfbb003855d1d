#pragma once

#include "formats/packaging/requirements_file.h"
#include "project/reader.h"

namespace gpuready::project {

// pip's requirement files, with all that they include. An error names the file and line.
class RequirementFileReader {
public:
  explicit RequirementFileReader(DeclarationReader& reader) : m_reader(reader) {}

  Result<void> read_file(const std::string& path, FileUse use, Declarations& into);
  // For lines that stand in another kind of file.
  Result<void> read_text_of(const std::string& path, std::string_view text, FileUse use, Declarations& into,
                            bool has_line_numbers = true);

  // Whether the file has been read, in any role.
  bool has_read(const std::string& path) const;

private:
  Result<std::string> with_variables(const std::string& text);
  Result<std::string> content_of(const std::string& path);
  Result<void> add_requirement(const DeclarationReader::Line& line, FileUse use, Declarations& into);
  Result<void> apply_option(const formats::PipOption& option, const std::string& path,
                            const std::string& origin, FileUse use, Declarations& into);
  Result<void> add_line(const formats::RequirementsLine& line, const std::string& path,
                        const std::string& origin, FileUse use, Declarations& into);

  DeclarationReader& m_reader;
  std::set<std::pair<std::string, FileUse>> m_visited;
  std::size_t m_lines = 0;
};

// Whether it can be read only once.
bool is_pipe(const std::string& path);

}  // namespace gpuready::project
