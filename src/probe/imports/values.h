#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/python/expressions.h"
#include "snapshot/environment_facts.h"

// What the interpreter knows of Python's objects. Most are simply unknown.
namespace gpuready::probe::imports {

using Truth = std::optional<bool>;  // nothing if it cannot be decided

// A position in Environment::packages, plus one.
using PackageId = std::uint16_t;
constexpr PackageId k_no_package = 0;
constexpr PackageId k_users_code = 0xffff;

struct Object {
  std::uint32_t serial = 0;  // objects are numbered in the order of their creation
  // Code that was not followed may have added to it.
  bool is_open = false;
};

// It is copied freely. The Heap owns its text or object.
class Value {
public:
  enum class Kind : char {
    unknown,
    deleted,
    none,
    boolean,
    integer,
    text,
    text_start,  // a string of which only the start is known
    version,
    standard,   // a module or member of the standard library, by its dotted name
    something,  // not None, and true; a float may have its text
    regex,
    specifiers,  // a SpecifierSet of the library `packaging`
    list,        // also tuples and sets
    match,       // a List of the groups
    dict,
    module,
    function,
    method,
    class_type,
    instance,
  };

  Value() = default;
  explicit Value(Kind kind) : m_kind(kind) {}
  // `text` must live as long as the value.
  Value(Kind kind, std::string_view text) : m_kind(kind), m_size(text.size()), m_text(text.data()) {}
  Value(Kind kind, Object& object) : m_kind(kind), m_object(&object) {}
  static Value of_truth(Truth truth);
  static Value of_integer(std::int64_t number);

  Kind kind() const { return m_kind; }
  bool is(Kind kind) const { return m_kind == kind; }
  bool is_known() const { return m_kind != Kind::unknown; }
  bool is_number() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_string() const { return is(Kind::text) || is(Kind::version); }
  bool is_standard(std::string_view name) const { return is(Kind::standard) && text() == name; }
  std::int64_t number() const { return m_number; }
  // Empty for the kinds that have no text.
  std::string_view text() const { return m_size == 0 ? "" : std::string_view(m_text, m_size); }
  // Null if the value is of another kind.
  template <typename T>
  T* as() const {
    return is(T::k_kind) ? static_cast<T*>(m_object) : nullptr;
  }
  Object* object() const { return m_kind >= Kind::list ? m_object : nullptr; }

  // The package whose version this value was computed from.
  PackageId version_of() const { return m_version_of; }
  Value from_version_of(PackageId package) const;

  bool is_same(const Value& other) const;

private:
  Kind m_kind = Kind::unknown;
  PackageId m_version_of = k_no_package;
  std::uint32_t m_size = 0;
  union {
    std::int64_t m_number = 0;
    const char* m_text;
    Object* m_object;
  };
};

using Kind = Value::Kind;
using Values = std::vector<Value>;

// What is known of a value that is one or the other.
Value either(const Value& one, const Value& other);

struct Module;
struct Class;

struct List : Object {
  static constexpr Kind k_kind = Kind::list;
  enum class Type : char { list, tuple, set };

  Type type = Type::list;
  PackageId returned_by = k_no_package;  // set for a pair that may start with False
  Values items;
  Module* rest_from = nullptr;  // if it is open only for further names of this module
};

// A dict with strings as keys, or the names of a module, class, instance or call. It keeps their order.
class Table : public Object {
public:
  static constexpr Kind k_kind = Kind::dict;

  struct Entry {
    std::string_view key;
    Value value;
    bool is_certain = true;  // otherwise the key may be absent
  };

  // Null if the key is absent or deleted.
  Entry* find(std::string_view key);
  // The same, but also finds a deleted key.
  Entry* find_slot(std::string_view key);
  // The key must be new, and outlive the table.
  void add(Entry entry);
  const std::vector<Entry>& entries() const { return m_entries; }
  // For a table that will hardly grow again. Like add(), it moves the entries.
  void shrink() { m_entries.shrink_to_fit(); }

  bool is_namespace = false;  // of a module
  // Its known values hold, but code that was not followed may have added names.
  bool may_have_grown = false;
  Table* enclosing = nullptr;  // where the names that a call or class body lacks are looked up

private:
  void index(std::size_t position);

  std::vector<Entry> m_entries;
  std::vector<std::uint32_t> m_slots;  // a hash table of positions plus one; empty while there are few
};

// An exception on its way up.
struct Raised {
  Value type;
  // Set if it shows that packages do not fit together.
  std::optional<snapshot::ImportFailure> failure;
  std::vector<snapshot::SourceLine> chain;  // innermost first
  std::uint32_t last_frame = 0;             // the serial of the frame that was last added to the chain
  bool is_deliberate = false;               // by a raise statement outside any handler
  std::string_view message;
};

struct Module : Table {
  static constexpr Kind k_kind = Kind::module;
  enum class State : char { not_run, running, done, may_fail, failed };

