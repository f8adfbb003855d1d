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

  void number_by_variables() {
    for (ProcessFacts* process : m_processes) {
      ProcessFacts* parent = parent_of(*process);
      if (process->launched_as || process->is_worker || !process->variables || parent == nullptr) {
        continue;
      }
      ProcessFacts* python = python_ancestor(*process);
      // A shell may stand between the launcher and Python.
      if (process->is_python) {
        parent = python != nullptr ? python : m_processes.front();
      }
      process->launched_as = changed_number(*process, parent);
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

  // Lightning's first rank starts the others, and gives them only LOCAL_RANK.
  bool is_first_rank(const ProcessFacts& parent) const {
    const auto children = filtered(m_processes, [&](const ProcessFacts* process) {
      return process->parent == parent.pid && process->launched_as;
    });
    return parent.is_python && !parent.is_launcher && !children.empty() &&
           all(children, [](const ProcessFacts* child) {
             return child->launched_as > 0 && child->variables && child->variables->contains("LOCAL_RANK") &&
                    !child->variables->contains("RANK");
           });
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
