#include "install/conda.h"

#include "formats/json.h"
#include "formats/json_values.h"
#include "os/files.h"
#include "os/ownership.h"
#include "probe/python/distributions.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

// Their shell functions hide them from PATH, and set these variables instead.
std::optional<std::string> find_conda_program(const std::string& prefix) {
  const Strings places{
      os::variable("MAMBA_EXE").value_or(""),
      os::variable("CONDA_EXE").value_or(""),
      os::find_tool("micromamba").value_or(""),
      os::find_tool("mamba").value_or(""),
      os::find_tool("conda").value_or(""),
      prefix + "/condabin/conda",
      file_name(parent_of(prefix)) == "envs" ? parent_of(parent_of(prefix)) + "/bin/conda" : ""};
  const std::string* found =
      first(places, [](const std::string& path) { return path.starts_with('/') && os::is_executable(path); });
  return found != nullptr ? std::optional(*found) : std::nullopt;
}

CondaPackage conda_package(const formats::Json& record) {
  CondaPackage package{formats::text_in(record, "/name"), formats::text_in(record, "/version"),
                       formats::text_in(record, "/build") +
                           (record.contains("build") ? "" : formats::text_in(record, "/build_string"))};
  if (const formats::Json& size = formats::value_in(record, "/size"); size.is_number_unsigned()) {
    package.size = size.get<std::int64_t>();
  }
  return package;
}

Result<formats::Json> run_for_json(const os::Command& command) {
  const os::ProcessResult done = TRY(os::run_command(command));
  auto answer = formats::parse_json(done.output);
  if (done.succeeded()) {
    return answer;
  }
  const formats::Json reasons = answer.value_or(formats::Json());
  const std::string reason =
      formats::text_in(reasons, "/message") + formats::text_in(reasons, "/log_history/0/message");
  return fail(Error{reason.empty() ? tr("conda finds no such releases that fit together: {reason}",
                                        error_lines(done).back())
                                   : without_credentials(reason)});
}

}  // namespace

CondaEnvironment::CondaEnvironment(std::string prefix, const std::optional<std::string>& cuda)
    : m_prefix(std::move(prefix)), m_cuda(cuda), m_program(find_conda_program(m_prefix)) {
  for (const std::string& path : os::glob_paths(m_prefix + "/conda-meta/*.json")) {
    read_record(path);
  }
}

void CondaEnvironment::read_record(const std::string& path) {
  const formats::Json record = os::read_text(path).and_then(formats::parse_json).value_or(formats::Json());
  // A package's URL is its channel, a platform and a file.
  const std::string url = without_credentials(formats::text_in(record, "/url"));
  if (const auto parts = split(url, '/'); parts.size() > 4) {
    add_once(m_channels, join({parts.begin(), parts.end() - 2}, "/"));
  }
  for (const std::string& file : formats::texts_in(record, "/files")) {
    const std::string_view below = split_once(file, "/site-packages/").second;
    const std::string_view top = split_once(below, "/").first;
    const bool is_metadata = top == below || below.ends_with("/METADATA") || below.ends_with("/PKG-INFO");
    if (is_metadata && probe::is_metadata_folder(top) && os::exists(join_path(m_prefix, file))) {
      m_names[probe::package_of_metadata_folder(top)] = formats::text_in(record, "/name");
    }
  }
}

os::Command CondaEnvironment::install_command(const Strings& specs) const {
  os::Command command{{m_program.value(), "install", "--yes", "--quiet", "--prefix", m_prefix}};
  append(command.words, specs);
  for (const std::string& channel : m_channels) {
    append(command.words, {"--channel", channel});
  }
  if (!m_channels.empty()) {
    command.words.emplace_back("--override-channels");
  }
  if (m_cuda && !os::variable("CONDA_OVERRIDE_CUDA")) {
    command.variables["CONDA_OVERRIDE_CUDA"] = m_cuda;
  }
  // In its base environment, conda would otherwise also update itself.
  command.variables["CONDA_AUTO_UPDATE_CONDA"] = "false";
  return command;
}

Result<CondaTransaction> CondaEnvironment::preview(const Strings& specs) const {
  os::Command trial = install_command(specs);
  append(trial.words, {"--dry-run", "--json"});
  const formats::Json answer = TRY(run_for_json(trial));
  CondaTransaction transaction{mapped(formats::value_in(answer, "/actions/UNLINK"), conda_package),
                               mapped(formats::value_in(answer, "/actions/LINK"), conda_package)};
  // What is not fetched is in the cache.
  const auto fetched = mapped(formats::value_in(answer, "/actions/FETCH"), conda_package);
  for (CondaPackage& package : transaction.added) {
    const CondaPackage* download = find_by_name(fetched, package.name);
    package.size = download != nullptr ? download->size : 0;
  }
  return transaction;
}

}  // namespace gpuready::install
