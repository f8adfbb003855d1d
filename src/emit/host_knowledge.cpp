#include "emit/host_knowledge.h"

#include "catalog/topics.h"

namespace gpuready::emit {

Result<HostKnowledge> HostKnowledge::load(const catalog::Catalog& catalog) {
  return catalog::read_topic<HostKnowledge>(catalog, "hosts");
}

}  // namespace gpuready::emit
