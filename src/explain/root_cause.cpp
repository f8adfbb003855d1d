// The last error in a log is rarely the cause, and the first is often harmless. So matches are ranked by
// their role and by what the job did next, and their position only breaks ties. The best match is then
// replaced by any match whose rule `explains` it.
#include "explain/root_cause.h"

#include "util/ranges.h"

namespace gpuready::explain {
namespace {

// The most likely root cause comes first.
enum class Priority {
  xid_fault,
  hardware_fault,
  known_cause,
  program_bug,
  early_error,
  survived_cause,
  suspect,
  late_error,
  possible_cause,
  vague_error,
  survived_error,
  follow_on,
  none,
};

class Ranking {
public:
  Ranking(const LogEvidence& evidence, JobResult result) : m_evidence(evidence) {
    for (const RuleMatch& match : evidence.matches) {
      const RuleSpec& rule = match.rule->spec;
      if ((rule.needs.empty() || has_match_of(rule.needs)) && !has_match_of(rule.unless) &&
          (!(rule.at_end || rule.last_words) || (result != JobResult::succeeded && is_at_log_end(match)))) {
        m_valid.push_back(&match);
      }
    }
    // The first line of a wrapped message is not a separate unknown error.
    const MatchList wrapped = filtered(m_valid, [](const RuleMatch* match) {
      return match->lines_above > 0 && !match->cause.empty() && indicates_failure(match->role);
    });
    std::erase_if(m_valid, [&](const RuleMatch* part) {
      return is_unknown_error(part->role) && any(wrapped, [&](const RuleMatch* whole) {
               return whole->file == part->file && whole->line > part->line &&
                      whole->line <= part->line + whole->lines_above;
             });
    });
    std::stable_sort(m_valid.begin(), m_valid.end(), [](const RuleMatch* a, const RuleMatch* b) {
      return a->is_before(*b) || (!b->is_before(*a) && a->weight > b->weight);
    });
    m_failed = result == JobResult::failed || any(m_valid, [](const RuleMatch* match) {
                 return indicates_failure(match->role) && is_unrecovered(*match) &&
                        (match->role >= Role::bug || match->level == LogLevel::raised ||
                         match->role == Role::verdict);
               });
  }

  const MatchList& valid() const { return m_valid; }

  // True for an error after which nothing shows that the job continued.
  static bool is_unrecovered(const RuleMatch& match) {
    const bool is_error = match.level <= LogLevel::plain || match.role <= Role::verdict;
    return is_error && (match.outcome == Outcome::stopped ||
                        (match.outcome == Outcome::continued && match.role == Role::exit));
  }

  Priority priority(const RuleMatch& match) const {
    if (!indicates_failure(match.role) || match.outcome == Outcome::recovered) {
      return Priority::none;
    }
    if (match.role <= Role::suspect) {
      return priority_of_cause(match);
    }
    if (!is_unrecovered(match)) {
      const bool candidate = match.role <= Role::vague && match.level != LogLevel::warning && m_failed;
      return candidate ? Priority::survived_error : Priority::none;
    }
    if (match.role == Role::error) {
      const bool follows_suspect = any(m_valid, [&](const RuleMatch* other) {
        return other->role == Role::suspect && is_unrecovered(*other) && other->file == match.file &&
               other->offset <= match.offset;
      });
      return follows_suspect || match.level != LogLevel::raised ? Priority::late_error
                                                                : Priority::early_error;
    }
    if (match.role == Role::bug) {
      return Priority::program_bug;
    }
    return match.role == Role::vague ? Priority::vague_error : Priority::follow_on;
  }

  // The first match, even a warning, whose rule `explains` the effect. Null if all such are in `visited`.
  const RuleMatch* explanation_of(const RuleMatch& effect, const MatchList& visited) const {
    const auto* found = first(m_valid, [&](const RuleMatch* other) {
      const bool recovered = other->outcome == Outcome::recovered && !other->rule->spec.serious;
      const bool names_cause = other->role <= Role::suspect || other->role == Role::hint;
      const bool ignored = other->rule->spec.loose && !is_unrecovered(*other);
      return names_cause && !recovered && !ignored && other->cause != effect.cause && !has(visited, other) &&
             effect.is_any_of(other->rule->spec.explains);
    });
    return found == nullptr ? nullptr : *found;
  }

private:
  bool has_match_of(const Strings& names) const {
    return any(names, [&](const std::string& name) {
      return any(m_evidence.matches, [&](const RuleMatch& match) {
        return match.outcome != Outcome::recovered &&
               (match.rule->name == name || match.cause.text() == name);
      });
    });
  }

  bool is_at_log_end(const RuleMatch& match) const {
    // A rule without a cause matches the start of a traceback, which may be long.
    const std::uint64_t last_lines = match.cause.empty() ? 60 : 8;
    return match.outcome == Outcome::stopped &&
           match.line + last_lines > m_evidence.files[match.file].lines &&
           !any(m_evidence.matches, [&](const RuleMatch& other) {
             return indicates_failure(other.role) && other.rule != match.rule && other.file == match.file &&
                    (other.level != LogLevel::warning || other.role > Role::suspect) &&
                    (other.offset > match.offset || other.count > 1);
           });
  }

