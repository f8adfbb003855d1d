// Data files refer to causes, rules and fix conditions by name. An unknown cause or rule in a rule is always
// an error. Any other unknown name only has no effect, and may come from another release or from a file that
// is not installed here. So it is an error only if it looks like a typo, which would silently drop a fix.
#include <set>

#include "catalog/topics.h"
#include "explain/rules.h"
#include "formats/json.h"
#include "util/placeholders.h"
#include "util/ranges.h"
#include "util/spelling.h"

namespace gpuready::explain {
namespace {

using NameSet = std::set<std::string>;

// Empty if the name is known, or is unlike every known one.
std::string suggest(const std::string& name, const NameSet& known) {
  return known.contains(name) ? "" : did_you_mean(name, {known.begin(), known.end()});
}

// The keys that C++ code sets or reads.
NameSet keys_of_code(const catalog::Catalog& catalog) {
  // Only this folder uses these. data/fix_keys.txt has those of the built-in fixes.
  NameSet keys{"file",        "first_to_fail", "function", "meaning",
               "needed_cuda", "provider",      "speed",    "unknown_gpu"};
  for (const std::string_view line : lines(catalog.text_of("fix_keys.txt"))) {
    if (!line.empty() && is_letter(line.front())) {
      keys.emplace(words(line).front());
    }
  }
  // An action's name is a condition too: it holds if the finding has a remedy with that action.
  for (const std::string_view action : split(value_names(report::Action()), ',')) {
    keys.emplace(trim(action));
  }
  return keys;
}

void add_placeholders(NameSet& names, const Strings& patterns) {
  for (const std::string& pattern : patterns) {
    fill_placeholders(pattern, [&](const std::string& name, std::string_view /*before*/) {
      names.insert(name);
      return std::optional<std::string>("");
    });
  }
}

class NameChecker {
public:
  NameChecker(const catalog::Catalog& catalog, const LogKnowledge& data) : m_catalog(catalog), m_data(data) {
    m_settable = keys_of_code(catalog);
    for (const auto& [name, rule] : data.rule) {
      for (const Strings* patterns : {&rule.match, &rule.reads}) {
        for (const std::string& pattern : *patterns) {
          m_settable.merge(Pattern::capture_names(pattern));
        }
      }
    }
    m_used = m_settable;
    for (const auto& [name, rule] : data.rule) {
      m_rules_and_causes.insert(name);
      add_placeholders(m_used, rule.says);
      for (const auto& entry : rule.values) {
        m_settable.insert(entry.first);
      }
    }
    for (const auto& [name, owner] : data.symbol_owner) {
      add_placeholders(m_used, {owner.says});
    }
    for (const auto& entry : catalog.cause) {
      m_causes.insert(entry.first.text());
    }
    m_rules_and_causes.insert(m_causes.begin(), m_causes.end());
  }

  Result<void> run() {
    // The causes come first, because check_cause() completes m_used.
    for (const auto& [id, cause] : m_catalog.cause) {
      check_cause(id, cause);
    }
    for (const auto& [name, rule] : m_data.rule) {
      check_rule(name, rule);
    }
    for (const auto& [name, owner] : m_data.symbol_owner) {
      require_cause({"symbol_owner", name, "cause"}, owner.cause);
    }
    for (const auto& [code, error] : m_data.cuda_error) {
      require_cause({"cuda_error", code, "cause"}, error.cause);
    }
    for (const auto& [id, related] : m_data.confirmed_by) {
      reject_misspelt_cause({"confirmed_by", id.text()}, id.text(), m_causes);
      for (const report::CauseId& other : related) {
        reject_misspelt_cause({"confirmed_by", id.text()}, other.text(), m_causes);
      }
    }
    return m_status;
  }

private:
  // A path of TOML keys. It has views, because it is built for every name and used only for an error.
  using KeyPath = std::initializer_list<std::string_view>;

