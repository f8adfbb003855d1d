// Whether an import fails depends on what it really runs: version tests, try blocks, lazy modules. `check`
// may not run it. So this interpreter follows the source with values that may be unknown.
//
// Code is *certain* if the import cannot succeed without running it, and otherwise *uncertain*. Uncertain
// code is followed too, but what it assigns only may be so, and what it raises is dropped. An operation on
// something unknown counts as a *doubt*: it may raise, which makes the rest of a try block uncertain.
// A failure is reported only if certain code raises it, and only if it lies between two packages. Within one
// package, a missing name more likely shows a limit of this model. docs/internals/probe.md has more.
#pragma once

#include <map>
#include <set>
#include <span>

#include "catalog/python_api.h"
#include "formats/python/imports.h"
#include "probe/imports/compiled_names.h"
#include "probe/imports/module_finder.h"
#include "probe/imports/module_owners.h"
#include "probe/imports/operators.h"
#include "probe/imports/read_ahead.h"
#include "probe/python/site_contents.h"

namespace gpuready::probe::imports {

// The keywords that a function or class takes.
struct Signature {
  std::string name;
  std::string file;
  std::string package;
  Strings keywords;
};

// The tokens between a block's keyword and its colon.
formats::PythonTokens header_content(const formats::PythonStatement& header);
// These look for the word outside brackets.
formats::PythonTokens tokens_before(formats::PythonTokens tokens, std::string_view word);
formats::PythonTokens tokens_after(formats::PythonTokens tokens, std::string_view word);

// The class, and those of its bases that are known.
std::vector<Class*> ancestors_of(Class& type);
// Whether it derives from the type of modules, and from nothing else.
bool is_module_class(Class& type);
// Whether the code only reads the table of names, such as globals(), whose last token is at `at`.
bool only_reads_names(formats::PythonTokens tokens, std::size_t at);
// Whether the name has no small letters.
bool is_constant_name(std::string_view name);

// What becomes of a module that has not been run yet.
enum class NewModules { unknown, run };

struct ScriptResult {
  std::vector<snapshot::ImportFailure> failures;
  bool changes_search_path = false;
};

class Interpreter {
public:
  // The arguments must outlive it. The environment's packages must be sorted.
  Interpreter(const snapshot::Environment& environment, const SiteContents& site,
              const catalog::PythonApiKnowledge& knowledge);

  // `target` is one of Package::main_imports.
  std::optional<snapshot::ImportFailure> run_import(std::string_view target);
  // Whether that import certainly named something that exists.
  bool found_last_target() const { return m_found_target; }
  // Goes on after a statement that fails.
  ScriptResult run_script(const std::string& path, const std::string& text);
  // Nothing unless all the keywords of this absolute dotted name are known.
  std::optional<Signature> signature_of(std::string_view dotted_name, NewModules new_modules);
  // Whether an imported top-level module gets names on demand.
  bool is_lazy(const std::string& module_name);
  // The packages' files that have been run, and that import from other packages.
  std::vector<SiteFile> files_with_other_imports() const;
  std::set<std::string> files_read() const;
  const std::vector<snapshot::PathProblem>& unread() const { return m_unread; }
  // After this, modules are no longer followed.
  bool is_exhausted() const;

private:
  using Expression = formats::PythonExpression;
  using Syntax = formats::PythonExpression::Kind;
  using Statement = formats::PythonStatement;
  using Tokens = formats::PythonTokens;

  enum class Flow { next, returned, broke, continued, raised };
  enum class Files { for_training, all };
  enum class Access { attribute, from_import };

  // Counts of the reads after which an exception may be no more than a limit of this model, or no fault.
  struct Reads {
    std::size_t of_state = 0;         // such as a registry, which code that was not followed may have changed
    std::size_t of_surroundings = 0;  // variables, and whether a package is installed

    bool operator==(const Reads&) const = default;
  };

  // The run of a module's body, or of one call.
  struct Frame {
    Module* module = nullptr;
    Table* scope = nullptr;
    Code* code = nullptr;
    Function* function = nullptr;
    Class* class_body = nullptr;
    Frame* caller = nullptr;
    std::uint32_t serial = 0;
    int line = 0;
    int call_depth = 0;  // since the module's body
    std::optional<Value> result;
    // Uncertain code has left, so what follows is uncertain.
    bool may_have_returned = false;
    bool may_have_broken = false;
    bool may_have_continued = false;
    bool imports_all = false;  // it is in a star import
    // In a try block that can swallow an exception: the count of doubts at its start.
    std::optional<std::size_t> doubts_at_try;
    const Raised* handled = nullptr;
    std::string_view handled_name;
    std::vector<std::string_view> outer_names;  // declared global or nonlocal
    PackageId last_version_test = k_no_package;
    PackageId misread_answer = k_no_package;  // whose (False, ...) the running branch took for a yes
    Reads reads;                              // when the running top-level statement began
    // In a loop over names of which some are unknown: its variable, and the module that has them.
    std::string_view name_variable;
    Module* names_from = nullptr;
  };

