#include "probe/imports/operators.h"

#include "formats/packaging/requirement.h"
#include "formats/python/regex.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {
namespace {

constexpr int k_deepest_comparison = 3;
constexpr int k_longest_padding = 6;  // of a version, as in [0] * 2

std::optional<std::string> str_of(const Value& value) {
  if (value.is_string()) {
    return std::string(value.text());
  }
  if (value.is(Kind::integer)) {
    return std::to_string(value.number());
  }
  if (value.is(Kind::boolean)) {
    // untranslated: Python
    return value.number() != 0 ? "True" : "False";
  }
  // untranslated: Python
  return value.is(Kind::none) ? std::optional<std::string>("None") : std::nullopt;
}

// torch's version can also be compared with a tuple.
std::optional<formats::Version> as_version(const Value& value) {
  const List* parts = value.as<List>();
  if (parts == nullptr) {
    return value.is_string() ? formats::Version::parse(value.text()) : std::nullopt;
  }
  return formats::Version::parse(
      join(mapped(parts->items, [](const Value& part) { return str_of(part).value_or("?"); }), "."));
}

// Negative, zero or positive.
std::optional<int> order_of(const Value& left, const Value& right, int depth = 0) {
  const auto sign = [](const auto& a, const auto& b) {
    return static_cast<int>(a > b) - static_cast<int>(a < b);
  };
  if (left.is_number() && right.is_number()) {
    return sign(left.number(), right.number());
  }
  if (left.is(Kind::version) || right.is(Kind::version)) {
    const auto one = as_version(left);
    const auto other = as_version(right);
    return one && other ? std::optional(sign(*one, *other)) : std::nullopt;
  }
  if (left.is(Kind::text) && right.is(Kind::text)) {
    return sign(left.text(), right.text());
  }
  const List* one = left.as<List>();
  const List* other = right.as<List>();
  if (one == nullptr || other == nullptr || one->is_open || other->is_open || one->type != other->type ||
      one->type == List::Type::set || depth == k_deepest_comparison) {
    return std::nullopt;
  }
  constexpr std::size_t k_most_compared = 16;
  for (std::size_t i = 0; i < std::min(one->items.size(), other->items.size()); ++i) {
    const auto order =
        i < k_most_compared ? order_of(one->items[i], other->items[i], depth + 1) : std::nullopt;
    if (order != 0) {
      return order;
    }
  }
  return sign(one->items.size(), other->items.size());
}

// Whether the value is known not to be None.
bool is_definite(const Value& value) {
  const Function* function = value.as<Function>();
  const Class* type = value.as<Class>();
  return value.is_known() && !value.is(Kind::standard) && (type == nullptr || !type->is_opaque) &&
         (function == nullptr || (!function->is_opaque && function->decorators == nullptr));
}

Truth are_equal(const Value& left, const Value& right) {
  if (const auto order = order_of(left, right)) {
    return *order == 0;
  }
  const auto is_scalar = [](const Value& value) { return value.is_number() || value.is(Kind::text); };
  if ((left.is(Kind::none) && is_definite(right)) || (right.is(Kind::none) && is_definite(left)) ||
      (is_scalar(left) && is_scalar(right))) {
    return left.kind() == right.kind();
  }
  return std::nullopt;
}

// Whether pre-releases count depends on arguments and on the release of `packaging`.
Truth meets_specifiers(const Value& version, std::string_view specifiers) {
  const auto parsed = version.is_string() ? formats::Version::parse(version.text()) : std::nullopt;
  const auto requirement = formats::Requirement::parse(fmt::format("any{}", specifiers));
  if (!parsed || parsed->pre || parsed->dev || !requirement || requirement->name != "any") {
    return std::nullopt;
  }
  return requirement->accepts(version.text());
}

Truth is_member(const Value& item, const Value& container) {
  if (container.is(Kind::specifiers)) {
    return meets_specifiers(item, container.text());
  }
  if (container.is_string() && item.is(Kind::text)) {
    return contains(container.text(), item.text());
  }
  if (Table* table = container.as<Table>(); table != nullptr && item.is(Kind::text)) {
    if (const Table::Entry* entry = table->find(item.text())) {
      return entry->is_certain ? Truth(true) : std::nullopt;
    }
    return table->is_open || table->is_namespace ? std::nullopt : Truth(false);
  }
  const List* list = container.as<List>();
  if (list == nullptr || !item.is_known()) {
    return std::nullopt;
  }
  Truth found = list->is_open ? std::nullopt : Truth(false);
  for (const Value& each : list->items) {
    const Truth equal = are_equal(item, each);
    if (equal == true) {
      return true;
    }
    found = equal ? found : std::nullopt;
  }
  return found;
}

// `text % arguments` or text.format(arguments), for plain placeholders.
Value fill_in(Heap& heap, std::string_view text, std::string_view placeholder,
              std::span<const Value> arguments) {
  Values parts;
  for (std::size_t used = 0;; ++used) {
    const std::size_t at = text.find(placeholder.front());
    parts.emplace_back(Kind::text, text.substr(0, at));
    if (at == std::string_view::npos) {
      break;
    }
    if (!text.substr(at).starts_with(placeholder) || used == arguments.size()) {
      parts.emplace_back();
      break;
    }
    parts.push_back(arguments[used]);
    text.remove_prefix(at + placeholder.size());
  }
  return concatenate(heap, parts);
}

Value integer_operator(std::string_view name, std::int64_t left, std::int64_t right) {
  constexpr std::int64_t k_largest = 1 << 30;
  if (left < 0 || right < 0 || left > k_largest || right > k_largest) {
    return {};
  }
  if (name == "+" || name == "-") {
    return Value::of_integer(name == "+" ? left + right : left - right);
  }
  if ((name == "//" || name == "%") && right > 0) {
    return Value::of_integer(name == "%" ? left % right : left / right);
  }
  return name == "*" ? Value::of_integer(left * right) : Value();
}

Value split_text(Heap& heap, std::string_view text, std::string_view name, std::span<const Value> arguments) {
  const std::string_view separator = arguments.empty() ? "" : arguments[0].text();
  const bool from_right = name.front() == 'r';
  const bool is_partition = name.ends_with("partition");
  if (separator.empty()) {
    return arguments.empty()
               ? heap.list(mapped(words(text), [](std::string_view word) { return Value(Kind::text, word); }))
               : Value();
  }
  std::int64_t splits = arguments.size() > 1 && arguments[1].is_number() ? arguments[1].number() : -1;
  Values parts;
  for (splits = is_partition ? 1 : splits; splits != 0 && contains(text, separator); --splits) {
    const std::size_t at = from_right ? text.rfind(separator) : text.find(separator);
    const std::string_view before = text.substr(0, at);
    const std::string_view after = text.substr(at + separator.size());
    parts.emplace_back(Kind::text, from_right ? after : before);
    text = from_right ? before : after;
  }
  parts.emplace_back(Kind::text, text);
  if (is_partition) {
    parts.insert(parts.begin() + 1, parts.size() == 2 ? arguments[0] : Value(Kind::text));
    parts.resize(3, Value(Kind::text));
  }
  if (from_right) {
    std::reverse(parts.begin(), parts.end());
  }
  return heap.list(std::move(parts), is_partition ? List::Type::tuple : List::Type::list);
}

Value strip_text(std::string_view text, std::string_view name, std::string_view characters) {
  if (name != "rstrip") {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(characters)));
  }
  return {Kind::text, name == "lstrip" ? text : text.substr(0, text.find_last_not_of(characters) + 1)};
}