  std::string name;
  std::string file;     // empty for a namespace package or a compiled module
  std::string library;  // of a compiled module
  Strings folders;      // where its submodules are
  PackageId package = k_no_package;
  State state = State::not_run;
  bool is_compiled = false;       // and has no source
  bool spells_out_names = false;  // its library's constants hold every name that it has
  bool runs_on_use = false;       // code holds it though it may not have been run
  bool postpones_annotations = false;
  bool imports_other_packages = false;
  bool has_unknown_import = false;
  // It put another object in its place in sys.modules, or changed its class.
  bool is_replaced = false;
  Value replacement;
  Class* wrapper = nullptr;  // such an object's class, if that only adds its own members
  // The source of the user's files. Others are read again when one of their functions is called.
  std::optional<std::string> kept_text;
  // Star imports that may have brought more names than are known.
  std::vector<Module*> star_sources;
  std::vector<Module*> copied_modules;  // a loop has copied their names, of which not all are known
  // The names whose imports were caught or passed over, and why.
  std::map<std::string, std::shared_ptr<const Raised>, std::less<>> unbound_names;
  std::unique_ptr<Raised> raised;
  int failed_attempt = 0;
};

// Source text, with the expressions that have been parsed from it.
struct Code {
  Code(std::string content, formats::FunctionBodies bodies)
      : text(std::move(content)), source(text, bodies) {}

  // Roughly what it takes while it runs.
  std::size_t bytes() const { return text.size() + 2 * source.tokens().size_bytes(); }

  std::string text;
  formats::PythonSource source;
  std::size_t offset = 0;  // of the text in its file
  int lines_before = 0;
  formats::PythonExpressions expressions;
  // Filled only for statements that run more than once.
  std::unordered_map<const formats::PythonToken*, const formats::PythonExpression*> parsed;
  int repetition = 0;
};

struct Parameter {
  enum class Role : char { positional_only, ordinary, keyword_only, more_positional, more_keywords };

  std::string_view name;
  Role role = Role::ordinary;
  formats::PythonTokens default_value;
};

// A def statement that has been read in full.
struct Definition : Code {
  using Code::Code;

  std::vector<Parameter> parameters;
  bool is_generator = false;
  bool uses_frames = false;  // it can reach its caller's names
  // These two are set when it is first skipped.
  bool sets_attributes = false;
  bool uses_modules = false;
  bool has_been_skipped = false;
  bool has_raise = false;
  bool imports_lazily = false;
  std::size_t wasted_steps = 0;              // in calls that showed nothing of interest
  std::vector<std::size_t> tried_arguments;  // hashes, of calls from other packages
};

struct Function : Object {
  static constexpr Kind k_kind = Kind::function;
  enum class Binding : char { instance, class_type, none };

  Binding binding = Binding::instance;
  bool is_opaque = false;  // a decorator made something unknown of it
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
  int line = 0;
  Module* module = nullptr;
  Table* enclosing = nullptr;
  Class* owner = nullptr;
  Definition* definition = nullptr;
  // Innermost first. They are applied only when the function is used.
  List* decorators = nullptr;
};

struct Method : Object {
  static constexpr Kind k_kind = Kind::method;

  Value self;
  Function* function = nullptr;
};

struct Class : Table {
  static constexpr Kind k_kind = Kind::class_type;

  std::string_view name;
  Module* module = nullptr;
  Values bases;
  bool is_opaque = false;  // by a metaclass or decorator
  bool is_dataclass = false;
  bool is_enum = false;
  bool is_generic = false;
  bool is_unhashable = false;
  std::vector<std::string_view> fields;
  std::vector<std::string_view> class_variables;  // those of the fields that are only annotated like one
};

struct Instance : Table {
  static constexpr Kind k_kind = Kind::instance;

  Class* type = nullptr;
};

template <typename T>
Value value_of(T& object) {
  return {T::k_kind, object};
}

constexpr std::size_t k_longest_text = 600;
constexpr std::size_t k_longest_list = 10'000;

// Owns all objects and texts until the analysis ends.
class Heap {
public:
  template <typename T>
  T& make() {
    T& object = std::get<std::deque<T>>(m_objects).emplace_back();
    object.serial = next_serial();
    m_bytes += sizeof(T);
    return object;
  }

  std::uint32_t next_serial() { return ++m_serial; }
  std::string_view keep(std::string_view text);
  // Long texts are documentation or data, and become unknown.
  Value text(std::string_view text, Kind kind = Kind::text);
  Value list(Values items, List::Type type = List::Type::list);
  void count(std::size_t bytes) { m_bytes += bytes; }
  void release(std::size_t bytes) { m_bytes -= bytes; }
  // Roughly.
  std::size_t bytes() const { return m_bytes; }

private:
  std::tuple<std::deque<List>, std::deque<Table>, std::deque<Module>, std::deque<Function>,
             std::deque<Method>, std::deque<Class>, std::deque<Instance>>
      m_objects;
  std::deque<std::string> m_blocks;
  std::uint32_t m_serial = 0;
  std::size_t m_bytes = 0;
};

}  // namespace gpuready::probe::imports
