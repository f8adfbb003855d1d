#include "project/conda.h"

#include "formats/packaging/version_ranges.h"
#include "formats/toml_update.h"
#include "formats/yaml_document.h"
#include "os/files.h"
#include "util/ranges.h"

namespace gpuready::project {
namespace {

struct CondaSpec {
  std::string name;
  std::string range;
  std::string build;
};

// "channel::name=1.2=build", "name >=1,<2 build" or "name[version='>=1']".
CondaSpec parse_conda_spec(std::string_view text) {
  text = trim(contains(text, "::") ? split_once(text, "::").second : text);
  const std::size_t end = std::min(text.find_first_of("=<>!~ ["), text.size());
  CondaSpec spec{std::string(text.substr(0, end))};
  const std::string_view rest = trim(text.substr(end));
  if (rest.starts_with('[')) {
    const std::string_view value = split_once(rest, "version=").second;
    spec.range =
        value.substr(0, value.find_first_of("]'\"", 1)).substr(value.find_first_of("'\"") == 0 ? 1 : 0);
    return spec;
  }
  // The build string follows a space or an equals sign directly after the version.
  std::size_t split_at = 1;
  while (split_at < rest.size() && !((rest[split_at] == '=' || rest[split_at] == ' ') &&
                                     (is_alphanumeric(rest[split_at - 1]) || rest[split_at - 1] == '*'))) {
    ++split_at;
  }
  spec.range = rest.substr(0, split_at);
  spec.build = trim(rest.substr(std::min(split_at + 1, rest.size())));
  return spec;
}

class CondaTranslator {
public:
  CondaTranslator(DeclarationReader& reader, std::string origin)
      : m_reader(reader), m_origin(std::move(origin)) {
    add_once(reader.project.files_read, m_origin);
  }

  Result<void> add(const CondaSpec& spec) {
    const catalog::CondaKnowledge& known = *m_reader.request.conda;
    const std::string name = formats::normalize_name(spec.name);
    const auto range = formats::from_conda_range(spec.range);
    const bool is_renamed = known.renamed.contains(name);
    const std::string pypi_name = is_renamed ? known.renamed.at(name) : name;
    // Python packages have build strings like py310h1234_0 or pyhd8ed1ab_0.
    const bool may_be_python =
        !matches_any(known.not_python, name) &&
        (spec.build.empty() || contains(spec.build, "py") || contains(spec.build, "*"));
    if (is_renamed && pypi_name == "torch") {
      prefer_cuda_of_build(spec.build);
    }
    if (has(known.cuda_packages, name)) {
      prefer_cuda(name, range.value_or(""));
      return {};
    }
    if (name != "python" && (!range || (!is_renamed && !may_be_python))) {
      add_once(m_left_out, spec.name);
      return {};
    }
    const std::string versions = TRY(range);
    auto dependency = TRY(parse_dependency(pypi_name + versions, m_origin));
    for (formats::Specifier& specifier : dependency.specifiers) {
      const std::string version = replace_all(specifier.version, ".*", "");
      if (specifier.comparison == "==" && name == "python") {
        // Accept any patch release, because conda's own Python is not used.
        specifier.version = (contains(version, ".") ? formats::major_minor(version) : version) + ".*";
      } else if (specifier.comparison == "==" && dependency.name.starts_with("torch") &&
                 split(version, '.').size() == 3) {
        specifier.version = version;
      }
    }
    if (name == "python") {
      append(m_reader.project.requires_python, dependency.specifiers);
    } else {
      dependency.text = requirement_text(dependency);
      dependency.is_translated = !has(Strings{"torch", "torchvision", "torchaudio"}, dependency.name);
      m_translated.push_back(std::move(dependency));
    }
    return {};
  }

