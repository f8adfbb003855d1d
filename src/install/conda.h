// A conda environment, and the program that changes it: micromamba, mamba or conda.
#pragma once

#include <map>

#include "install/step.h"
#include "os/process.h"

namespace gpuready::install {

struct CondaPackage {
  std::string name;
  std::string version;
  std::string build;
  std::optional<std::int64_t> size;
};

struct CondaTransaction {
  std::vector<CondaPackage> removed;
  std::vector<CondaPackage> added;
};

class CondaEnvironment {
public:
  // `cuda` is the newest version that the target's driver runs. Without it, conda offers no CUDA builds on a
  // machine that has no GPU.
  CondaEnvironment(std::string prefix, const std::optional<std::string>& cuda);

  // From the name of each Python package that conda installed, and pip has not replaced, to conda's name.
  const std::map<std::string, std::string>& names() const { return m_names; }
  bool has_program() const { return m_program.has_value(); }

  // These use only the channels that the installed packages came from.
  Result<CondaTransaction> preview(const Strings& specs) const;
  os::Command install_command(const Strings& specs) const;

private:
  void read_record(const std::string& path);

  std::string m_prefix;
  std::optional<std::string> m_cuda;
  std::optional<std::string> m_program;
  Strings m_channels;
  std::map<std::string, std::string> m_names;
};

}  // namespace gpuready::install
