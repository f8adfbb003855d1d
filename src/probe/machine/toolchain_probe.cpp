// Finds the compilers and the CUDA toolkit that torch and Triton would use for a build. A program outside the
// inspected files is run with --version. For any other, the version comes from the files installed with it.
#include "formats/packaging/version.h"
#include "os/machine_files.h"
#include "os/process.h"
#include "os/user.h"
#include "os/variables.h"
#include "probe/inspected_files.h"
#include "probe/machine/probes.h"
#include "probe/machine/tool_versions.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/text.h"

namespace gpuready::probe {
namespace {

struct FamilyPatterns {
  snapshot::CompilerFamily family;
  Strings names;
  Strings banners;
};

class ToolFinder {
public:
  ToolFinder(const os::MachineFiles& files, const snapshot::Python* python, const Strings& projects = {})
      : m_files(files), m_python(python), m_inspected(python, projects) {}

  snapshot::Compiler compiler(const std::string& command) {
    // "ccache g++" and "g++ -m64" both name g++.
    const auto parts = words(command);
    const auto* program = first(parts, [](std::string_view word) { return !is_compiler_wrapper(word); });
    const std::string name(program != nullptr ? *program : command);
    snapshot::Compiler found{name, find_program(name)};
    const std::string program_path = found.path ? resolve_wrapper(*found.path) : "";
    const std::string real = found.path ? real_file(program_path) : name;
    found.family =
        detect_family(file_name(real), &FamilyPatterns::names).value_or(snapshot::CompilerFamily::unknown);
    found.family = detect_family(file_name(name), &FamilyPatterns::names).value_or(found.family);
    const std::string banner = found.path && found.family != snapshot::CompilerFamily::nvhpc
                                   ? version_banner(program_path, name)
                                   : "";
    found.family = detect_family(banner, &FamilyPatterns::banners).value_or(found.family);
    found.version = version_from_banner(split_once(trim(banner), "\n").first);
    if (found.path && !found.version) {
      found.version = compiler_version_in_files(real, found.family);
    }
    return found;
  }

  // In the order of torch.utils.cpp_extension.
  std::optional<snapshot::Toolkit> toolkit() {
    for (const std::string name : {"CUDA_HOME", "CUDA_PATH"}) {
      if (const auto home = os::variable(name)) {
        return describe_toolkit(*home, name);
      }
    }
    if (const auto nvcc = find_program("nvcc")) {
      return describe_toolkit(parent_of(parent_of(*nvcc)), "PATH");
    }
    return m_files.has("/usr/local/cuda")
               ? std::optional(describe_toolkit("/usr/local/cuda", tr("its usual place")))
               : std::nullopt;
  }

  snapshot::Toolkit describe_toolkit(const std::string& home, const std::string& found_by) {
    const std::string nvcc = home + "/bin/nvcc";
    snapshot::Toolkit found{home, found_by, os::exists(real_file(nvcc))};
    const std::string banner = found.has_nvcc ? version_banner(nvcc, found_by == "PATH" ? "nvcc" : nvcc) : "";
    const std::string_view release = text_between(banner, "release ", ",");
    // An nvcc that is a link has its files beside its target.
    for (const std::string& folder : {parent_of(parent_of(real_file(nvcc))), locate(home)}) {
      if (!found.version) {
        found.version =
            formats::Version::parse(release) ? std::string(trim(release)) : toolkit_version_in_files(folder);
      }
    }
    const std::string limits = "include/crt/host_config.h";
    found.newest_gcc = number_in_toolkit(locate(home), limits, "#if __GNUC__ >");
    if (const auto refused = number_in_toolkit(locate(home), limits, "(__clang_major__ >=")) {
      found.newest_clang = *refused - 1;
    }
    return found;
  }

