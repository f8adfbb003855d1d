// A launcher gives each rank its number in a variable, but a rank's workers inherit that, and so does the
// launcher itself from a scheduler. So a rank is a process in which the number first appears or changes.
// torch.multiprocessing sets no variable, and its ranks are known by their stacks.
#include "monitor/live/rank_roles.h"

#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

class RoleFinder {
public:
  RoleFinder(const std::vector<ProcessFacts*>& processes, const LiveKnowledge& knowledge)
      : m_processes(processes), m_knowledge(knowledge) {
    for (ProcessFacts* process : processes) {
      m_by_pid[process->pid] = process;
    }
  }

  std::vector<RankRole> find() {
    number_by_variables();
    if (!any(m_processes,
             [](const ProcessFacts* process) { return process->launched_as && process->is_python; })) {
      number_by_stacks();
    }
    mark_launchers();
    std::vector<RankRole> roles;
    for (const ProcessFacts* process : m_processes) {
      if (process->launched_as && !process->is_launcher) {
        roles.push_back({process->pid, *process->launched_as, true, process->trains});
      }
    }
    return roles.empty() ? plain_programs() : roles;
  }

private:
  ProcessFacts* parent_of(const ProcessFacts& process) const { return mapped_or(m_by_pid, process.parent); }

  ProcessFacts* python_ancestor(const ProcessFacts& process) const {
    ProcessFacts* ancestor = parent_of(process);
    while (ancestor != nullptr && !ancestor->is_python) {
      ancestor = parent_of(*ancestor);
    }
    return ancestor;
  }

  std::optional<int> changed_number(const ProcessFacts& process, const ProcessFacts* before) const {
    const Variables inherited = before != nullptr ? before->variables.value_or(Variables()) : Variables();
    return first_number(*process.variables,
                        filtered(m_knowledge.rank_variables, [&](const std::string& name) {
                          return mapped_or(*process.variables, name) != mapped_or(inherited, name);
                        }));
  }

  std::optional<int> new_number(const ProcessFacts& process) const {
    const ProcessFacts* before = parent_of(process);
    if (process.is_worker || !process.variables || before == nullptr) {
      return std::nullopt;
    }
    // A shell may stand between the launcher and Python.
    if (process.is_python) {
      const ProcessFacts* python = python_ancestor(process);
      before = python != nullptr ? python : m_processes.front();
    }
    return changed_number(process, before);
  }

  // Lightning's first rank starts the others, and gives them only LOCAL_RANK.
  static bool is_started_by_first_rank(const ProcessFacts& process) {
    return process.variables && first_number(*process.variables, {"LOCAL_RANK"}) > 0 &&
           !process.variables->contains("RANK");
  }

  // A script often sets RANK for itself, and then its loggers, compilers and loaders inherit that.
  bool was_launched_by(const ProcessFacts& process, const ProcessFacts& python) const {
    if (python.is_known_launcher || python.is_launcher ||
        (is_started_by_first_rank(process) && inherited_number(python).value_or(0) == 0)) {
      return true;
    }
    const bool has_other_ranks = any(m_processes, [&](const ProcessFacts* other) {
      return python_ancestor(*other) == &python && new_number(*other) &&
             new_number(*other) != new_number(process);
    });
    const bool was_given_local_size =
        first_number(*process.variables, m_knowledge.local_size_variables) &&
        !first_number(python.variables.value_or(Variables()), m_knowledge.local_size_variables);
    const bool is_part_of_larger_job = !inherited_number(python) && python_ancestor(python) == nullptr &&
                                       first_number(*process.variables, m_knowledge.size_variables) > 1;
    return !python.trains &&
           (process.trains || has_other_ranks || was_given_local_size || is_part_of_larger_job);
  }

  void number_by_variables() {
    for (ProcessFacts* process : m_processes) {
      const auto number = process->launched_as ? std::nullopt : new_number(*process);
      const ProcessFacts* python = python_ancestor(*process);
      if (number && (python == nullptr || was_launched_by(*process, *python))) {
        process->launched_as = number;
      }
    }
  }

  // The siblings of a process that trains are ranks too, in the order in which they were started. Where
  // nothing may be read, being one of several Python children must do.
  void number_by_stacks() {
    for (const ProcessFacts* parent : m_processes) {
      const auto children = filtered(m_processes, [&](const ProcessFacts* process) {
        return process->is_python && !process->is_worker && python_ancestor(*process) == parent;
      });
      const bool are_hidden =
          children.size() > 1 && all(children, [](const ProcessFacts* child) { return !child->variables; });
      if (!parent->trains && (are_hidden || any(children, std::mem_fn(&ProcessFacts::trains)))) {
        // Under a scheduler, a single child stands for its parent.
        int rank = children.size() == 1 ? inherited_number(*parent).value_or(0) : 0;
        for (ProcessFacts* child : children) {
          child->launched_as = rank++;
        }
        return;
      }
    }
  }

  bool is_first_rank(const ProcessFacts& parent) const {
    const auto children = filtered(m_processes, [&](const ProcessFacts* process) {
      return process->parent == parent.pid && process->launched_as;
    });
    return parent.is_python && !parent.is_launcher && !children.empty() &&
           all(children, [](const ProcessFacts* child) { return is_started_by_first_rank(*child); });
  }

  void mark_launchers() {
    for (const ProcessFacts* process : m_processes) {
      if (!process->launched_as) {
        continue;
      }
      for (ProcessFacts* ancestor = parent_of(*process); ancestor != nullptr;
           ancestor = parent_of(*ancestor)) {
        if (is_first_rank(*ancestor)) {
          ancestor->launched_as = 0;
        } else {
          ancestor->is_launcher = true;
        }
      }
    }
  }

  std::optional<int> inherited_number(const ProcessFacts& process) const {
    return first_number(process.variables.value_or(Variables()), m_knowledge.rank_variables);
  }

  std::vector<RankRole> plain_programs() const {
    const auto programs = filtered(m_processes, [&](const ProcessFacts* process) {
      return process->is_python && !process->is_launcher && !process->is_worker &&
             python_ancestor(*process) == nullptr;
    });
    std::vector<RankRole> roles;
    roles.reserve(programs.size());
    for (const ProcessFacts* program : programs) {
      roles.push_back({program->pid, inherited_number(*program).value_or(static_cast<int>(roles.size())),
                       false, program->trains});
    }
    return roles;
  }

  const std::vector<ProcessFacts*>& m_processes;
  const LiveKnowledge& m_knowledge;
  std::map<int, ProcessFacts*> m_by_pid;
};

}  // namespace

std::optional<int> first_number(const Variables& variables, const Strings& names) {
  constexpr std::int64_t k_most_ranks = 1 << 20;
  for (const std::string& name : names) {
    if (const auto number = parse_integer(mapped_or(variables, name));
        number >= 0 && number <= k_most_ranks) {
      return static_cast<int>(*number);
    }
  }
  return std::nullopt;
}

std::vector<RankRole> assign_ranks(const std::vector<ProcessFacts*>& processes,
                                   const LiveKnowledge& knowledge) {
  return RoleFinder(processes, knowledge).find();
}

}  // namespace gpuready::monitor
