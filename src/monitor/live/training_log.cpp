#include "monitor/live/training_log.h"

#include <cmath>
#include <cstdlib>

#include "catalog/cause_ids.h"
#include "util/message.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::monitor {
namespace {

// Beyond this many bytes in a second, only the lines that may have a loss are read.
constexpr std::size_t k_bytes_read_in_full = 1 << 20;
constexpr std::size_t k_longest_log_line = 4096;
constexpr std::size_t k_most_losses = 16;
constexpr double k_largest_plotted_loss = 1e30;
// A loss scaler halves its scale at each overflow, so it has run out of room well before this.
constexpr int k_most_skipped_steps = 40;

bool is_name_character(char c) {
  return is_alphanumeric(c) || c == '_';
}

// The text after the punctuation that stands between a name and its value. Empty if there is none.
std::string_view value_after(std::string_view rest) {
  const std::size_t length = std::min(rest.find_first_not_of(" \t:='\"#[("), rest.size());
  // A comparison is source code, as a traceback quotes it.
  if (contains(rest.substr(0, length), "==")) {
    return "";
  }
  rest.remove_prefix(length);
  for (const std::string_view filler : {"is ", "tensor(", "np.float32(", "np.float64("}) {
    consume_prefix(rest, filler);
  }
  return length > 0 ? rest : "";
}

// The whole number after `name`. One with a fraction or a unit is a measure, and not a count.
std::optional<std::int64_t> count_named(std::string_view text, std::string_view name) {
  for (std::size_t at = text.find(name); at != std::string_view::npos; at = text.find(name, at + 1)) {
    const std::string_view value = value_after(text.substr(at + name.size()));
    const std::string_view digits = leading_digits(value);
    const std::string_view rest = value.substr(digits.size());
    const bool is_measure = (!rest.empty() && (is_letter(rest[0]) || rest[0] == '%')) ||
                            (rest.size() > 1 && rest[0] == '.' && is_digit(rest[1]));
    if ((at == 0 || !is_name_character(text[at - 1])) && !digits.empty() && !is_measure) {
      return parse_integer(digits);
    }
  }
  return std::nullopt;
}

std::optional<double> number_at(std::string_view text) {
  const std::string start(text.substr(0, 32));
  char* end = nullptr;
  const double number = std::strtod(start.c_str(), &end);
  // "info" and "nano" are words.
  return end == start.c_str() || is_name_character(*end) ? std::nullopt : std::optional(number);
}

// The name of the loss at `at`, with the word before it if that is part of the name.
std::string loss_name(std::string_view text, std::size_t at, std::size_t end) {
  const auto start_of_word = [&](std::size_t position) {
    while (position > 0 && (is_name_character(text[position - 1]) || text[position - 1] == '/')) {
      --position;
    }
    return position;
  };
  std::size_t start = start_of_word(at);
  if (start == at && at > 1 && text[at - 1] == ' ' && is_letter(text[at - 2])) {
    const std::size_t before = start_of_word(at - 1);
    const std::string_view word = text.substr(before, at - 1 - before);
    // The word may be the value of something else, as in "grad nan loss nan".
    start = word == "nan" || word == "inf" || is_digit(word.front()) ? start : before;
  }
  return std::string(text.substr(start, end - start));
}

}  // namespace

std::optional<std::int64_t> TrainingLog::step_in(std::string_view text) const {
  for (const std::string& name : m_knowledge.step_names) {
    if (const auto step = count_named(text, name)) {
      return step;
    }
  }
  return std::nullopt;
}

// tqdm draws "title:  10%|##   | 12/120 [00:01<00:09".
std::optional<std::int64_t> TrainingLog::bar_step_in(std::string_view text) const {
  const auto [head, rest] = split_once(text, "%|");
  const std::string_view title = trim(head.substr(0, head.find_last_not_of("0123456789") + 1));
  if (rest.empty() || !matches_any(m_knowledge.bar_titles, title)) {
    return std::nullopt;
  }
  return parse_integer(trim(text_between(rest, "|", "/")));
}

void TrainingLog::add_value(const std::string& name, double value, BadRun if_bad) {
  if (matches_any(m_knowledge.other_losses, name) ||
      (m_losses.size() >= k_most_losses && !m_losses.contains(name))) {
    return;
  }
  const auto [entry, is_new] = m_losses.try_emplace(name);
  Loss& loss = entry->second;
  if (is_new) {
    loss.order = m_losses.size() + (matches_any(m_knowledge.main_losses, name) ? 0 : k_most_losses);
  }
  if (std::isfinite(value)) {
    loss.last_finite = value;
    loss.bad.reset();
    loss.history.add(if_bad.first_time, std::clamp(value, -k_largest_plotted_loss, k_largest_plotted_loss));
    return;
  }
  const auto step = if_bad.is_step_exact ? if_bad.first_step : std::nullopt;
  if (!loss.bad) {
    loss.bad = std::move(if_bad);
  }
  if (std::exchange(loss.bad->last_step, step) != step || !step) {
    ++loss.bad->values;
  }
  add_once(m_just_bad, name);
}

