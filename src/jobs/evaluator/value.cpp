#include "jobs/evaluator/value.h"

#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

// Plain text, or one mark with its delimiters.
struct Piece {
  std::string_view text;

  bool is_mark() const { return text.front() == k_mark_start; }
  bool is_tag() const { return is_mark() && text.size() > 2 && text[1] >= 'A' && text[1] <= 'Z'; }
  bool is(Mark mark) const { return is_mark() && text.size() > 2 && text[1] == static_cast<char>(mark); }
  std::string_view label() const { return text.size() > 2 ? text.substr(2, text.size() - 3) : ""; }
};

std::vector<Piece> pieces_of(std::string_view value) {
  std::vector<Piece> pieces;
  while (!value.empty()) {
    std::size_t length = value.find(k_mark_start);
    if (length == 0) {
      length = std::min(value.find(k_mark_end), value.size() - 1) + 1;
    }
    pieces.push_back({value.substr(0, length)});
    value.remove_prefix(pieces.back().text.size());
  }
  return pieces;
}

}  // namespace

Value marked(Mark mark, std::string_view label) {
  Value value{k_mark_start, static_cast<char>(mark)};
  std::copy_if(label.begin(), label.end(), std::back_inserter(value),
               [](char c) { return is_alphanumeric(c) || c == '_'; });
  return value + k_mark_end;
}

std::optional<std::string> label_of(std::string_view value, Mark mark) {
  const std::size_t at = value.find(std::string{k_mark_start, static_cast<char>(mark)});
  if (at == std::string_view::npos) {
    return std::nullopt;
  }
  const std::string_view rest = value.substr(at + 2);
  return std::string(rest.substr(0, rest.find(k_mark_end)));
}

bool has_mark(std::string_view value, Mark mark) {
  return label_of(value, mark).has_value();
}

std::size_t count_marks(std::string_view value, Mark mark) {
  return filtered(pieces_of(value), [&](const Piece& piece) { return piece.is(mark); }).size();
}

Value without_tags(std::string_view value) {
  Value result;
  for (const Piece& piece : pieces_of(value)) {
    if (!piece.is_tag()) {
      result += piece.text;
    }
  }
  return result;
}

std::optional<std::string> known(std::string_view value) {
  Value text = without_tags(value);
  return has(text, k_mark_start) ? std::nullopt : std::optional(std::move(text));
}

std::optional<std::int64_t> known_integer(std::string_view value) {
  return parse_integer(trim(known(value).value_or("")));
}

Value tags_of(std::string_view value) {
  // One tag of a kind is enough to name a reason.
  Value tags;
  for (const Piece& piece : pieces_of(value)) {
    if (piece.is_tag() && !piece.is(Mark::dropped) && !contains(tags, piece.text.substr(0, 2))) {
      tags += piece.text;
    }
  }
  return tags;
}

Value tagged(std::string_view value, std::string_view tags) {
  if (tags.empty()) {
    return Value(value);
  }
  Value result;
  for (std::size_t at = 0; at < value.size(); ++at) {
    result += value[at];
    const bool ends_word = !is_space(value[at]) && (at + 1 == value.size() || is_space(value[at + 1]));
    if (ends_word && !result.ends_with(tags)) {
      result += tags;
    }
  }
  return value.empty() ? Value(tags) : result;
}

bool is_open(std::string_view value) {
  return has_mark(value, Mark::unknown) || has_mark(value, Mark::inherited) ||
         has_mark(value, Mark::per_task);
}

bool differs_between_tasks(std::string_view value) {
  return any(std::initializer_list<Mark>{Mark::own_host, Mark::node_rank, Mark::task_rank, Mark::local_rank,
                                         Mark::random, Mark::per_task},
             [&](Mark mark) { return has_mark(value, mark); });
}

std::optional<bool> is_empty(std::string_view value) {
  const std::vector<Piece> pieces = pieces_of(value);
  if (any(pieces, [](const Piece& piece) { return !piece.is_tag() && !is_open(piece.text); })) {
    return false;
  }
  return is_open(value) ? std::nullopt : std::optional(true);
}

Value derived_from(std::string_view operands) {
  return marked(differs_between_tasks(operands) ? Mark::per_task : Mark::unknown);
}

Value named(std::string_view value, std::string_view name) {
  Value result(value);
  for (const Mark mark : {Mark::unknown, Mark::per_task}) {
    result = replace_all(result, marked(mark), marked(mark, name));
  }
  return result;
}

std::string shown(std::string_view value) {
  std::string text;
  for (const Piece& piece : pieces_of(value)) {
    if (!piece.is_mark()) {
      text += piece.text;
    } else if (piece.is(Mark::host)) {
      text += "<node" + std::string(piece.label()) + ">";
    } else if (piece.is(Mark::own_host)) {
      text += "$(hostname)";
    } else if (!piece.is_tag()) {
      text += piece.label().empty() ? "$(...)" : "$" + std::string(piece.label());
    }
  }
  return text;
}

Value from_outside(std::string_view text) {
  Value value(text);
  std::replace_if(
      value.begin(), value.end(), [](char c) { return c == k_mark_start || c == k_mark_end || c == '\0'; },
      '?');
  return value;
}

}  // namespace gpuready::jobs
