#include "probe/python/distributions.h"

#include "formats/packaging/requirement.h"
#include "formats/python/imports.h"
#include "os/files.h"
#include "probe/python/package_origins.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::probe {
namespace {

// Avoids reading the description after the headers, which is often a whole README.
Result<std::string> read_headers(const std::string& path) {
  auto start =
      os::OpenFile::open(path).and_then([](const os::OpenFile& file) { return file.read_start(8192); });
  const bool complete =
      start && (start->size() < 8192 || contains(*start, "\n\n") || contains(*start, "\r\n\r\n"));
  return complete ? start.map(decode_text) : os::read_text(path);
}

void add_module(snapshot::Package& package, std::string_view top) {
  const auto [name, extension] = split_once(top, ".");
  const bool importable = all(name, [](char c) { return is_alphanumeric(c) || c == '_'; }) && !name.empty() &&
                          (extension.empty() || extension == "py" || extension.ends_with("so"));
  if (importable && name != "__pycache__" && !name.starts_with("__editable__")) {
    add_once(package.modules, name);
  }
}

void read_record(Distribution& distribution) {
  const std::string record = os::read_text(join_path(distribution.metadata_folder, "RECORD")).value_or("");
  std::string_view last_top;
  for (const std::string_view line : lines(record)) {
    const std::string_view top = line.substr(0, std::min(line.find('/'), line.find(',')));
    if (top != last_top) {
      add_module(distribution.package, top);
      last_top = top;
    }
    if (top.ends_with(".pth")) {
      distribution.path_files.emplace_back(top);
    } else if (const std::size_t end = line.find(".py,"); end != std::string_view::npos) {
      distribution.sources.emplace_back(line.substr(0, end + 3));
    } else if (contains(line, ".so")) {
      formats::RecordedFile file = formats::parse_record_line(line);
      if (is_library_name(file_name(file.path))) {
        file.path = normal_path(join_path(distribution.package.folder, file.path));
        distribution.libraries.push_back(std::move(file));
      }
    }
  }
}

// setuptools' finder holds `MAPPING = {'name': '/path'}`.
std::map<std::string, std::string> finder_mapping(const std::string& path) {
  const std::string text = os::read_text(path).value_or("");
  const formats::PythonSource source(text);
  std::map<std::string, std::string> modules;
  for (const formats::PythonStatement& statement : source.statements()) {
    const formats::PythonTokens tokens = statement.tokens;
    for (std::size_t i = 0; statement.starts_with("MAPPING") && i + 2 < tokens.size(); ++i) {
      if (tokens[i].is_string() && tokens[i + 1].is(":") && tokens[i + 2].is_string()) {
        modules.emplace(tokens[i].text, tokens[i + 2].text);
      }
    }
  }
  return modules;
}

}  // namespace

bool is_metadata_folder(std::string_view name) {
  // An interrupted pip leaves folders whose names start with ~, and pip ignores them.
  return (name.ends_with(".dist-info") || name.ends_with(".egg-info")) && !name.starts_with('~');
}

std::string package_of_metadata_folder(std::string_view name) {
  return formats::normalize_name(split_once(name.substr(0, name.rfind('.')), "-").first);
}

bool is_library_name(std::string_view name) {
  const std::size_t end = name.find_last_not_of("0123456789.");
  return end != std::string_view::npos && name.substr(0, end + 1).ends_with(".so") &&
         (end + 1 == name.size() || name[end + 1] == '.');
}

Distribution read_distribution(const std::string& metadata_folder) {
  const std::string_view folder_name = file_name(metadata_folder);
  const std::string_view rest = split_once(folder_name.substr(0, folder_name.rfind('.')), "-").second;
  Distribution distribution{{package_of_metadata_folder(folder_name),
                             std::string(split_once(rest, "-").first), parent_of(metadata_folder)},
                            metadata_folder};
  snapshot::Package& package = distribution.package;
  const auto read_file = [&](std::string_view file) {
    return os::read_text(join_path(metadata_folder, file)).value_or("");
  };

  const bool egg = folder_name.ends_with(".egg-info");
  const std::string path = egg && !os::is_folder(metadata_folder)
                               ? metadata_folder
                               : join_path(metadata_folder, egg ? "PKG-INFO" : "METADATA");
  if (const auto metadata = read_headers(path).and_then(formats::parse_package_metadata)) {
    package.name = formats::normalize_name(metadata->name);
    package.version = metadata->version;
    package.marked_private =
        any(metadata->classifiers, [](const std::string& line) { return line.starts_with("Private ::"); });
    const auto requirements = egg && metadata->requirements.empty()
                                  ? formats::parse_egg_requirements(read_file("requires.txt"))
                                  : metadata->requirements;
    package.requirements = mapped(requirements.value_or(Strings()), without_credentials);
    if (!requirements) {
      distribution.problem =
          tr("{file} cannot be used: {reason}", "requires.txt", requirements.error().message);
    }
  } else {
    distribution.problem = tr("{file} cannot be used: {reason}", file_name(path), metadata.error().message);
  }
  package.installer = trim(read_file("INSTALLER"));
  read_origin(package, metadata_folder);
  read_record(distribution);
  if (package.modules.empty()) {
    const std::string listed = read_file("top_level.txt");
    for (const std::string_view module : words(listed)) {
      add_module(package, module);
    }
  }
  return distribution;
}

PathFile read_path_file(const std::string& path) {
  PathFile result;
  const std::string text = os::read_text(path).value_or("");
  for (const std::string_view raw : lines(text)) {
    const std::string_view line = trim(raw);
    if (line.starts_with("import ") || line.starts_with("import\t")) {
      const std::string_view module = trim(split_once(line.substr(7), ";").first);
      if (module.starts_with("__editable__")) {
        result.modules.merge(finder_mapping(fmt::format("{}/{}.py", parent_of(path), module)));
      }
      result.builds_on_import |= module.ends_with("_editable_loader");
    } else if (!line.empty() && !line.starts_with('#')) {
      result.folders.push_back(normal_path(join_path(parent_of(path), line)));
    }
  }
  return result;
}

}  // namespace gpuready::probe