  // True if this import error was caught and the process later crashed on an unrelated bug.
  bool precedes_unrelated_bug(const RuleMatch& match) const {
    return !match.uncaught && match.ranks.empty() && any(m_valid, [&](const RuleMatch* other) {
      return other->rule->spec.self_made && (other->uncaught || !other->ranks.empty()) &&
             is_unrecovered(*other) && other->file == match.file && match.is_before(*other);
    });
  }

  // Some libraries log the reason as a warning, and then abort without one.
  bool precedes_crash(const RuleMatch& match) const {
    constexpr std::uint64_t k_most_lines_between = 4;
    return match.role == Role::cause && !match.rule->spec.optional &&
           any(m_valid, [&](const RuleMatch* other) {
             return other->role == Role::vague && other->cause.empty() && is_unrecovered(*other) &&
                    other->file == match.file && other->line > match.line &&
                    other->line <= match.line + k_most_lines_between;
           });
  }

  Priority priority_of_cause(const RuleMatch& match) const {
    const RuleSpec& rule = match.rule->spec;
    if (match.role == Role::fault) {
      return rule.judge == Analyzer::xid ? Priority::xid_fault : Priority::hardware_fault;
    }
    // A job that hangs after one rank's crash also runs into its time limit, and its transfers fail.
    if (rule.yields && any(m_valid, [&](const RuleMatch* other) {
          return (other->role == Role::bug ||
                  (other->role == Role::suspect && match.role == Role::verdict)) &&
                 !other->ranks.empty() && is_unrecovered(*other) && other->is_before(match);
        })) {
      return Priority::follow_on;
    }
    if (any(m_valid, [&](const RuleMatch* other) {
          return other->is_before(match) && is_unrecovered(*other) && other->is_any_of(rule.follows);
        })) {
      return Priority::follow_on;
    }
    // Rank a fuzzy match like an unrecognised error. Ignore it if the job continued.
    if (rule.loose) {
      const Priority fuzzy = match.level == LogLevel::raised ? Priority::program_bug : Priority::suspect;
      return is_unrecovered(match) ? fuzzy : Priority::none;
    }
    // Programs try optional modules, and print why one did not load. That is not a failure.
    const bool optional_import =
        rule.optional && (match.level == LogLevel::plain || precedes_unrelated_bug(match));
    if (is_unrecovered(match) && !optional_import) {
      return match.role == Role::suspect ? Priority::suspect : Priority::known_cause;
    }
    if (match.outcome == Outcome::continued) {
      const bool counts =
          match.level == LogLevel::raised || (match.level == LogLevel::plain && m_failed && !optional_import);
      if (!counts) {
        return Priority::none;
      }
      return match.role == Role::cause ? Priority::survived_cause : Priority::survived_error;
    }
    const bool is_last_message = optional_import && match.line + 2 >= m_evidence.files[match.file].lines;
    const bool is_serious = rule.serious && (m_failed || match.level != LogLevel::caught);
    return is_serious || is_last_message || (m_failed && match.level != LogLevel::warning) ||
                   precedes_crash(match)
               ? Priority::possible_cause
               : Priority::none;
  }

  const LogEvidence& m_evidence;
  MatchList m_valid;
  bool m_failed = false;
};

// Whether a match that is not the root cause deserves a finding of its own.
bool is_noteworthy(const RuleMatch& match) {
  const bool harmless_xid = match.role == Role::hint && match.rule->spec.judge == Analyzer::xid;
  return harmless_xid ||
         (match.role <= Role::cause &&
          (match.level == LogLevel::raised || match.rule->spec.serious || Ranking::is_unrecovered(match)));
}

}  // namespace

Diagnosis find_root_cause(const LogEvidence& evidence, JobResult result) {
  const Ranking ranking(evidence, result);
  const RuleMatch* root = nullptr;
  Priority best = Priority::none;
  for (const RuleMatch* match : ranking.valid()) {
    if (const Priority priority = ranking.priority(*match); priority < best) {
      best = priority;
      root = match;
    }
  }
  MatchList effects;
  while (const RuleMatch* deeper = root != nullptr ? ranking.explanation_of(*root, effects) : nullptr) {
    effects.push_back(std::exchange(root, deeper));
  }
  Diagnosis diagnosis{root, root != nullptr && result != JobResult::succeeded};
  for (const RuleMatch* match : ranking.valid()) {
    if (root != nullptr) {
      const bool same_line = !match->is_before(*root) && !root->is_before(*match);
      if (same_line || (match->cause == root->cause && !match->cause.empty())) {
        continue;
      }
      const bool explained = match->is_any_of(root->rule->spec.explains);
      const bool follows =
          explained || match->role >= Role::suspect || match->rule->spec.yields ||
          any(effects, [&](const RuleMatch* effect) { return effect->cause == match->cause; });
      if (follows && indicates_failure(match->role) && Ranking::is_unrecovered(*match)) {
        const bool earlier_unknown_error =
            is_unknown_error(match->role) && match->is_before(*root) && !has(effects, match);
        if (!earlier_unknown_error) {
          diagnosis.follow_ons.push_back(match);
        }
        continue;
      }
      if (explained) {
        continue;
      }
    }
    if (is_noteworthy(*match) &&
        !any(diagnosis.others, [&](const RuleMatch* other) { return other->cause == match->cause; })) {
      diagnosis.others.push_back(match);
    }
  }
  return diagnosis;
}

}  // namespace gpuready::explain
