#include "monitor/live/descriptions.h"

#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

constexpr std::size_t k_most_described_groups = 6;
constexpr std::size_t k_most_described_callers = 3;

std::string frame_text(const Frame& frame) {
  return tr("{file}:{line} in {function}", frame.file, frame.line, frame.function);
}

std::string describe_group(const RankList& group) {
  const RankState& rank = *group.front();
  const std::string numbers = numbers_text(numbers_of(group));
  if (rank.process.state == RunState::ended) {
    return tr_plural("Rank {ranks} has ended", "Ranks {ranks} have ended", group.size(), numbers);
  }
  const auto place = place_of(rank);
  if (!place && rank.process.state == RunState::running) {
    return tr_plural("Rank {ranks} is running", "Ranks {ranks} are running", group.size(), numbers);
  }
  if (!place && rank.process.kernel_wait.empty()) {
    return tr_plural("Rank {ranks} is not running", "Ranks {ranks} are not running", group.size(), numbers);
  }
  if (!place) {
    return tr_plural("Rank {ranks} sleeps in the kernel, in {function}",
                     "Ranks {ranks} sleep in the kernel, in {function}", group.size(), numbers,
                     rank.process.kernel_wait);
  }
  if (is_wait_for_ranks(rank.process.wait)) {
    return tr_plural("Rank {ranks} waits at {place}", "Ranks {ranks} wait at {place}", group.size(), numbers,
                     place_text(*place));
  }
  return tr_plural("Rank {ranks} is at {place}", "Ranks {ranks} are at {place}", group.size(), numbers,
                   place_text(*place));
}

// Paths may differ between machines, so functions and lines stand for a place.
std::string place_key(const RankState& rank) {
  if (rank.process.state == RunState::ended) {
    return "";
  }
  std::string key = fmt::format("{}:", rank.process.stack.empty() ? rank.process.kernel_wait : "");
  const auto add_frames = [&](const ProcessState& process) {
    for (const Frame& frame : process.stack) {
      key += frame.own || !rank.process.place ? fmt::format("{}:{}:", frame.function, frame.line) : "";
    }
  };
  add_frames(rank.process);
  if (rank.worker) {
    add_frames(*rank.worker);
  }
  return key + std::string(name_of(rank.process.wait));
}

void describe_process(const ProcessState& process, Strings& sentences) {
  if (!process.stack.empty() && !process.stack.front().own) {
    sentences.push_back(tr("Its innermost call is at {place}", frame_text(process.stack.front())));
  }
  const auto own = filtered(process.stack, std::mem_fn(&Frame::own));
  for (std::size_t i = 1; i < std::min(own.size(), 1 + k_most_described_callers); ++i) {
    sentences.push_back(tr("It came there from {place}", frame_text(own[i])));
  }
}

}  // namespace

std::string numbers_text(std::vector<int> numbers) {
  std::sort(numbers.begin(), numbers.end());
  Strings parts;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    std::size_t last = i;
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) {
      ++last;
    }
    const bool is_range = last >= i + 2;
    parts.push_back(is_range ? fmt::format("{}-{}", numbers[i], numbers[last]) : std::to_string(numbers[i]));
    i = is_range ? last : i;
  }
  return format_list(parts, 8);
}

std::vector<int> numbers_of(const RankList& ranks) {
  return mapped(ranks, std::mem_fn(&RankState::rank));
}

std::string subject_of(const RankList& ranks, const JobState& job) {
  const std::string numbers = numbers_text(numbers_of(ranks));
  const std::string& host = ranks.front()->host;
  if (any(job.nodes, [&](const NodeState& node) { return node.host != host; }) &&
      all(ranks, [&](const RankState* rank) { return rank->host == host; })) {
    return tr_plural("rank {ranks} on {host}", "ranks {ranks} on {host}", ranks.size(), numbers, host);
  }
  return tr_plural("rank {ranks}", "ranks {ranks}", ranks.size(), numbers);
}

std::string place_text(const Place& place) {
  return place.source.empty() ? frame_text(place.frame)
                              : fmt::format("{}: `{}`", frame_text(place.frame), place.source);
}

report::Location location_of(const Place& place) {
  return {place.frame.file, place.frame.line};
}

std::optional<Place> place_of(const RankState& rank) {
  // Code that a child got as text is in no file that the user could open.
  if (rank.worker && rank.worker->place &&
      (!rank.worker->place->frame.file.starts_with('<') || !rank.process.place ||
       rank.worker->task == Task::loading)) {
    return rank.worker->place;
  }
  if (rank.process.place || rank.process.stack.empty()) {
    return rank.process.place;
  }
  return Place{rank.process.stack.front()};
}

std::vector<RankList> group_by_place(const RankList& ranks) {
  std::map<std::string, std::size_t> positions;
  std::vector<RankList> groups;
  for (const RankState* rank : ranks) {
    const auto [entry, is_new] = positions.try_emplace(place_key(*rank), groups.size());
    if (is_new) {
      groups.emplace_back();
    }
    groups[entry->second].push_back(rank);
  }
  return groups;
}

Strings describe_places(const RankList& ranks) {
  std::vector<RankList> groups = group_by_place(ranks);
  const std::size_t left_out = groups.size() - std::min(groups.size(), k_most_described_groups);
  groups.resize(groups.size() - left_out);
  Strings sentences = mapped(groups, describe_group);
  if (left_out > 0) {
    sentences.push_back(tr_plural("Other ranks are at {count} more place",
                                  "Other ranks are at {count} more places", left_out));
  }
  return sentences;
}

Strings describe_stack(const RankState& rank) {
  if (rank.process.state == RunState::ended) {
    const auto place = place_of(rank);
    return place ? Strings{tr("Rank {rank} was last seen at {place}", rank.rank, place_text(*place))}
                 : Strings();
  }
  Strings sentences{describe_group({&rank})};
  if (rank.worker) {
    describe_process(*rank.worker, sentences);
    if (rank.process.place && rank.worker->place) {
      sentences.push_back(tr("That is in its worker, process {pid}. The rank waits for it at {place}",
                             rank.worker->pid, place_text(*rank.process.place)));
    }
  } else {
    describe_process(rank.process, sentences);
  }
  if (!rank.process.why_unread.empty()) {
    sentences.push_back(tr("Its line is not known, because {reason}", rank.process.why_unread));
  }
  return sentences;
}

}  // namespace gpuready::monitor
