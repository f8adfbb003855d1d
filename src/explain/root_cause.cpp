// The last error in a log is rarely the cause, and the first is often harmless. Sightings are ranked by what
// kind of sign each is and by what the job did next; the order in the log only breaks ties.
#include "explain/root_cause.h"

#include "util/ranges.h"

namespace gpuready::explain {
namespace {

enum class Standing {
  driver_record,
  broken_hardware,
  known_cause,
  users_bug,
  early_error,
  outlived_cause,
  suspect,
  late_error,
  doubtful_cause,
  vague_error,
  outlived_error,
  aftermath,
  none,
};

bool is_unknown_error(const Sighting& sighting) {
  return sighting.role == Role::bug || sighting.role == Role::error;
}

class Ranking {
public:
  Ranking(const LogEvidence& evidence, JobEnd end) : m_evidence(evidence) {
    for (const Sighting& sighting : evidence.sightings) {
      const RuleText& rule = sighting.rule->text;
      if ((rule.needs.empty() || saw_any(rule.needs)) && !saw_any(rule.unless) &&
          (!(rule.at_end || rule.last_words) || (end != JobEnd::succeeded && ends_its_log(sighting)))) {
        m_valid.push_back(&sighting);
      }
    }
    // The first part of a wrapped message is no unknown error of its own.
    const Sightings wrapped = filtered(m_valid, [](const Sighting* sighting) {
      return sighting->lines_above > 0 && !sighting->cause.empty() && is_trouble(sighting->role);
    });
    std::erase_if(m_valid, [&](const Sighting* part) {
      return is_unknown_error(*part) && any(wrapped, [&](const Sighting* whole) {
               return whole->file == part->file && whole->line > part->line &&
                      whole->line <= part->line + whole->lines_above;
             });
    });
    std::stable_sort(m_valid.begin(), m_valid.end(), [](const Sighting* a, const Sighting* b) {
      return a->is_before(*b) || (!b->is_before(*a) && a->weight > b->weight);
    });
    m_failed = end == JobEnd::failed || any(m_valid, [](const Sighting* sighting) {
                 return is_trouble(sighting->role) && is_standing(*sighting) &&
                        (sighting->role >= Role::bug || sighting->tone == Tone::raised ||
                         sighting->role == Role::verdict);
               });
  }

  const Sightings& valid() const { return m_valid; }
  bool failed() const { return m_failed; }

  // Nothing says that the job got over it.
  static bool is_standing(const Sighting& sighting) {
    const bool stated = sighting.tone <= Tone::plain || sighting.role <= Role::verdict;
    return stated && (sighting.sequel == Sequel::nothing ||
                      (sighting.sequel == Sequel::went_on && sighting.role == Role::exit));
  }

  Standing standing(const Sighting& sighting) const {
    if (!is_trouble(sighting.role) || sighting.sequel == Sequel::succeeded) {
      return Standing::none;
    }
    if (sighting.role <= Role::suspect) {
      return standing_of_cause(sighting);
    }
    if (!is_standing(sighting)) {
      const bool candidate = sighting.role <= Role::vague && sighting.tone != Tone::warning && m_failed;
      return candidate ? Standing::outlived_error : Standing::none;
    }
    if (sighting.role == Role::error) {
      const bool follows_suspect = any(m_valid, [&](const Sighting* other) {
        return other->role == Role::suspect && is_standing(*other) && other->file == sighting.file &&
               other->offset <= sighting.offset;
      });
      return follows_suspect || sighting.tone != Tone::raised ? Standing::late_error : Standing::early_error;
    }
    return sighting.role == Role::bug     ? Standing::users_bug
           : sighting.role == Role::vague ? Standing::vague_error
                                          : Standing::aftermath;
  }

  // A sighting, even a mere warning, whose rule says that it accounts for `effect`.
  const Sighting* deeper_than(const Sighting& effect, const Sightings& passed) const {
    const auto* found = first(m_valid, [&](const Sighting* other) {
      const bool over = other->sequel == Sequel::succeeded && !other->rule->text.serious;
      const bool names_cause = other->role <= Role::suspect || other->role == Role::hint;
      const bool in_passing = other->rule->text.loose && !is_standing(*other);
      return names_cause && !over && !in_passing && other->cause != effect.cause && !has(passed, other) &&
             any(other->rule->text.explains, [&](const std::string& name) { return effect.is(name); });
    });
    return found == nullptr ? nullptr : *found;
  }

private:
  bool saw_any(const Strings& names) const {
    return any(names, [&](const std::string& name) {
      return any(m_evidence.sightings, [&](const Sighting& sighting) {
        return sighting.sequel != Sequel::succeeded &&
               (sighting.rule->name == name || sighting.cause.text() == name);
      });
    });
  }

  bool ends_its_log(const Sighting& sighting) const {
    // A traceback is long, and a cause is the last word or not at all.
    const std::uint64_t last_lines = sighting.cause.empty() ? 60 : 8;
    return sighting.sequel == Sequel::nothing &&
           sighting.line + last_lines > m_evidence.files[sighting.file].lines &&
           !any(m_evidence.sightings, [&](const Sighting& other) {
             return is_trouble(other.role) && other.rule != sighting.rule && other.file == sighting.file &&
                    (other.tone != Tone::warning || other.role > Role::suspect) &&
                    (other.offset > sighting.offset || other.count > 1);
           });
  }

