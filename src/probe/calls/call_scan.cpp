// Finds calls that pass another package a keyword which the installed version does not accept. There are
// thousands of files, and resolving a name exactly is slow, so there are two passes. The first lists every
// file's keyword calls by imported name, and ignores scopes. The second reads only the files with a rejected
// keyword again, and takes scopes and guards into account.
#include "probe/calls/call_scan.h"

#include <map>
#include <set>

#include "formats/packaging/requirement.h"
#include "formats/python/guards.h"
#include "formats/python/imports.h"
#include "formats/python/outline.h"
#include "os/files.h"
#include "probe/calls/name_resolver.h"
#include "probe/imports/user_code.h"
#include "util/parallel.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

constexpr std::size_t k_most_reports_in_a_file = 50;
// Checking whether a call is guarded takes a pass over the whole file.
constexpr std::size_t k_most_examined_in_a_file = 500;
constexpr std::size_t k_most_meanings_of_a_name = 1000;
constexpr std::size_t k_longest_followed_name = 1000;

using Signatures = std::map<std::string, imports::Signature>;

bool rejects(const imports::Signature& signature, const SiteFile& caller, std::string_view keyword) {
  return !signature.package.empty() && signature.package != caller.package &&
         !has(signature.keywords, keyword);
}

std::string module_name(const std::string& parent, std::string_view file_stem) {
  return file_stem == "__init__" ? parent : formats::join_dotted(parent, file_stem);
}

bool depends_on_torch(const snapshot::Package& package) {
  return package.name != "torch" && any(package.requirements, [](const std::string& line) {
           return lower(line.substr(0, 5)) == "torch" &&
                  formats::Requirement::parse(line).value_or(formats::Requirement()).name == "torch";
         });
}

std::vector<SiteFile> package_files(const snapshot::Environment& environment, const SiteContents& site,
                                    const catalog::PythonApiKnowledge& knowledge) {
  std::map<std::string, std::string, std::less<>> owners;
  for (const snapshot::Package& package : environment.packages) {
    if (depends_on_torch(package)) {
      for (const std::string& module : package.modules) {
        owners.emplace(module, package.name);
      }
    }
  }
  owners.erase("torch");
  const auto is_excluded = [&](std::string_view name) { return matches_any(knowledge.unscanned, name); };
  std::vector<SiteFile> files;
  for (const auto& [module, path] : site.module_files) {
    if (owners.contains(module)) {
      files.push_back({path, module, owners.at(module)});
    }
  }
  for (const auto& [module, folder] : site.source_folders) {
    const auto owner = owners.find(formats::top_module(module));
    if (owner == owners.end() || any(split(module, '.'), is_excluded)) {
      continue;
    }
    for (const std::string& name : filtered(folder.names, std::not_fn(is_excluded))) {
      files.push_back({fmt::format("{}/{}.py", folder.path, name), module_name(module, name), owner->second});
    }
  }
  return files;
}

// The absolute names that each name may refer to, from imports and aliases in any scope of the file.
std::multimap<std::string, std::string, std::less<>> imported_names(const formats::PythonSource& source,
                                                                    std::string_view package) {
  std::multimap<std::string, std::string, std::less<>> names;
  const auto add = [&](std::string_view name, std::string meaning) {
    const auto [begin, end] = names.equal_range(name);
    if (meaning.size() <= k_longest_followed_name &&
        std::cmp_less(std::distance(begin, end), k_most_meanings_of_a_name) &&
        std::none_of(begin, end, [&](const auto& known) { return known.second == meaning; })) {
      names.emplace(name, std::move(meaning));
    }
  };
  for (const formats::PythonStatement& statement : source.statements()) {
    const formats::PythonTokens tokens = statement.tokens;
    if (statement.starts_with("import") || statement.starts_with("from")) {
      for (const formats::PythonImport& import : formats::parse_import(statement, package)) {
        add(import.bound_name(), import.member == "*" ? import.module : import.target());
      }
    } else if (tokens.size() > 2 && tokens[1].is("=") && tokens.back().is_name() && tokens.size() < 16) {
      const auto head = names.find(tokens[2].text);
      if (head != names.end() &&
          formats::leading_dotted_name(tokens.subspan(2)).size() + 2 == tokens.size()) {
        add(tokens[0].text, head->second + formats::join_tokens(tokens.subspan(3)));
      }
    }
  }
  return names;
}