  void check_cause(const report::CauseId& id, const catalog::Cause& cause) {
    // An untitled cause that no rule names may be a misspelt attempt to change another.
    if (cause.title.empty() && !any(m_data.rule, [&](const auto& rule) { return rule.second.cause == id; })) {
      NameSet others = m_causes;
      others.erase(id.text());
      reject_misspelt_cause({"cause", id.text()}, id.text(), others);
    }
    for (const catalog::FixTemplate& fix : cause.fix) {
      add_placeholders(m_used, {fix.text, fix.command.value_or("")});
      add_placeholders(m_used, fix.with);
      for (const auto& condition : {fix.when, fix.unless}) {
        if (condition) {
          m_used.insert(condition->text());
          reject_misspelt_key({"cause", id.text(), "fix"}, condition->text());
        }
      }
    }
    for (const auto& entry : cause.kinds) {
      reject_misspelt_key({"cause", id.text(), "kinds", entry.first.text()}, entry.first.text());
    }
  }

  void check_rule(const std::string& name, const RuleSpec& rule) {
    if (rule.role <= Role::suspect || rule.role == Role::hint || !rule.cause.empty()) {
      require_cause({"rule", name, "cause"}, rule.cause);
    }
    for (const auto& [key, list] :
         {std::pair("needs", &rule.needs), std::pair("unless", &rule.unless),
          std::pair("explains", &rule.explains), std::pair("follows", &rule.follows)}) {
      for (const std::string& other : *list) {
        if (!m_rules_and_causes.contains(other)) {
          reject({"rule", name, key}, tr("'{name}' is neither a rule nor a cause.", other),
                 suggest(other, m_rules_and_causes));
        }
      }
    }
    for (const std::string& omitted : rule.omits) {
      reject_misspelt_key({"rule", name, "omits"}, omitted);
    }
    for (const auto& [key, text] : rule.values) {
      if (const std::string suggestion = suggest(key, m_used); !suggestion.empty()) {
        reject({"rule", name, "values", key}, tr("No fix and no sentence uses '{name}'.", key), suggestion);
      }
    }
  }

  void require_cause(KeyPath path, const report::CauseId& id) {
    if (!m_causes.contains(id.text())) {
      reject(path, tr("'{name}' is not a cause.", id.text()), suggest(id.text(), m_causes));
    }
  }

  void reject_misspelt_cause(KeyPath path, const std::string& name, const NameSet& known) {
    if (const std::string suggestion = suggest(name, known); !suggestion.empty()) {
      reject(path, tr("'{name}' is not a cause.", name), suggestion);
    }
  }

  void reject_misspelt_key(KeyPath path, const std::string& name) {
    if (const std::string suggestion = suggest(name, m_settable); !suggestion.empty()) {
      reject(path, tr("No check and no rule sets '{name}'.", name), suggestion);
    }
  }

  // Keeps the first error, with the name of the last file that sets the key.
  void reject(KeyPath path, const std::string& problem, const std::string& suggestion) {
    if (!m_status) {
      return;
    }
    const Strings keys(path.begin(), path.end());
    const Error error{fmt::format("{}: {}", join(keys, "."), join_sentences({problem, suggestion}))};
    formats::Json::json_pointer pointer;
    for (const std::string& key : keys) {
      pointer /= key;
    }
    const auto in_file = catalog::read_data_files(
        {m_catalog.files.rbegin(), m_catalog.files.rend()}, {"causes", "logs"},
        [&](const formats::Json& json) { return json.contains(pointer) ? fail(error) : Result<void>(); });
    m_status = fail(in_file ? error : in_file.error());
  }

  const catalog::Catalog& m_catalog;
  const LogKnowledge& m_data;
  NameSet m_causes;
  NameSet m_rules_and_causes;
  NameSet m_settable;  // the keys that a finding can have
  NameSet m_used;      // the keys that have an effect
  Result<void> m_status;
};

}  // namespace

Result<void> check_names(const catalog::Catalog& catalog, const LogKnowledge& data) {
  return NameChecker(catalog, data).run();
}

}  // namespace gpuready::explain
