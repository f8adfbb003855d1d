#include "monitor/live/knowledge.h"

#include <span>

#include "catalog/topics.h"
#include "util/ranges.h"

namespace gpuready::monitor {

Result<LiveKnowledge> LiveKnowledge::load(const catalog::Catalog& catalog) {
  return TRY(catalog::read_topic<LiveData>(catalog, "live")).live;
}

bool LiveKnowledge::is_launcher(const Strings& command) const {
  // As in "python -u -m torch.distributed.run".
  constexpr std::size_t k_leading_words = 4;
  return any(std::span(command).first(std::min(command.size(), k_leading_words)),
             [&](const std::string& word) { return matches_any(launchers, word); });
}

}  // namespace gpuready::monitor
