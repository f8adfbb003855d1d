#pragma once

#include "catalog/catalog.h"
#include "os/file_writing.h"
#include "os/process.h"
#include "snapshot/environment_facts.h"

namespace gpuready::workflow {

// Really runs each package's main imports, in a Python process of its own. Bytecode goes to a temporary
// folder, and not into the environment.
class RealImporter {
public:
  // A process is killed after the timeout.
  static Result<RealImporter> create(const catalog::Catalog& catalog,
                                     std::optional<std::int64_t> timeout_seconds);

  // Fills `real_imports` for the packages whose names pass the test.
  void run(snapshot::Environment& environment,
           const std::function<bool(const std::string&)>& is_wanted) const;

private:
  RealImporter(const catalog::Catalog& catalog, os::Seconds timeout, os::TemporaryFolder bytecode)
      : m_catalog(catalog), m_timeout(timeout), m_bytecode(std::move(bytecode)) {}

  const catalog::Catalog& m_catalog;
  os::Seconds m_timeout;
  os::TemporaryFolder m_bytecode;
};

}  // namespace gpuready::workflow