Value has_affix(std::string_view text, std::string_view name, const Value& affixes) {
  const Items items = affixes.is(Kind::list) ? items_of(affixes) : Items{{affixes}, true};
  if (!items.is_complete || !all(items.known, [](const Value& affix) { return affix.is(Kind::text); })) {
    return {};
  }
  return Value::of_truth(any(items.known, [&](const Value& affix) {
    return name == "startswith" ? text.starts_with(affix.text()) : text.ends_with(affix.text());
  }));
}

Value join_texts(Heap& heap, std::string_view separator, const Value& parts) {
  const Items items = items_of(parts);
  Values joined;
  for (const Value& item : items.known) {
    joined.emplace_back(Kind::text, joined.empty() ? "" : separator);
    joined.push_back(item);
  }
  return items.is_complete ? concatenate(heap, joined) : Value();
}

}  // namespace

Truth truth_of(const Value& value) {
  switch (value.kind()) {
    case Kind::none:
      return false;
    case Kind::boolean:
    case Kind::integer:
      return value.number() != 0;
    case Kind::text:
      return !value.text().empty();
    case Kind::list:
      return value.object()->is_open ? std::nullopt : Truth(!value.as<List>()->items.empty());
    case Kind::dict: {
      const Items keys = items_of(value);
      return keys.is_complete ? Truth(!keys.known.empty()) : std::nullopt;
    }
    case Kind::text_start:
    case Kind::specifiers:
    case Kind::instance:
      return std::nullopt;
    default:
      return is_definite(value) ? Truth(true) : std::nullopt;
  }
}