  // The environment's own programs come first on PATH once it is activated.
  std::optional<std::string> find_program(const std::string& name) const {
    const std::string own = has_environment() && (name.starts_with('/') || !contains(name, "/"))
                                ? join_path(parent_of(m_python->interpreter), name)
                                : "";
    return locate(own) == own && os::is_executable(own) ? own : m_files.find_program(name);
  }

private:
  bool has_environment() const {
    return m_python != nullptr && m_python->kind != snapshot::PythonKind::system;
  }

  static bool is_compiler_wrapper(std::string_view path) {
    return file_name(path).ends_with("cache") || file_name(path) == "distcc";
  }

  // ccache, when it is called through a link named gcc, runs the next gcc on PATH.
  std::string resolve_wrapper(const std::string& path) const {
    if (!is_compiler_wrapper(real_file(path))) {
      return path;
    }
    for (const std::string& folder : os::path_variable("PATH")) {
      const auto next = m_files.find_program(join_path(folder, file_name(path)));
      if (next && !is_compiler_wrapper(real_file(*next))) {
        return *next;
      }
    }
    return path;
  }

  // `text` is a program's name or the output of --version.
  static std::optional<snapshot::CompilerFamily> detect_family(std::string_view text,
                                                               Strings FamilyPatterns::*kind) {
    // untranslated: the compilers' own output
    static const std::vector<FamilyPatterns> families{
        {snapshot::CompilerFamily::nvhpc,
         {"nvc++*", "nvc", "pgc++*", "pgcc*"},
         {"*NVIDIA Compilers*", "*nvc++*"}},
        {snapshot::CompilerFamily::intel, {"icpc*", "icc*", "icpx*", "icx*"}, {"*Intel*"}},
        {snapshot::CompilerFamily::clang, {"*clang*"}, {"*clang*"}},
        {snapshot::CompilerFamily::gcc,
         {"*g++*", "*gcc*", "*-gnu-c++", "*-gnu-cc"},
         {"*Free Software Foundation*", "*GCC*"}}};
    const auto* found =
        first(families, [&](const FamilyPatterns& each) { return matches_any(each.*kind, text); });
    return found != nullptr ? std::optional(found->family) : std::nullopt;
  }

  // gcc puts its version after a note in brackets, and clang before one.
  static std::optional<std::string> version_from_banner(std::string_view line) {
    const std::string_view after_word = split_once(line, " version ").second;
    const std::string_view after_note = contains(line, ") ") ? split_once(line, ") ").second : line;
    for (const std::string_view word : words(after_word.empty() ? after_note : after_word)) {
      const std::string_view number = leading_digits_and_dots(word);
      if (contains(number, ".") && formats::Version::parse(number)) {
        return std::string(number);
      }
    }
    return std::nullopt;
  }

  // The output of --version, or empty if the program may not be run. `name` is the command that led to
  // `path`.
  std::string version_banner(const std::string& path, const std::string& name) {
    const auto [entry, added] = m_banners.try_emplace(path);
    if (!added || !m_files.is_live() || is_in_relative_folder(path, name) || m_inspected.is_used_by(path)) {
      return entry->second;
    }
    if (m_variables.empty()) {
      m_variables = m_inspected.isolating_variables(
          {"gcc", "g++", "cc", "c++", "clang", "clang++", "nvcc", "as", "ld", "cc1"});
      m_variables["LC_ALL"] = "C";
    }
    if (const auto answer = os::run_command({{path, "--version"}, m_variables, os::Seconds(5)})) {
      entry->second = answer->output;
    }
    return entry->second;
  }

  // Whether the program was found only through a relative entry of PATH, such as ".". The current folder
  // may be another user's.
  static bool is_in_relative_folder(const std::string& path, const std::string& name) {
    return !contains(name, "/") && !any(os::path_variable("PATH"), [&](const std::string& folder) {
      return folder.starts_with('/') && os::identity_of(folder) == os::identity_of(parent_of(path));
    });
  }