  struct Arguments {
    Values positional;
    std::vector<Table::Entry> keywords;
    bool has_unknown = false;  // by * or **

    Value at(std::size_t index, std::string_view keyword = {}, Value fallback = {}) const;
  };

  std::optional<snapshot::ImportFailure> try_import(std::string_view target);
  ScriptResult try_script(const std::string& path, std::string text);
  void run_script_statements();
  bool run_deferred_imports(const snapshot::ImportFailure& failure);

  // statements.cpp
  Flow run_block(std::size_t begin, std::size_t end);
  Flow run_statement(std::size_t& index, std::size_t end);
  Flow run_simple_statement(const Statement& statement);
  Flow run_body(std::size_t header) { return run_block(header + 1, block_end(header)); }
  Flow run_if(std::size_t clause, std::size_t end);
  Flow run_loop(std::size_t header, std::size_t end);
  Value evaluate_condition(const Expression& condition);
  Items items_in(const Value& source);
  void run_assignment(Tokens tokens);
  void run_delete(const Expression& target);
  void leave_uncertainly(Flow flow);
  void add_to_chain();
  const Statement& statement_at(std::size_t index) const { return m_frame->code->source.statements()[index]; }
  std::size_t block_end(std::size_t index) const { return m_frame->code->source.block_end(index); }

  // exceptions.cpp
  Flow run_watched_body(std::size_t header, bool& has_doubt);
  Flow run_try(std::size_t header, std::size_t end);
  Flow run_handlers(const std::vector<std::size_t>& handlers);
  Flow run_with(std::size_t header);
  void run_raise(Tokens tokens);
  void run_assert(Tokens tokens);
  std::optional<snapshot::ImportFailure> failure_of_raise(const Value& type);

  // Runs `work` as uncertain code.
  template <typename Work>
  void uncertainly(const Work& work) {
    const std::uint32_t outer = std::exchange(m_uncertain_since, m_heap.next_serial());
    work();
    m_uncertain_since = outer;
    if (m_raised) {
      m_raised.reset();
      doubt();
    }
  }
  bool is_uncertain() const { return m_uncertain_since > m_frame->serial; }
  // Whether a change to the object may or may not happen. One that uncertain code made itself is exempt.
  bool is_uncertain_for(const Object& object) const { return object.serial < m_uncertain_since; }
  // Whether the module is of an installed package, and not of the one whose code is running.
  bool is_foreign(const Module& module) const {
    return module.package != m_frame->module->package && module.package != k_no_package &&
           module.package != k_users_code;
  }
  Value doubt() {
    ++m_doubts;
    return {};
  }

  // expressions.cpp
  const Expression& parse(Tokens tokens);
  Value evaluate(Tokens tokens) { return evaluate(parse(tokens)); }
  Value evaluate(const Expression& expression);
  Value evaluate_node(const Expression& expression);
  Value evaluate_name(std::string_view name);
  const Table::Entry* find_name(std::string_view name) const;
  Value read_state(std::string_view name, const Value& value);
  Value evaluate_choice(const Expression& expression);
  Value evaluate_subscript(const Expression& expression);
  Value evaluate_dict(const Expression& expression);
  Items evaluate_items(const Expression* item);
  Value evaluate_comprehension(const Expression& expression);
  Value evaluate_binary(const Expression& expression);
  bool is_asked_in_vain(const Value& names, const Value& key) const;
  bool copies_name(const Value& target, const Expression& key);
  void run_clauses(const Expression* clause, const Expression& element, const Value& result);
  Value attribute_of(const Value& object, std::string_view name);
  void assign(const Expression& target, const Value& value);
  void bind(std::string_view name, const Value& value);
  void store(Table& table, std::string_view key, const Value& value);
  void set_attribute(const Value& object, const Value& name, const Value& value);
  void set_item(const Value& container, const Value& key, const Value& value);
  void update(Table& table, const Value& source);
  void extend(List& list, const Items& items);