Truth compare(std::string_view name, const Value& left, const Value& right) {
  const auto negated = [](Truth truth) { return truth ? Truth(!*truth) : truth; };
  if (name == "in" || name == "not in") {
    return name == "in" ? is_member(left, right) : negated(is_member(left, right));
  }
  if (name == "==" || name == "!=") {
    return name == "==" ? are_equal(left, right) : negated(are_equal(left, right));
  }
  if (name.starts_with("is")) {
    const bool is_decided = (right.is(Kind::none) || right.is(Kind::boolean)) && is_definite(left);
    return is_decided ? Truth(left.is_same(right) == (name == "is")) : std::nullopt;
  }
  const auto order = order_of(left, right);
  if (!order) {
    return std::nullopt;
  }
  return *order == 0 ? name.ends_with('=') : (*order < 0) == name.starts_with('<');
}

Value apply_operator(Heap& heap, std::string_view name, const Value& left, const Value& right) {
  Value result;
  if (contains("<>=!in", name.substr(0, 1)) && name != "<<" && name != ">>") {
    result = Value::of_truth(compare(name, left, right));
  } else if (left.is(Kind::integer) && right.is(Kind::integer)) {
    result = integer_operator(name, left.number(), right.number());
  } else if (name == "+" && (left.is_string() || left.is(Kind::text_start))) {
    result = concatenate(heap, std::array{left, right});
  } else if (name == "%" && left.is(Kind::text)) {
    result = fill_in(heap, left.text(), "%s", right.is(Kind::list) ? items_of(right).known : Values{right});
  } else if (const List* one = left.as<List>(); name == "*" && one != nullptr && !one->is_open &&
                                                one->items.size() == 1 && right.is(Kind::integer) &&
                                                right.number() >= 0 && right.number() <= k_longest_padding) {
    result = heap.list(Values(right.number(), one->items.front()), one->type);
  } else if (const List* list = left.as<List>(); list != nullptr && (name == "+" || name == "|")) {
    Items items = items_of(left);
    Items more = items_of(right);
    append(items.known, items.is_complete ? std::move(more.known) : Values());
    items.rest_from = items.is_complete ? more.rest_from : nullptr;
    items.is_complete &= more.is_complete;
    result = list_of(heap, std::move(items), list->type);
  }
  return result.from_version_of(left.version_of()).from_version_of(right.version_of());
}