  // pip installs after conda, so its line wins where both name a package.
  void finish() {
    std::vector<Dependency>& dependencies = m_reader.project.copied.dependencies;
    std::erase_if(m_translated, [&](const Dependency& translated) {
      return any(dependencies, [&](const Dependency& from_pip) {
        return from_pip.name == translated.name && !from_pip.specifiers.empty();
      });
    });
    dependencies.insert(dependencies.begin(), m_translated.begin(), m_translated.end());
    if (!m_left_out.empty()) {
      m_reader.leave_out(
          tr("what only conda installs ({origin}): {packages}", m_origin, join(m_left_out, ", ")));
    }
  }

private:
  void prefer_cuda(const std::string& name, const std::string& range) {
    std::optional<std::string>& preferred = m_reader.project.preferred_cuda;
    const std::string version = replace_all(split_once(range, "==").second, ".*", "");
    if (contains(version, ".") && (!preferred || name == "pytorch-cuda")) {
      preferred = formats::major_minor(version);
    }
  }

  // "py3.10_cuda12.1_cudnn8_0" or "cuda126*".
  void prefer_cuda_of_build(std::string_view build) {
    const std::string_view rest = split_once(build, "cuda").second;
    const std::string digits = replace_all(leading_digits_and_dots(rest), ".", "");
    if (const auto cuda = cuda_of_tag("cu" + digits); cuda && !m_reader.project.preferred_cuda) {
      m_reader.project.preferred_cuda = cuda;
    }
  }

