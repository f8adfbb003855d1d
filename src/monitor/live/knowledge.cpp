#include "monitor/live/knowledge.h"

#include "catalog/topics.h"

namespace gpuready::monitor {

Result<LiveKnowledge> LiveKnowledge::load(const catalog::Catalog& catalog) {
  return catalog::read_topic<LiveKnowledge>(catalog, "live");
}

}  // namespace gpuready::monitor