Value concatenate(Heap& heap, std::span<const Value> parts) {
  std::string text;
  PackageId package = k_no_package;
  for (const Value& part : parts) {
    const auto printed = str_of(part);
    if (!printed) {
      return heap.text(text.append(part.is(Kind::text_start) ? part.text() : ""), Kind::text_start);
    }
    text += *printed;
    if (text.size() > k_longest_text) {
      return {};
    }
    package = std::max(package, part.version_of());
  }
  return heap.text(text).from_version_of(package);
}

Value item_of(Heap& heap, const Value& container, const Value& index) {
  if (Table* table = container.as<Table>()) {
    const Table::Entry* entry = index.is(Kind::text) ? table->find(index.text()) : nullptr;
    return entry != nullptr && entry->is_certain ? entry->value : Value();
  }
  if (!index.is(Kind::integer)) {
    return {};
  }
  if (container.is_string()) {
    const Value stop = index.number() == -1 ? Value(Kind::none) : integer_operator("+", index.number(), 1);
    return slice_of(heap, container, index, stop);
  }
  if (!container.is(Kind::list) && !container.is(Kind::match)) {
    return {};
  }
  const auto& list = static_cast<const List&>(*container.object());
  const auto size = static_cast<std::int64_t>(list.items.size());
  const std::int64_t position = index.number() < 0 ? size + index.number() : index.number();
  if (list.is_open || position < 0 || position >= size) {
    return {};
  }
  return list.items[position].from_version_of(container.version_of());
}

Value slice_of(Heap& heap, const Value& container, const Value& start, const Value& stop) {
  const List* list = container.as<List>();
  const auto is_bound = [](const Value& bound) { return bound.is(Kind::none) || bound.is(Kind::integer); };
  if (!is_bound(start) || !is_bound(stop) || (list != nullptr ? list->is_open : !container.is_string())) {
    return {};
  }
  const auto size = static_cast<std::int64_t>(list != nullptr ? list->items.size() : container.text().size());
  const auto position = [&](const Value& bound, std::int64_t fallback) {
    const std::int64_t number = bound.is(Kind::none) ? fallback : bound.number();
    return std::clamp<std::int64_t>(number < 0 ? size + number : number, 0, size);
  };
  const std::int64_t begin = position(start, 0);
  const std::int64_t end = std::max(begin, position(stop, size));
  const Value slice = list != nullptr
                          ? heap.list({list->items.begin() + begin, list->items.begin() + end}, list->type)
                          : Value(Kind::text, container.text().substr(begin, end - begin));
  return slice.from_version_of(container.version_of());
}

Items items_of(const Value& value) {
  Items items;
  if (const List* list = value.as<List>()) {
    items = {mapped(list->items, [&](const Value& item) { return item.from_version_of(value.version_of()); }),
             !list->is_open, list->rest_from};
  } else if (const Table* table = value.as<Table>()) {
    items.is_complete = !table->is_open;
    for (const Table::Entry& entry : table->entries()) {
      if (entry.is_certain && !entry.value.is(Kind::deleted)) {
        items.known.emplace_back(Kind::text, entry.key);
      }
      items.is_complete &= entry.is_certain;
    }
  }
  return items;
}

Value list_of(Heap& heap, Items items, List::Type type) {
  PackageId package = k_no_package;
  for (const Value& item : items.known) {
    package = std::max(package, item.version_of());
  }
  const Value list = heap.list(std::move(items.known), type);
  if (list.is_known()) {
    list.object()->is_open = !items.is_complete;
    list.as<List>()->rest_from = items.rest_from;
  }
  return type == List::Type::tuple ? list.from_version_of(package) : list;
}