void first_pass(ScannedFile& scanned, const std::set<std::string, std::less<>>& top_modules) {
  const auto code = read_python_code(scanned.file.path);
  if (!code) {
    scanned.problem = code.error().message;
    return;
  }
  if (code->text.size() > formats::k_largest_python_source || scanned.file.package.empty()) {
    scanned.problem = formats::PythonSource(code->text).problem();
  }
  const formats::PythonOutline outline =
      formats::read_outline(scanned.problem ? std::string_view() : code->text);
  const auto names = imported_names(formats::PythonSource(outline.bindings),
                                    formats::package_of(scanned.file.module, scanned.file.path));
  std::unordered_map<std::string_view, std::vector<std::string_view>> keywords_by_callee;
  const bool has_star = names.contains("*");
  for (const formats::PythonOutline::KeywordUse& use : outline.keywords) {
    if (has_star || names.contains(formats::top_module(use.callee))) {
      add_once(keywords_by_callee[use.callee], use.keyword);
    }
  }
  for (const auto& [callee, keywords] : keywords_by_callee) {
    const std::string_view head = formats::top_module(callee);
    const bool from_star = !names.contains(head);
    const auto [begin, end] = names.equal_range(from_star ? "*" : head);
    for (auto name = begin; name != end; ++name) {
      if (top_modules.contains(formats::top_module(name->second))) {
        Strings& known = scanned.uses[formats::join_dotted(name->second, from_star ? head : "")
                                          .append(callee.substr(head.size()))];
        for (const std::string_view keyword : keywords) {
          add_once(known, keyword);
        }
      }
    }
  }
  for (const auto& name : names) {
    scanned.imported.append(" ").append(name.first);
  }
  scanned.imported += ' ';
}

class SecondPass {
public:
  SecondPass(const SiteFile& file, const Signatures& signatures, const catalog::PythonApiKnowledge& knowledge)
      : m_file(file),
        m_signatures(signatures),
        m_knowledge(knowledge),
        m_text(read_python_code(file.path).value_or(formats::NotebookCode()).text),
        m_source(m_text) {}

  std::vector<snapshot::SuspectCall> run(const Strings& candidates, std::optional<std::string>& problem) {
    std::vector<snapshot::SuspectCall> suspects;
    std::size_t examined = 0;
    for (const formats::PythonCall& call : formats::find_keyword_calls(m_source)) {
      for (const std::string_view keyword : call.keywords) {
        const imports::Signature* signature = has(candidates, keyword) ? signature_for(call) : nullptr;
        if (signature == nullptr || !rejects(*signature, m_file, keyword) ||
            suspects.size() == k_most_reports_in_a_file) {
          continue;
        }
        if (++examined > k_most_examined_in_a_file) {
          problem = tr("it passes unknown keywords more than {limit} times; the rest were not judged",
                       k_most_examined_in_a_file);
          return suspects;
        }
        if (!is_patched(call) &&
            !formats::PythonGuards(m_source, call, m_knowledge.guard_words, keyword).protect_the_call()) {
          suspects.push_back({m_file.package, m_file.path, call.callee.front().line, signature->name,
                              std::string(keyword), signature->file, signature->package});
        }
      }
    }
    return suspects;
  }

private:
  const formats::PythonScope& scope(std::optional<std::size_t> function) {
    if (!m_scopes.contains(function)) {
      m_scopes[function] =
          formats::read_scope(m_source, function, formats::package_of(m_file.module, m_file.path),
                              formats::ScopeDetail::names_only);
    }
    return m_scopes[function];
  }

  // The absolute name that `name` refers to at a statement. Nothing if it is unknown or ambiguous.
  std::optional<std::string> resolve(const std::string& name, std::size_t statement, int depth = 0) {
    const std::string head(formats::top_module(name));
    const auto functions = formats::enclosing_functions(m_source, statement);
    const auto* function =
        first(functions, [&](std::size_t index) { return scope(index).names.contains(head); });
    const formats::PythonScope& defining_scope =
        scope(function != nullptr ? std::optional(*function) : std::nullopt);
    Strings meanings;
    const auto [begin, end] = defining_scope.names.equal_range(head);
    for (auto bound = begin; bound != end; ++bound) {
      if (++m_bindings_followed > k_most_meanings_of_a_name) {
        return std::nullopt;
      }
      const std::string target = bound->second.target + name.substr(head.size());
      std::string meaning;
      if (bound->second.kind == formats::Binding::Kind::imported) {
        meaning = target;
      } else if (bound->second.kind == formats::Binding::Kind::alias && depth < 4) {
        meaning = resolve(target, statement, depth + 1).value_or("");
      }
      add_once(meanings, meaning);
    }
    if (meanings.empty() && defining_scope.star_imports.size() == 1) {
      meanings.push_back(defining_scope.star_imports.front() + "." + name);
    }
    return meanings.size() == 1 && !meanings.front().empty() ? std::optional(meanings.front()) : std::nullopt;
  }

  const imports::Signature* signature_for(const formats::PythonCall& call) {
    m_bindings_followed = 0;
    const auto name = resolve(formats::join_tokens(call.callee), call.statement);
    return name ? find_mapped(m_signatures, *name) : nullptr;
  }