  // With its links resolved, as this process sees it.
  std::string real_file(const std::string& path) const {
    return locate(path) == path ? os::real_path(path).value_or(path) : m_files.locate(m_files.resolve(path));
  }

  std::string locate(const std::string& path) const {
    return has_environment() && (path == m_python->prefix || is_under(path, m_python->prefix))
               ? path
               : m_files.locate(path);
  }

  const os::MachineFiles& m_files;
  const snapshot::Python* m_python;
  InspectedFiles m_inspected;
  os::VariableChanges m_variables;
  std::map<std::string, std::string> m_banners;
};

std::vector<snapshot::BuildLock> find_build_locks(const os::MachineFiles& files,
                                                  const snapshot::Python* python) {
  const auto chosen = os::variable("TORCH_EXTENSIONS_DIR");
  // By default torch keeps a folder for each Python and CUDA, and only this Python's can block it.
  const std::string series =
      python != nullptr ? replace_all(formats::major_minor(python->version), ".", "") : "*";
  Strings paths =
      os::glob_paths(files.locate(chosen ? *chosen + "/*/lock"
                                         : fmt::format("{}/torch_extensions/py{}_*/*/lock",
                                                       os::xdg_folder("XDG_CACHE_HOME", ".cache"), series)));
  if (python != nullptr) {
    for (const std::string& folder : python->search_path) {
      append(paths, os::glob_paths(folder + "/megatron/fused_kernels/build/lock"));
    }
  }
  if (paths.empty()) {
    return {};
  }
  const Strings open_files = mapped(files.glob("/proc/*/fd/*"), [&](const std::string& link) {
    return os::link_target(files.locate(link)).value_or("");
  });
  return mapped(paths, [&](const std::string& path) {
    return snapshot::BuildLock{files.unrooted(path), os::seconds_since_change(path).value_or(0),
                               has(open_files, os::real_path(path).value_or(path))};
  });
}

}  // namespace

snapshot::Compiler probe_compiler(const os::MachineFiles& files, const std::string& command) {
  return ToolFinder(files, nullptr).compiler(command);
}

snapshot::Toolkit probe_toolkit(const os::MachineFiles& files, const std::string& home) {
  return ToolFinder(files, nullptr).describe_toolkit(home, tr("the plan"));
}

void add_python_headers(snapshot::Toolchain& toolchain, const os::MachineFiles& files,
                        const snapshot::Python& python) {
  toolchain.python_series = formats::major_minor(python.version);
  const std::string header = fmt::format("python{}*/Python.h", formats::major_minor(python.version));
  const auto has_header = [&](const std::string& prefix) {
    return !os::glob_paths(prefix + "/include/" + header).empty();
  };
  toolchain.python_headers = has_header(python.base_prefix) || has_header(python.prefix) ||
                             any(os::path_variable("CPATH"),
                                 [&](const std::string& folder) { return files.has(folder + "/Python.h"); });
}

snapshot::Toolchain probe_toolchain(const os::MachineFiles& files, const snapshot::Python* python,
                                    const Strings& projects) {
  ToolFinder finder(files, python, projects);
  snapshot::Toolchain toolchain{.cxx = finder.compiler(os::variable("CXX").value_or("c++"))};
  // Triton takes $CC, then gcc, then clang.
  toolchain.cc = finder.compiler(os::variable("CC").value_or(
      finder.find_program("gcc") || !finder.find_program("clang") ? "gcc" : "clang"));
  toolchain.nvcc_host =
      finder.compiler(os::variable("CC").value_or(os::variable("NVCC_CCBIN").value_or("gcc")));
  toolchain.toolkit = finder.toolkit();
  toolchain.ninja = finder.find_program("ninja").has_value();
  if (python != nullptr && !python->problem) {
    add_python_headers(toolchain, files, *python);
  }
  toolchain.locks = find_build_locks(files, python);
  return toolchain;
}

}  // namespace gpuready::probe