  // The process that printed it lived on, and died of a bug that no failed import leads to.
  bool is_outlived_by_a_bug(const Sighting& sighting) const {
    return !sighting.uncaught && sighting.ranks.empty() && any(m_valid, [&](const Sighting* other) {
      return other->rule->text.self_made && (other->uncaught || !other->ranks.empty()) &&
             is_standing(*other) && other->file == sighting.file && sighting.is_before(*other);
    });
  }

  // Some libraries log the reason as a warning, and then abort with none.
  bool heralds_a_crash(const Sighting& sighting) const {
    constexpr std::uint64_t k_most_lines_between = 4;
    return sighting.role == Role::cause && !sighting.rule->text.optional &&
           any(m_valid, [&](const Sighting* other) {
             return other->role == Role::vague && other->cause.empty() && is_standing(*other) &&
                    other->file == sighting.file && other->line > sighting.line &&
                    other->line <= sighting.line + k_most_lines_between;
           });
  }

  Standing standing_of_cause(const Sighting& sighting) const {
    const RuleText& rule = sighting.rule->text;
    if (sighting.role == Role::fault) {
      return rule.judge == Judge::xid ? Standing::driver_record : Standing::broken_hardware;
    }
    // A job that hangs after one rank's crash also runs into its time limit, and its transfers fail.
    if (rule.yields && any(m_valid, [&](const Sighting* other) {
          return (other->role == Role::bug ||
                  (other->role == Role::suspect && sighting.role == Role::verdict)) &&
                 !other->ranks.empty() && is_standing(*other) && other->is_before(sighting);
        })) {
      return Standing::aftermath;
    }
    if (any(m_valid, [&](const Sighting* other) {
          return other->is_before(sighting) && is_standing(*other) &&
                 any(rule.follows, [&](const std::string& name) { return other->is(name); });
        })) {
      return Standing::aftermath;
    }
    // Loose wording is no surer than an unknown error in its place would be, and counts for nothing in
    // passing.
    if (rule.loose) {
      const Standing stated = sighting.tone == Tone::raised ? Standing::users_bug : Standing::suspect;
      return is_standing(sighting) ? stated : Standing::none;
    }
    // Programs try optional modules, and print why one did not load.
    const bool mentioned = rule.optional && (sighting.tone == Tone::plain || is_outlived_by_a_bug(sighting));
    if (is_standing(sighting) && !mentioned) {
      return sighting.role == Role::suspect ? Standing::suspect : Standing::known_cause;
    }
    if (sighting.sequel == Sequel::went_on) {
      const bool counts =
          sighting.tone == Tone::raised || (sighting.tone == Tone::plain && m_failed && !mentioned);
      return !counts                        ? Standing::none
             : sighting.role == Role::cause ? Standing::outlived_cause
                                            : Standing::outlived_error;
    }
    const bool is_last_word = mentioned && sighting.line + 2 >= m_evidence.files[sighting.file].lines;
    const bool is_serious = rule.serious && (m_failed || sighting.tone != Tone::caught);
    return is_serious || is_last_word || (m_failed && sighting.tone != Tone::warning) ||
                   heralds_a_crash(sighting)
               ? Standing::doubtful_cause
               : Standing::none;
  }

  const LogEvidence& m_evidence;
  Sightings m_valid;
  bool m_failed = false;
};

}  // namespace

Story find_root_cause(const LogEvidence& evidence, JobEnd end) {
  const Ranking ranking(evidence, end);
  Story story;
  Standing best = Standing::none;
  for (const Sighting* sighting : ranking.valid()) {
    if (const Standing standing = ranking.standing(*sighting); standing < best) {
      best = standing;
      story.root = sighting;
    }
  }
  Sightings traced;
  while (const Sighting* deeper =
             story.root != nullptr ? ranking.deeper_than(*story.root, traced) : nullptr) {
    traced.push_back(std::exchange(story.root, deeper));
  }
  story.root_was_fatal = story.root != nullptr && end != JobEnd::succeeded;
  for (const Sighting* sighting : ranking.valid()) {
    if (story.root != nullptr &&
        (sighting == story.root || (sighting->cause == story.root->cause && !sighting->cause.empty()))) {
      continue;
    }
    const bool standing = is_trouble(sighting->role) && Ranking::is_standing(*sighting);
    const bool same_line =
        story.root != nullptr && !sighting->is_before(*story.root) && !story.root->is_before(*sighting);
    const bool explained =
        story.root != nullptr &&
        any(story.root->rule->text.explains, [&](const std::string& name) { return sighting->is(name); });
    const bool follows =
        has(traced, sighting) || explained || sighting->role >= Role::suspect ||
        sighting->rule->text.yields ||
        any(traced, [&](const Sighting* effect) { return effect->cause == sighting->cause; });
    const bool survived_xid = sighting->role == Role::hint && sighting->rule->text.judge == Judge::xid;
    const bool noteworthy =
        survived_xid || (sighting->role <= Role::cause &&
                         (sighting->tone == Tone::raised || sighting->rule->text.serious || standing));
    if (same_line) {
      continue;
    }
    if (story.root != nullptr && standing && follows) {
      const bool earlier_stranger =
          is_unknown_error(*sighting) && sighting->is_before(*story.root) && !has(traced, sighting);
      if (!earlier_stranger) {
        story.followers.push_back(sighting);
      }
    } else if (noteworthy && !explained &&
               !any(story.others, [&](const Sighting* other) { return other->cause == sighting->cause; })) {
      story.others.push_back(sighting);
    }
  }
  return story;
}

}  // namespace gpuready::explain