Value call_string_method(Heap& heap, std::string_view text, std::string_view name,
                         std::span<const Value> arguments) {
  if (name == "format") {
    return fill_in(heap, text, "{}", arguments);
  }
  if (arguments.size() == 1 && (name == "startswith" || name == "endswith")) {
    return has_affix(text, name, arguments[0]);
  }
  if (arguments.size() == 1 && name == "join") {
    return join_texts(heap, text, arguments[0]);
  }
  if (!all(arguments, [](const Value& value) { return value.is(Kind::text) || value.is(Kind::integer); })) {
    return {};
  }
  if (name == "lower" || name == "upper") {
    std::string changed = lower(text);
    for (char& c : changed) {
      c = name == "upper" && is_letter(c) ? static_cast<char>(c - 'a' + 'A') : c;
    }
    return heap.text(changed);
  }
  if (name == "split" || name == "rsplit" || name == "partition" || name == "rpartition") {
    return split_text(heap, text, name, arguments);
  }
  if (name == "strip" || name == "lstrip" || name == "rstrip") {
    return strip_text(text, name, arguments.empty() ? " \t\n\r" : arguments[0].text());
  }
  if (name == "replace" && arguments.size() == 2 && !arguments[0].text().empty()) {
    return heap.text(replace_all(text, arguments[0].text(), arguments[1].text()));
  }
  if (name == "isdigit" || name == "isnumeric") {
    return Value::of_truth(!text.empty() && all(text, is_digit));
  }
  return {};
}

Value version_attribute(Heap& heap, std::string_view version, std::string_view name) {
  const auto parsed = formats::Version::parse(version);
  const std::array<std::string_view, 3> part_names{"major", "minor", "micro"};
  if (!parsed) {
    return {};
  }
  if (has(part_names, name)) {
    return Value::of_integer(
        parsed->part(std::find(part_names.begin(), part_names.end(), name) - part_names.begin()));
  }
  if (name == "pre") {
    const std::array<std::string_view, 3> phases{"a", "b", "rc"};
    return !parsed->pre ? Value(Kind::none)
                        : heap.list({{Kind::text, phases.at(parsed->pre->first)},
                                     Value::of_integer(parsed->pre->second)},
                                    List::Type::tuple);
  }
  if (name == "is_postrelease") {
    return Value::of_truth(parsed->post.has_value());
  }
  if (name == "is_prerelease" || name == "is_devrelease") {
    return Value::of_truth(parsed->dev || (parsed->pre && name == "is_prerelease"));
  }
  if (name == "release" || name == "base_version") {
    const Value release = heap.list(mapped(parsed->release, Value::of_integer), List::Type::tuple);
    return name == "release" ? release : join_texts(heap, ".", release);
  }
  return name == "public" ? Value(Kind::text, split_once(version, "+").first) : Value();
}

Value call_regex_function(Heap& heap, std::string_view name, const Value& pattern, const Value& text) {
  using formats::RegexPlace;
  const bool finds_all = name == "findall";
  if ((!pattern.is(Kind::text) && !pattern.is(Kind::regex)) || !text.is_string() ||
      (name != "match" && name != "search" && name != "fullmatch" && !finds_all)) {
    return {};
  }
  const RegexPlace anchored = name == "match" ? RegexPlace::at_start : RegexPlace::whole_text;
  const RegexPlace place = name.ends_with("match") ? anchored : RegexPlace::anywhere;
  Values found;
  for (std::size_t start = 0;;) {
    const auto match = formats::match_regex(pattern.text(), text.text(), place, start);
    if (!match) {
      return {};
    }
    if (match->groups.empty()) {
      return (finds_all ? heap.list(std::move(found)) : Value(Kind::none)).from_version_of(text.version_of());
    }
    Values groups = mapped(match->groups, [&](const std::optional<std::string_view>& group) {
      return group || finds_all ? Value(Kind::text, group.value_or("")) : Value(Kind::none);
    });
    if (!finds_all) {
      return Value(Kind::match, *heap.list(std::move(groups)).object()).from_version_of(text.version_of());
    }
    const std::string_view whole = *match->groups.front();
    if (whole.empty()) {
      return {};
    }
    start = whole.data() + whole.size() - text.text().data();
    found.push_back(groups.size() <= 2 ? groups.back()
                                       : heap.list({groups.begin() + 1, groups.end()}, List::Type::tuple));
  }
}

}  // namespace gpuready::probe::imports
