#include "probe/machine/tool_versions.h"

#include "formats/packaging/version.h"
#include "os/files.h"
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
  Strings versions;
  if (file_name(parent_of(home)) != "nvidia") {
    return std::nullopt;
  }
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

}  // namespace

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

std::optional<int> number_in_toolkit(const std::string& home, const std::string& header,
                                     std::string_view label) {
  const std::string text = read_toolkit_file(home, header);
  const std::string_view rest = trim(split_once(text, label).second);
  const auto number = parse_integer(leading_digits(rest).substr(0, 8));
  return number ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

}  // namespace gpuready::probe
