// Finds the compilers and the CUDA toolkit that torch and Triton would use for a build. A program outside the
// inspected files is run with --version. For any other, the version comes from the files installed with it.
#include "formats/packaging/version.h"
#include "os/machine_files.h"
#include "os/process.h"
#include "os/user.h"
#include "os/variables.h"
#include "probe/inspected_files.h"
#include "probe/machine/probes.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/text.h"

namespace gpuready::probe {
namespace {

// Nothing if there are several versions, because then it is unknown which is in use.
std::optional<std::string> unique_version(const Strings& candidates) {
  Strings versions;
  for (const std::string& version : candidates) {
    if (formats::Version::parse(version)) {
      add_once(versions, version);
    }
  }
  return versions.size() == 1 ? std::optional(versions.front()) : std::nullopt;
}

// conda records each package as conda-meta/NAME-VERSION-BUILD.json. The first pattern that names one counts.
std::optional<std::string> conda_version(const std::string& prefix, const Strings& packages) {
  const Strings records = os::names_in(join_path(prefix, "conda-meta"));
  for (const std::string& pattern : packages) {
    Strings versions;
    for (const std::string& record : records) {
      const std::string stem = record.substr(0, record.rfind('-'));
      if (const std::size_t dash = stem.rfind('-');
          record.ends_with(".json") && matches_pattern(pattern, stem.substr(0, dash))) {
        versions.push_back(stem.substr(dash + 1));
      }
    }
    if (!versions.empty()) {
      return unique_version(versions);
    }
  }
  return std::nullopt;
}

// NVIDIA's wheels put nvcc in site-packages/nvidia/cu13 or site-packages/nvidia/cuda_nvcc.
std::optional<std::string> nvcc_wheel_version(const std::string& home) {
  if (file_name(parent_of(home)) != "nvidia") {
    return std::nullopt;
  }
  Strings versions;
  const bool is_old_layout = file_name(home) == "cuda_nvcc";
  for (const std::string& name : os::names_in(parent_of(parent_of(home)))) {
    if (matches_pattern(is_old_layout ? "nvidia_cuda_nvcc_cu*.dist-info" : "nvidia_cuda_nvcc-*.dist-info",
                        name)) {
      versions.emplace_back(text_between(name, "-", ".dist-info"));
    }
  }
  return unique_version(versions);
}

std::string read_toolkit_file(const std::string& home, const std::string& name) {
  for (const std::string& folder : {home, home + "/targets/x86_64-linux", home + "/targets/sbsa-linux"}) {
    if (const auto file = os::OpenFile::open(join_path(folder, name))) {
      return file->read_start(65536).value_or("");
    }
  }
  return "";
}

// The number after `label` in one of a toolkit's headers.
std::optional<int> number_in_toolkit(const std::string& home, const std::string& header,
                                     std::string_view label) {
  const std::string text = read_toolkit_file(home, header);
  const std::string_view rest = trim(split_once(text, label).second);
  const auto number = parse_integer(leading_digits(rest).substr(0, 8));
  return number ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

// `program` has its links resolved, and includes any --root.
std::optional<std::string> compiler_version_in_files(const std::string& program,
                                                     snapshot::CompilerFamily family) {
  const std::string prefix = parent_of(parent_of(program));
  const bool is_gcc = family == snapshot::CompilerFamily::gcc;
  const bool is_clang = family == snapshot::CompilerFamily::clang;
  std::optional<std::string> recorded;
  if (is_gcc) {
    recorded = conda_version(
        prefix, {"gcc_impl_linux-*", "gxx_impl_linux-*", "gcc_linux-*", "gxx_linux-*", "gcc", "gxx"});
  } else if (is_clang) {
    recorded = conda_version(prefix, {"clang", "clangxx", "clang-*"});
  }
  const std::string_view name = file_name(program);
  auto in_name = unique_version({std::string(name.substr(name.rfind('-') + 1))});
  if (recorded && (!in_name || formats::major_of(*in_name) == formats::major_of(*recorded))) {
    return recorded;
  }
  if (in_name || (!is_gcc && !is_clang)) {
    return in_name;
  }
  // gcc and clang keep their own headers in a folder that is named for the version.
  const Strings headers =
      os::glob_paths(prefix + (is_gcc ? "/lib*/gcc/*/*/include" : "/lib*/clang/*/include"));
  return unique_version(
      mapped(headers, [](const std::string& path) { return std::string(file_name(parent_of(path))); }));
}

std::optional<std::string> toolkit_version_in_files(const std::string& home) {
  const std::string listed = read_toolkit_file(home, "version.json");
  const auto header = number_in_toolkit(home, "include/cuda.h", "#define CUDA_VERSION");
  // cuda.h comes last: conda and pip install it with the runtime, which may be another version than nvcc.
  for (const auto& version :
       {conda_version(home, {"cuda-nvcc-tools", "cuda-nvcc-impl", "cuda-nvcc", "cudatoolkit-dev"}),
        nvcc_wheel_version(home),
        unique_version({std::string(text_between(split_once(listed, "\"version\"").second, "\"", "\""))}),
        header ? std::optional(fmt::format("{}.{}", *header / 1000, *header % 1000 / 10)) : std::nullopt}) {
    if (version) {
      return formats::major_minor(*version);
    }
  }
  return std::nullopt;
}

struct FamilyPatterns {
  snapshot::CompilerFamily family;
  Strings names;
  Strings banners;
};

class ToolFinder {
public:
  ToolFinder(const os::MachineFiles& files, const snapshot::Python* python, const Strings& projects = {},
             CompilerVersions versions = CompilerVersions::from_running)
      : m_files(files),
        m_python(python),
        m_inspected(python, projects),
        m_may_run(files.is_live() && versions == CompilerVersions::from_running) {}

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

  // The output of --version, or empty if it may not be run. `name` is the command that led to `path`.
  std::string version_banner(const std::string& path, const std::string& name) {
    const auto [entry, added] = m_banners.try_emplace(path);
    if (!added || !m_may_run || is_in_relative_folder(path, name) || m_inspected.is_used_by(path)) {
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
  bool m_may_run;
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
  const std::string header = fmt::format("python{}*/Python.h", *toolchain.python_series);
  const auto has_header = [&](const std::string& prefix) {
    return !os::glob_paths(prefix + "/include/" + header).empty();
  };
  toolchain.python_headers = has_header(python.base_prefix) || has_header(python.prefix) ||
                             any(os::path_variable("CPATH"),
                                 [&](const std::string& folder) { return files.has(folder + "/Python.h"); });
}

snapshot::Toolchain probe_toolchain(const os::MachineFiles& files, const snapshot::Python* python,
                                    const Strings& projects, CompilerVersions versions) {
  ToolFinder finder(files, python, projects, versions);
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