  DeclarationReader& m_reader;
  std::string m_origin;
  std::vector<Dependency> m_translated;
  Strings m_left_out;
};

std::string version_range_in(const formats::Json& entry) {
  return formats::text_in(entry, entry.is_string() ? "" : "/version");
}

std::string url_or_path_in(const formats::Json& entry) {
  return formats::text_in(entry, "/url") + formats::text_in(entry, "/path");
}

Result<void> add_pixi_pypi_dependency(const std::string& name, const formats::Json& entry,
                                      const std::string& origin, DeclarationReader& reader) {
  Declarations& into = reader.project.copied;
  std::string text = with_extras(name, formats::texts_in(entry, "/extras"));
  if (entry.contains("git")) {
    const std::string revision = formats::text_in(entry, "/rev") + formats::text_in(entry, "/tag") +
                                 formats::text_in(entry, "/branch");
    const std::string subfolder = formats::text_in(entry, "/subdirectory");
    text +=
        fmt::format(" @ git+{}{}{}", formats::text_in(entry, "/git"), revision.empty() ? "" : "@" + revision,
                    subfolder.empty() ? "" : "#subdirectory=" + subfolder);
  } else if (entry.contains("url") || entry.contains("path")) {
    text += " @ " + url_or_path_in(entry);
  } else if (version_range_in(entry) != "*") {
    text += version_range_in(entry);
  }
  TRY(reader.add_dependency({text, origin, formats::value_in(entry, "/editable") == true}, into));
  if (entry.contains("index")) {
    const std::string url = TRY(reader.expand_url(formats::text_in(entry, "/index")));
    const std::string index = fmt::format("pixi-{:08x}", std::hash<std::string>()(url) & 0xffffffffU);
    into.add({.indexes = {{index, url, IndexEntry::Role::only_named_packages}}});
    into.sources[formats::normalize_name(name)] = {{.index = index}};
  }
  return {};
}

// Merges the [target.*] tables that apply to the platform. A more specific target replaces a general one.
formats::Json pixi_table_for(const formats::Json& general, const std::string& platform) {
  formats::Json table = formats::Json::object();
  for (const std::string place : {"", "/target/unix", "/target/linux",
                                  platform == "x86_64" ? "/target/linux-64" : "/target/linux-aarch64"}) {
    for (const std::string key : {"host-dependencies", "dependencies", "pypi-dependencies", "pypi-options",
                                  "activation", "build-dependencies", "system-requirements"}) {
      for (const auto& item : formats::value_in(general, fmt::format("{}/{}", place, key)).items()) {
        table[key == "host-dependencies" ? "dependencies" : key][item.key()] = item.value();
      }
    }
  }
  return table;
}

Result<void> add_pixi_table(const formats::Json& general, const std::string& origin, CondaTranslator& conda,
                            DeclarationReader& reader) {
  const formats::Json table = pixi_table_for(general, reader.request.platform);
  Declarations& into = reader.project.copied;
  for (const auto& item : formats::value_in(table, "/dependencies").items()) {
    TRY(conda.add({item.key(), version_range_in(item.value()), formats::text_in(item.value(), "/build")}));
  }
  for (const auto& item : formats::value_in(table, "/pypi-dependencies").items()) {
    TRY(add_pixi_pypi_dependency(item.key(), item.value(), origin, reader));
  }
  for (const std::string& url : formats::texts_in(table, "/pypi-options/index-url")) {
    TRY(reader.add_index(url, IndexEntry::Role::default_index, origin, into));
  }
  for (const std::string& url : formats::texts_in(table, "/pypi-options/extra-index-urls")) {
    TRY(reader.add_index(url, IndexEntry::Role::extra, origin, into));
  }
  for (const formats::Json& link : formats::value_in(table, "/pypi-options/find-links")) {
    TRY(reader.add_find_links(url_or_path_in(link), reader.project.folder, origin, into));
  }
  for (const auto& item : formats::value_in(table, "/pypi-options").items()) {
    if (!has(Strings{"index-url", "extra-index-urls", "find-links"}, item.key())) {
      reader.leave_out(tr("the option {name} ({origin})", item.key(), origin));
    }
  }
  if (table.contains("activation")) {
    reader.leave_out(tr("the activation settings ({origin}): `gpuready env --set` saves a variable", origin));
  }
  if (table.contains("build-dependencies")) {
    reader.leave_out(tr("the build-dependencies ({origin})", origin));
  }
  if (table.contains("system-requirements")) {
    reader.leave_out(tr("the system-requirements ({origin}): the target decides", origin));
  }
  return {};
}

}  // namespace

Result<void> read_conda_environment(const std::string& path, DeclarationReader& reader,
                                    RequirementFileReader& pip_files) {
  const std::string origin = reader.display_path(path);
  const auto file = TRY(os::read_text(path).and_then(formats::parse_yaml).map_error(error_in(origin)));
  const formats::Json& entries = formats::value_in(file, "/dependencies");
  if (!entries.is_array()) {
    return fail("{file}: it has no list of dependencies", origin);
  }
  if (file.contains("variables")) {
    reader.leave_out(tr("the variables ({origin}): `gpuready env --set` saves one", origin));
  }
  CondaTranslator conda(reader, origin);
  Strings pip_lines;
  for (const formats::Json& entry : entries) {
    append(pip_lines, formats::texts_in(entry, "/pip"));
    const std::string text = formats::text_in(entry, "") + formats::text_in(entry, "/sel(linux)") +
                             formats::text_in(entry, "/sel(unix)");
    if (!text.empty()) {
      TRY(conda.add(parse_conda_spec(text)).map_error(error_in(origin)));
    }
  }
  TRY(pip_files.read_embedded(path, join(pip_lines, "\n")));
  conda.finish();
  return {};
}

Result<void> read_pixi_manifest(const formats::Json& manifest, const std::string& path,
                                const Strings& features, DeclarationReader& reader) {
  const std::string origin = reader.display_path(path);
  CondaTranslator conda(reader, origin);
  const formats::Json& by_default = formats::value_in(manifest, "/environments/default");
  Strings chosen = formats::texts_in(by_default, by_default.is_object() ? "/features" : "");
  append(chosen, features);
  chosen = mapped(chosen, formats::normalize_name);
  TRY(add_pixi_table(manifest, origin, conda, reader).map_error(error_in(origin)));
  Strings unused;
  for (const auto& feature : formats::value_in(manifest, "/feature").items()) {
    if (has(chosen, formats::normalize_name(feature.key()))) {
      TRY(add_pixi_table(feature.value(), origin, conda, reader).map_error(error_in(origin)));
    } else {
      unused.push_back(feature.key());
    }
  }
  if (!unused.empty()) {
    reader.leave_out(tr_plural("the feature {names} ({origin}): --extra NAME adds one",
                               "the features {names} ({origin}): --extra NAME adds one", unused.size(),
                               format_list(unused, 40), origin));
  }
  conda.finish();
  return {};
}

}  // namespace gpuready::project
