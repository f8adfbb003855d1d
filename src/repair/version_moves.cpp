// Declared ranges are often wrong, but a package was tested with the releases of its own time. So the first
// guess is the release that was current when the other package came out. Further guesses step away from that
// day, and from the installed release, in growing steps.
#include "repair/version_moves.h"

#include <bit>
#include <cmath>

#include "plan/problem.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

using Ladder = std::vector<const Release*>;  // oldest first

// An importer needs some weeks to follow a new release of its provider.
constexpr int k_days_to_adapt = 45;
constexpr double k_wrong_direction_doubt = 1.5;
// For a release that another package's range excludes, so that this one must move too.
constexpr double k_excluded_doubt = 0.3;

bool is_prerelease(const std::string& text) {
  const auto version = formats::Version::parse(text);
  return version && (version->pre || version->dev);
}

class VersionChooser {
public:
  VersionChooser(const VersionMove& move, const snapshot::Environment& environment, SearchTools& tools)
      : m_move(move), m_environment(environment), m_tools(tools) {
    if (const snapshot::Package* package = environment.package(move.name)) {
      m_installed = plan::public_version(package->version);
      m_own_day = tools.releases.day_of(move.name, *m_installed);
    }
  }

  std::vector<Proposal> run(Strings& obstacles) {
    const Ladder ladder = allowed_releases(obstacles);
    climb(ladder, k_excluded_doubt);
    climb(accepted_by_others(ladder), 0);
    std::vector<Proposal> proposals;
    for (const auto& [release, doubt] : m_doubts) {
      proposals.push_back(proposal_for(*release, doubt));
    }
    if (m_move.role == VersionMove::Role::importer) {
      append(proposals, range_proposals(ladder));
    }
    return proposals;
  }

private:
  Ladder allowed_releases(Strings& obstacles) const {
    Ladder ladder;
    for (const Release& release :
         m_tools.releases.releases(m_move.name, m_tools.kept.index_of(m_move.name))) {
      const auto accepts = [&](const formats::Requirement& each) { return each.accepts(release.version); };
      if (!release.is_installable() ||
          (is_prerelease(release.version) && !is_prerelease(m_installed.value_or(""))) ||
          !all(m_move.conditions, accepts)) {
        continue;
      }
      if (const project::Dependency* pin = m_tools.inputs.pin_against(m_move.name, release.version)) {
        add_once(obstacles, tr("{origin} requires {requirement}", pin->origin, pin->unconditional()));
      } else {
        ladder.push_back(&release);
      }
    }
    return ladder;
  }

  Ladder accepted_by_others(Ladder ladder) const {
    for (const snapshot::Package& package : m_environment.packages) {
      for (const formats::Requirement& requirement : requirements_of(package, m_environment.python)) {
        if (requirement.name == m_move.name) {
          std::erase_if(ladder,
                        [&](const Release* release) { return !requirement.accepts(release->version); });
        }
      }
    }
    return ladder;
  }

  bool is_newer(const Release& release) const { return formats::is_older(*m_installed, release.version); }
  bool is_older(const Release& release) const {
    return formats::is_older(plan::public_version(release.version), *m_installed);
  }

  void add(const Release* release, double doubt) {
    if (release == nullptr || (m_installed && !is_newer(*release) && !is_older(*release))) {
      return;
    }
    if (m_installed && m_own_day && m_move.partner_day &&
        std::abs(*m_move.partner_day - *m_own_day) > k_days_to_adapt &&
        is_newer(*release) != (m_move.partner_day > m_own_day)) {
      doubt += k_wrong_direction_doubt;
    }
    double& known = m_doubts.emplace(release, doubt).first->second;
    known = std::min(known, doubt);
  }

  // The highest version that was out by then; or else the oldest that there is.
  static const Release* current_on(const Ladder& ladder, int day) {
    const auto found = std::find_if(ladder.rbegin(), ladder.rend(),
                                    [&](const Release* each) { return each->day && each->day <= day; });
    return found != ladder.rend() ? *found : ladder.front()->day ? ladder.front() : nullptr;
  }

  int first_guess_day() const {
    return *m_move.partner_day + (m_move.role == VersionMove::Role::importer ? k_days_to_adapt : 0);
  }

