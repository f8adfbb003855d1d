#include "jobs/evaluator/patterns.h"
#include "jobs/evaluator/shell.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

using Truth = std::optional<bool>;

Truth negated(Truth truth) {
  return truth ? Truth(!*truth) : std::nullopt;
}

Truth compare_numbers(const Value& left, const std::string& operation, const Value& right) {
  const auto a = known_integer(left);
  const auto b = known_integer(right);
  if (!a || !b) {
    return std::nullopt;
  }
  const std::map<std::string, Truth> results{{"-eq", a == b}, {"-ne", a != b}, {"-lt", a < b},
                                             {"-le", a <= b}, {"-gt", a > b},  {"-ge", a >= b}};
  return mapped_or(results, operation);
}

Truth are_equal(const Value& left, const Value& right, TestSyntax syntax) {
  if (syntax == TestSyntax::keyword || known(right) == "") {
    return matches_glob(right, left);
  }
  return known(left) && known(right) ? Truth(known(left) == known(right)) : std::nullopt;
}

// Tests of files are unknown, since the job sees the files of another time and machine.
Truth primary(Values words, TestSyntax syntax) {
  bool is_negated = false;
  while (words.size() > 1 && words.front() == "!") {
    is_negated = !is_negated;
    words.erase(words.begin());
  }
  Truth truth;
  if (words.empty()) {
    truth = false;
  } else if (words.size() == 1 || (words.size() == 2 && words[0] == "-n")) {
    truth = negated(is_empty(words.back()));
  } else if (words.size() == 2 && words[0] == "-z") {
    truth = is_empty(words[1]);
  } else if (words.size() == 3 && (words[1] == "=" || words[1] == "==")) {
    truth = are_equal(words[0], words[2], syntax);
  } else if (words.size() == 3 && words[1] == "!=") {
    truth = negated(are_equal(words[0], words[2], syntax));
  } else if (words.size() == 3) {
    truth = compare_numbers(words[0], words[1], words[2]);
  }
  return is_negated ? negated(truth) : truth;
}

// Joins the parts between `separators`. One part that is `decisive` gives the result.
template <typename Evaluate>
Truth combine(const Values& words, const Values& separators, bool decisive, Evaluate evaluate) {
  std::vector<Values> parts(1);
  for (const Value& word : words) {
    if (has(separators, word)) {
      parts.emplace_back();
    } else {
      parts.back().push_back(word);
    }
  }
  const std::vector<Truth> truths = mapped(parts, evaluate);
  if (has(truths, decisive)) {
    return decisive;
  }
  return has(truths, std::nullopt) ? std::nullopt : Truth(!decisive);
}

}  // namespace

Outcome evaluate_test(const Values& words, TestSyntax syntax) {
  const Truth truth = combine(words, {"||", "-o"}, true, [&](const Values& alternative) {
    return combine(alternative, {"&&", "-a"}, false,
                   [&](const Values& part) { return primary(part, syntax); });
  });
  return Outcome::of(has(words, "(") ? std::nullopt : truth, join(words, " "));
}

}  // namespace gpuready::jobs