  // definitions.cpp
  void run_definition(std::size_t first_decorator, std::size_t header);
  Value define_function(const Statement& header);
  Value define_class(std::size_t header);
  void decorate(const Value& defined, Tokens decorator);
  void evaluate_header(Tokens header);
  Definition& definition_of(Function& function);
  std::optional<Value> class_member(Class& type, std::string_view name, int depth = 0);
  std::optional<Value> inherited_member(Class& type, std::string_view name, int depth = 0);
  void check_annotation(Tokens tokens, std::size_t start);
  Value bound(const Value& member, const Value& self);
  Truth is_subclass(const Value& type, const Value& base, int depth = 0);

  // calls.cpp
  Value evaluate_call(const Expression& expression);
  Arguments evaluate_arguments(const Expression* argument);
  Value evaluate_super(std::string_view name);
  Value call(const Value& callee, Arguments arguments, std::string_view name = {});
  Value decorated(Function& function);
  bool may_refuse(const Function& function, const Arguments& arguments);
  Value call_function(Function& function, const Arguments& arguments);
  Value run_function(Function& function, const Arguments& arguments);
  void bind_arguments(const Definition& definition, const Arguments& arguments);
  Value instantiate(Class& type, Arguments arguments);
  bool passes_on_lookups(Class& type);
  std::optional<Value> wrap_module(Class& type, const Arguments& arguments);
  Value skip_call(const Value& callee, const Arguments& arguments);
  void assume_effects(Function& function, const Arguments& arguments);
  Module& importing_module() const;

  // signatures.cpp
  Class* initializing_class(Class& type);
  Function* function_behind(const Value& callee);
  std::optional<Signature> signature_of(const Value& callee);
  bool add_dataclass_fields(Class& type, Strings& fields, int depth = 0);
  void check_arguments(const Value& callee, const Arguments& arguments, std::string_view name);

  // missing_members.cpp
  bool lacks_member(Class& type, std::string_view name);
  bool lacks_attribute(const Value& object, std::string_view name);
  void check_attribute(const Value& object, std::string_view name);
  void check_generic(Class& type);

  // unbound_names.cpp
  void note_unbound_names(std::size_t begin, std::size_t end, const Raised& cause);
  bool raise_if_unbound(Module& module, std::string_view name, std::string_view type);
  void reject_none(const Value& value, std::string_view name, std::string_view type);

  // library.cpp
  Value standard_attribute(std::string_view owner, std::string_view name);
  Value call_standard(std::string_view name, const Arguments& arguments);
  std::optional<Value> call_builtin(std::string_view name, const Arguments& arguments);
  std::optional<Value> call_reflection(std::string_view name, const Arguments& arguments);
  std::optional<Value> call_import_system(std::string_view name, const Arguments& arguments);
  std::optional<Value> call_list_method(List& list, std::string_view name, const Arguments& arguments);
  std::optional<Value> call_dict_method(Table& table, std::string_view name, const Arguments& arguments);
  Value call_method(const Value& object, std::string_view name, const Arguments& arguments);
  Value test_attribute(const Value& object, std::string_view name);
  Value variable_value(const Value& name, const Value& fallback);

  // metadata.cpp
  Value installed_version(const Value& name);
  Value installed_distribution(const Value& name);
  std::optional<Value> call_metadata(std::string_view name, const Arguments& arguments);
  std::optional<Value> call_packaging(const Module& module, std::string_view name,
                                      const Arguments& arguments);

  // known_rules.cpp
  bool check_standard_name(std::string_view owner, std::string_view name, Access access);
  bool lacks_compiled_name(const Module& module, std::string_view name);
  void check_defaults(Class& type);
  void check_numpy_release(const Module& module);
  void check_model(Class& type);
  void check_custom_operator(const Value& callee, const Arguments& arguments, const Value& implementation);
  std::optional<Value> instantiate_known_class(const Class& type);
  void reject_generated_code(const Class& type, std::string_view suitable_releases);
  Value openssl_binding(const Class& type);

  // modules.cpp
  void run_import_statement(const Statement& statement);
  void import_all(const Value& source);
  Value import_module(std::string_view name);
  Module* reexported_module(Module* parent, const std::string& name);
  Value import_child(Module* parent, const std::string& name);
  Module* find_module(Module* parent, const std::string& name);
  ModuleLocation locate_top_level(const std::string& name);
  Value import_absent(Module* parent, const std::string& name);
  bool is_standard_module(std::string_view name) const;
  void run_module(Module& module);
  void run_module_body(Module& module, Code& code);
  void set_loaded_module(const Value& name, const Value& value);
  Value loaded_module(const Value& name);
  void raise(std::string_view type, std::optional<snapshot::ImportFailure> failure = std::nullopt);
  snapshot::ImportFailure failure_here(snapshot::ImportFault fault, PackageId provider) const;
  std::string package_name(PackageId package) const;
  PackageId package_id(const std::string& name) const;
  std::optional<Value> call_lazy_importer(Function& function, const Arguments& arguments);