  // Whether the file replaces the function, as in `torch.load = patched`.
  bool is_patched(const formats::PythonCall& call) const {
    const std::string_view function = call.callee.back().text;
    const auto is_its_name = [&](const formats::PythonToken& t) {
      return t.is_string() && t.text == function;
    };
    return any(m_source.statements(), [&](const formats::PythonStatement& statement) {
      const formats::PythonTokens tokens = statement.tokens;
      const std::size_t length = formats::leading_dotted_name(tokens).size();
      const bool assigns =
          length > 1 && length < tokens.size() && tokens[length - 1].is(function) && tokens[length].is("=");
      return (assigns && !statement.starts_with("self")) ||
             (statement.starts_with("setattr") && any(tokens, is_its_name));
    });
  }

  const SiteFile& m_file;
  const Signatures& m_signatures;
  const catalog::PythonApiKnowledge& m_knowledge;
  std::string m_text;
  formats::PythonSource m_source;
  std::map<std::optional<std::size_t>, formats::PythonScope> m_scopes;
  std::size_t m_bindings_followed = 0;
};

// The signatures of the called names, as far as they are known. torch's are found without importing, which
// also follows the callers' own re-exports, and covers its compiled functions.
Signatures find_signatures(const std::vector<ScannedFile>& files, NameResolver& resolver,
                           imports::Interpreter& interpreter) {
  // Running further modules is worth its time only for the user's own calls.
  std::map<std::string_view, std::optional<imports::NewModules>> lookups;
  for (const ScannedFile& scanned : files) {
    for (const auto& use : scanned.uses) {
      auto& lookup = lookups[use.first];
      if (formats::top_module(use.first) != formats::top_module(scanned.file.module)) {
        lookup = std::max(lookup, std::optional(scanned.file.package.empty() ? imports::NewModules::run
                                                                             : imports::NewModules::unknown));
      }
    }
  }
  Signatures signatures;
  for (const auto& [name, new_modules] : lookups) {
    auto signature = resolver.signature_of(std::string(name));
    if (!signature && new_modules && formats::top_module(name) != "torch") {
      signature = interpreter.signature_of(name, *new_modules);
    }
    if (signature) {
      signatures.emplace(name, std::move(*signature));
    }
  }
  return signatures;
}

}  // namespace

CallScan::CallScan(const snapshot::Environment& environment, const SiteContents& site,
                   std::vector<SiteFile> user_files, const catalog::PythonApiKnowledge& knowledge)
    : m_knowledge(knowledge), m_resolver(site, knowledge), m_top_modules{"torch"} {
  for (const snapshot::Package& package : environment.packages) {
    m_top_modules.insert(package.modules.begin(), package.modules.end());
  }
  append(user_files, package_files(environment, site, knowledge));
  read(user_files);
  // The interpreter is still running, so there is time to read the parts of torch that finish() will need.
  std::set<std::string_view> torch_names;
  for (const ScannedFile& scanned : m_files) {
    for (const auto& use : scanned.uses) {
      if (use.first.starts_with("torch.") && torch_names.insert(use.first).second) {
        m_resolver.signature_of(use.first);
      }
    }
  }
}

void CallScan::read(const std::vector<SiteFile>& sources) {
  const std::size_t start = m_files.size();
  for (const SiteFile& file : sources) {
    if (file.package != "torch" && m_paths.insert(file.path).second) {
      m_top_modules.emplace(formats::top_module(file.module));
      m_files.push_back({file});
    }
  }
  parallel_for(m_files.size() - start, [&](std::size_t i) { first_pass(m_files[start + i], m_top_modules); });
}

void CallScan::finish(snapshot::Environment& environment, imports::Interpreter& interpreter) {
  read(interpreter.files_with_other_imports());
  std::vector<ScannedFile>& files = m_files;
  for (ScannedFile& scanned : files) {
    if (!scanned.problem && formats::top_module(scanned.file.module) != "torch") {
      m_resolver.add_module(scanned.file, std::move(scanned.imported));
    }
  }
  const Signatures signatures = find_signatures(files, m_resolver, interpreter);
  std::vector<std::vector<snapshot::SuspectCall>> suspects(files.size());
  parallel_for(files.size(), [&](std::size_t i) {
    Strings candidates;
    for (const auto& [name, keywords] : files[i].uses) {
      if (const imports::Signature* signature = find_mapped(signatures, name)) {
        append(candidates, filtered(keywords, [&](const std::string& keyword) {
                 return rejects(*signature, files[i].file, keyword);
               }));
      }
    }
    if (!candidates.empty()) {
      suspects[i] = SecondPass(files[i].file, signatures, m_knowledge).run(candidates, files[i].problem);
    }
  });
  for (std::size_t i = 0; i < files.size(); ++i) {
    append(environment.suspect_calls, std::move(suspects[i]));
    if (files[i].problem) {
      environment.unread_sources.push_back({files[i].file.path, *files[i].problem, files[i].file.package});
    }
  }
  m_paths.merge(interpreter.files_read());
  environment.source_count = static_cast<int>(m_paths.size());
}

}  // namespace gpuready::probe