void TrainingLog::add_line(std::string_view line, double time) {
  const std::string plain = without_escapes(line.substr(0, k_longest_log_line));
  const std::string lowered = lower(plain);
  const std::string_view text = lowered;
  const auto own_step = step_in(text);
  const auto bar_step = bar_step_in(text);
  const auto step = own_step ? own_step : bar_step;
  const TrainingPosition position{count_named(text, "epoch").value_or(m_position.epoch),
                                  step.value_or(m_position.step)};
  if (std::exchange(m_position, position) != position) {
    m_last_step_time = time;
  }
  const Strings bad_before = std::exchange(m_just_bad, {});
  for (const std::string& name : bad_before) {
    // tqdm draws its bar again after a line that is printed through it, and only then is it up to date.
    if (BadRun& bad = *m_losses.at(name).bad; bad.values == 1 && !bad.is_step_exact && bar_step) {
      bad.first_step = bar_step;
    }
  }
  for (std::size_t at = text.find("loss"); at != std::string_view::npos; at = text.find("loss", at + 1)) {
    const std::size_t end = at + 4 + (text.substr(at + 4).starts_with("_step") ? 5 : 0);
    auto value = number_at(value_after(text.substr(end)));
    // transformers prints 0 in place of a loss that is not finite. Its gradients then are not either.
    const auto gradients = number_at(value_after(split_once(text, "grad_norm").second));
    if (value == 0 && gradients && !std::isfinite(*gradients)) {
      value = gradients;
    }
    if (value) {
      const auto known_step = m_position.step >= 0 ? std::optional(m_position.step) : std::nullopt;
      add_value(loss_name(text, at, end), *value,
                {std::string(trim(plain).substr(0, 300)), known_step, step.has_value(), time});
    }
  }
  if (any(m_knowledge.skip_words, [&](const std::string& word) { return contains(text, word); })) {
    for (const std::string& name : m_just_bad.empty() ? bad_before : std::exchange(m_just_bad, {})) {
      if (auto& bad = m_losses.at(name).bad) {
        bad->skipped = std::min(bad->skipped + 1, bad->values);
      }
    }
  }
  std::erase_if(m_just_bad, [&](const std::string& name) { return !m_losses.at(name).bad; });
}

void TrainingLog::add(std::string_view text, double time) {
  if (text.empty()) {
    return;
  }
  m_last_output_time = time;
  if (time > m_budget_time + 1) {
    m_budget_time = time;
    m_budget = k_bytes_read_in_full;
  }
  while (!text.empty()) {
    if (m_budget == 0) {
      const std::size_t found = text.find("oss");
      if (found == std::string_view::npos) {
        return;
      }
      text.remove_prefix(text.find_last_of("\r\n", found) + 1);
    }
    const std::size_t length = std::min(text.find_first_of("\r\n"), text.size() - 1) + 1;
    if (!trim(text.substr(0, length)).empty()) {
      add_line(text.substr(0, length), time);
    }
    m_budget -= std::min(m_budget, length);
    text.remove_prefix(length);
  }
}

std::optional<TrainingPosition> TrainingLog::position() const {
  return m_position == TrainingPosition() ? std::nullopt : std::optional(m_position);
}

const TrainingLog::Loss* TrainingLog::main_loss() const {
  const auto found = std::min_element(m_losses.begin(), m_losses.end(), [](const auto& a, const auto& b) {
    return a.second.order < b.second.order;
  });
  return found == m_losses.end() ? nullptr : &found->second;
}

std::optional<report::Finding> TrainingLog::judge_loss(Stage stage) const {
  const Loss* loss = main_loss();
  if (loss == nullptr || !loss->bad) {
    return std::nullopt;
  }
  const BadRun& bad = *loss->bad;
  const int least = stage == Stage::ended ? 1 + static_cast<int>(!loss->last_finite && !bad.first_step) : 5;
  const bool has_stayed = bad.values >= (bad.skipped > 0 ? k_most_skipped_steps : least) &&
                          (stage != Stage::running || m_last_output_time >= bad.first_time + 10);
  if (!has_stayed) {
    return std::nullopt;
  }
  report::Finding finding{cause::loss_not_finite, report::Severity::error, tr("the job's output")};
  if (!bad.first_step) {
    finding.summary = tr("The loss became NaN or infinite after {duration}, and stayed so.",
                         report::duration_text(bad.first_time));
  } else if (bad.is_step_exact) {
    finding.summary = tr("The loss became NaN or infinite at step {step}, and stayed so.", *bad.first_step);
  } else {
    finding.summary =
        tr("The loss became NaN or infinite at about step {step}, and stayed so.", *bad.first_step);
  }
  finding.evidence.push_back(tr("The first such line: {line}", bad.first_line));
  if (loss->last_finite) {
    finding.evidence.push_back(tr("The last finite loss was {loss:g}", *loss->last_finite));
  }
  return finding;
}

std::optional<report::Chart> TrainingLog::loss_chart() const {
  const auto* entry = first(m_losses, [&](const auto& one) { return &one.second == main_loss(); });
  if (entry == nullptr || !entry->second.last_finite) {
    return std::nullopt;
  }
  return report::Chart{
      tr("Loss"), tr("as the job printed it"), {}, {{entry->first, entry->second.history.points()}}};
}

}  // namespace gpuready::monitor