  // module_attributes.cpp
  Value module_attribute(Module& module, std::string_view name, Access access);
  Value unlisted_attribute(Module& module, std::string_view name, Access access);
  Value ask_getattr(Module& module, Function& getattr, std::string_view name, Access access);
  Value lazy_attribute(Module& module, std::string_view name, Access access);
  std::optional<Value> declared_attribute(Module& module, std::string_view name);
  Value import_lazily(const std::string& module, std::string_view name);
  const std::vector<formats::PythonImport>& declarations_of(Module& module);
  std::optional<std::string> find_exporter(const std::string& path, const std::string& module,
                                           std::string_view name, Files files);
  bool is_unavailable(Module& module, const std::string& package);
  Value absent_attribute(Module& module, std::string_view name, Access access);

  // hidden_names.cpp
  bool may_define(Module& module, std::string_view name, int depth = 0);
  std::string read_again(const std::string& path);
  bool may_be_added(Module& module, std::string_view name);
  bool may_be_provided(Module* parent, const std::string& name);
  bool may_be_on_changed_path(const std::string& name);
  bool may_be_served_by_hook(const Module& parent, const std::string& name);
  bool may_be_alias(const Module* parent, const std::string& name);

  const snapshot::Environment& m_environment;
  const SiteContents& m_site;
  const catalog::PythonApiKnowledge& m_knowledge;
  Heap m_heap;
  ModuleFinder m_finder;
  ModuleOwners m_owners;
  CompiledNames m_compiled;
  ReadAhead m_reader;
  std::deque<Definition> m_definitions;
  std::map<std::pair<const Module*, std::uint32_t>, Definition*> m_definitions_by_place;
  std::set<std::string, std::less<>> m_standard_modules;
  // The names that this Python's standard modules have lost, or do not have yet, by module.
  std::map<std::string, Strings, std::less<>> m_removed_names;
  std::map<std::string, Strings, std::less<>> m_future_names;
  std::set<std::string, std::less<>> m_patched_standard_modules;
  std::set<std::string, std::less<>> m_patched_classes;  // the names that skipped functions pass to setattr

  // Null for a module that was looked for in vain.
  std::unordered_map<std::string, Module*> m_modules;
  std::unordered_map<std::string, Module*> m_users_modules;
  // The submodules that uncertain code imports, by the importing package. They have not been run.
  std::map<PackageId, std::set<std::string>> m_deferred;
  bool m_defers_imports = true;
  const Module* m_script = nullptr;
  std::string m_script_folder;
  std::vector<snapshot::ImportFailure> m_script_failures;
  // What code has done to the import system: entries of sys.modules, the starts of those whose names are
  // not known, and the modules that changed sys.path or sys.meta_path.
  std::unordered_map<std::string, Value> m_aliases;
  Strings m_alias_starts;
  std::set<const Module*> m_alias_makers;
  std::set<Module*> m_path_changers;
  std::set<Module*> m_hook_installers;
  std::set<std::string, std::less<>> m_changed_variables;
  std::unordered_map<const Module*, std::vector<formats::PythonImport>> m_declarations;
  std::unordered_map<std::string, std::string> m_export_lists;  // by file

  Module m_prompt;  // stands for the code that asks for a main import
  Frame m_first_frame;
  Frame* m_frame = &m_first_frame;
  std::optional<Raised> m_raised;
  std::uint32_t m_uncertain_since = 0;      // a serial
  PackageId m_version_test = k_no_package;  // whose version led into the running branch
  std::size_t m_doubts = 0;
  std::size_t m_effects = 0;  // imports, and reads of versions
  Reads m_reads;
  std::size_t m_steps = 0;
  // When the running module has used its steps, calls and loops are no longer followed.
  std::size_t m_step_limit = 0;
  int m_depth = 0;
  int m_attempt = 0;
  NewModules m_new_modules = NewModules::run;
  // Of the __getattr__ that is running.
  const Module* m_asked_module = nullptr;
  std::string_view m_asked_name;
  std::map<PackageId, int> m_numpy_probes;  // how many of its libraries have been read
  bool m_found_target = false;
  std::vector<snapshot::PathProblem> m_unread;
};

// Of the interpreter's own recursion.
constexpr int k_deepest_evaluation = 900;
constexpr std::size_t k_steps_for_a_module = 100'000;

}  // namespace gpuready::probe::imports
