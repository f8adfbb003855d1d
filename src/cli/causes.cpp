#include "catalog/manual.h"
#include "cli/output.h"
#include "workflow/commands.h"

namespace gpuready::cli {
namespace {

Suggestions suggest_causes_and_words(const catalog::Catalog& catalog) {
  Suggestions suggestions = suggest_causes(catalog);
  if (const auto manual = catalog::ManualKnowledge::load(catalog)) {
    append(suggestions, suggest_keys(manual->word));
  }
  return suggestions;
}

class CausesCommand final : public Subcommand {
public:
  std::string name() const override { return "causes"; }
  std::string help() const override { return tr("Explain a finding or a technical word, or list them all"); }

  std::vector<Flag> flags() override {
    const Flag id{"id", "ID", tr("A finding's [id], or a word such as NCCL or 'compute capability'"), &m_id,
                  suggest_causes_and_words};
    return join_flags({{id}, m_output.flags()});
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    return m_output.run_and_print(catalog, [&] { return workflow::run_causes(m_id, catalog); });
  }

private:
  std::optional<std::string> m_id;
  Output m_output;
};

}  // namespace

SubcommandPointer make_causes_command() {
  return std::make_unique<CausesCommand>();
}

}  // namespace gpuready::cli