  void step_by_date(const Ladder& ladder, double doubt) {
    const int day = first_guess_day();
    // Other things break on a long way, so a nearer release is tried first.
    const double distance = m_own_day ? std::min(0.9, std::abs(day - *m_own_day) / 2200.0) : 0;
    add(current_on(ladder, day), doubt + distance);
    if (m_own_day) {
      add(current_on(ladder, (day + *m_own_day) / 2), doubt + 0.6);
      add(current_on(ladder, std::max(day, *m_own_day - 365)), doubt + 0.6);
      add(current_on(ladder, std::max(day, *m_own_day - 730)), doubt + 0.65);
    }
    for (const auto& [days, more] : {std::pair(90, 0.5), std::pair(270, 0.9), std::pair(730, 1.3)}) {
      add(current_on(ladder, day + days), doubt + more);
      add(current_on(ladder, day - days), doubt + more);
    }
  }

  // `away` starts beside the installed release.
  void step_by_position(const Ladder& away, double doubt) {
    constexpr std::size_t k_all_within = 12;
    for (std::size_t steps = 1; steps <= away.size(); ++steps) {
      if (std::has_single_bit(steps) || steps <= k_all_within || steps == away.size()) {
        add(away[steps - 1], doubt + 0.8 + 0.3 * std::log2(steps) + (std::has_single_bit(steps) ? 0 : 0.9));
      }
    }
  }

  void climb(const Ladder& ladder, double doubt) {
    if (ladder.empty()) {
      return;
    }
    if (m_move.partner_day) {
      step_by_date(ladder, doubt);
    }
    // A condition that names a bound knows where the trouble starts.
    const bool has_bound = any(m_move.conditions, [&](const formats::Requirement& condition) {
      return !condition.specifiers.empty() && !(m_installed && condition.accepts(*m_installed));
    });
    add(ladder.back(), doubt + (has_bound && (!m_installed || is_older(*ladder.back())) ? 0.1 : 0.9));
    if (!m_installed) {
      step_by_position({ladder.rbegin(), ladder.rend()}, doubt);
      return;
    }
    Ladder older = filtered(ladder, [&](const Release* release) { return is_older(*release); });
    std::reverse(older.begin(), older.end());
    step_by_position(older,
                     doubt + (m_move.partner_day || m_move.role == VersionMove::Role::provider ? 0 : 0.3));
    step_by_position(filtered(ladder, [&](const Release* release) { return is_newer(*release); }), doubt);
    const auto is_earlier_major = [&](const Release* release) {
      return formats::major_of(release->version) < formats::major_of(*m_installed);
    };
    if (const auto* last = first(older, is_earlier_major);
        last != nullptr && m_move.role == VersionMove::Role::provider) {
      add(*last, doubt + 0.3);
    }
  }

  Proposal proposal_for(const Release& release, double doubt) const {
    return {{{m_move.name, m_tools.change_to(m_environment, m_move.name, release.version)}},
            m_move.doubt + doubt,
            release.day};
  }

  // The importer's other releases may need much else to change. uv can find one that needs nothing.
  std::vector<Proposal> range_proposals(const Ladder& ladder) const {
    const Release* guess =
        m_move.partner_day && !ladder.empty() ? current_on(ladder, first_guess_day()) : nullptr;
    std::vector<Proposal> proposals;
    const auto add_range = [&](const Release& highest, const Release& lowest, double doubt) {
      Proposal& proposal = proposals.emplace_back(proposal_for(highest, doubt));
      proposal.changes.at(m_move.name).range = fmt::format(">={},<={}", lowest.version, highest.version);
    };
    const Ladder older =
        filtered(ladder, [&](const Release* each) { return each->wheel && is_older(*each); });
    const Ladder newer =
        filtered(ladder, [&](const Release* each) { return each->wheel && is_newer(*each); });
    // uv reads the metadata of each release in the range, which takes time.
    constexpr std::size_t k_longest_range = 30;
    for (const Ladder& side : {older, newer}) {
      const auto found = std::find(side.begin(), side.end(), guess);
      const std::size_t end = found != side.end() ? found - side.begin() + 1 : side.size();
      if (end > 1 && (found != side.end() || guess == nullptr || !m_doubts.contains(guess))) {
        add_range(*side[end - 1], *side[end - std::min(end, k_longest_range)],
                  found != side.end() ? 0.45 : 1);
      }
    }
    return proposals;
  }

  const VersionMove& m_move;
  const snapshot::Environment& m_environment;
  SearchTools& m_tools;
  std::optional<std::string> m_installed;
  std::optional<int> m_own_day;
  std::map<const Release*, double> m_doubts;
};

}  // namespace

std::vector<Proposal> propose_versions(const VersionMove& move, const snapshot::Environment& environment,
                                       SearchTools& tools, Strings& obstacles) {
  if (const auto reason = tools.kept.why_kept(move.name)) {
    add_once(obstacles, *reason);
    return {};
  }
  return VersionChooser(move, environment, tools).run(obstacles);
}

}  // namespace gpuready::repair
