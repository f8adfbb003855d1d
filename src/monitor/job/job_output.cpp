#include "monitor/job/job_output.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/machine_files.h"
#include "os/terminal.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

// Whether a shell with these arguments reads commands from the terminal, or is asked for job control.
bool is_interactive(const Strings& arguments) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    if (!word.starts_with('-') && !word.starts_with('+')) {
      return false;
    }
    const bool is_short = !word.starts_with("--");
    if (is_short && word.find_first_of("ims") != std::string::npos) {
      return true;
    }
    if (word == "--rcfile" || word == "--init-file" || (is_short && lower(word).ends_with('o'))) {
      ++i;
    }
  }
  return true;
}

// An interactive shell must not be relayed: it has job control only if its standard error is the controlling
// terminal. It may come after a wrapper, as in `env X=1 bash`.
bool starts_interactive_shell(const Strings& command) {
  const Strings shells{"sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh"};
  const Strings wrappers{"env",       "nice",        "taskset", "numactl", "sudo",       "srun", "salloc",
                         "apptainer", "singularity", "enroot",  "conda",   "micromamba", "uv",   "pixi"};
  for (auto word = command.begin(); word != command.end(); ++word) {
    const std::string name(file_name(*word));
    if (has(shells, name) && os::find_program(*word)) {
      return is_interactive({word + 1, command.end()}) && os::is_terminal(STDIN_FILENO);
    }
    // From the job's own program on, a shell's name is only an argument.
    if (word == command.begin() ? !has(wrappers, name) : matches_any({"python*", "*.py", "*.sh"}, name)) {
      break;
    }
  }
  return false;
}

// A relay would hide the errors of a stream that is already broken, and the boundaries between datagrams.
bool can_relay(int stream, const struct stat& status) {
  int type = 0;
  socklen_t size = sizeof type;
  const bool is_byte_stream =
      S_ISFIFO(status.st_mode) || os::is_terminal(stream) ||
      (getsockopt(stream, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM);
  pollfd broken{stream, 0, 0};
  return is_byte_stream && poll(&broken, 1, 0) == 0;
}

bool is_writable_stream(int stream) {
  return (fcntl(stream, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

}  // namespace

std::string JobOutputReader::Source::whole_lines(std::string_view bytes) {
  partial_line.append(bytes);
  // A progress bar ends its lines with a carriage return. One at the very end may be half of CRLF.
  const std::size_t last = partial_line.size() - (partial_line.ends_with('\r') ? 1 : 0);
  std::size_t whole = std::string_view(partial_line).substr(0, last).find_last_of("\r\n") + 1;
  if (partial_line.size() - whole > 65536) {
    whole = partial_line.size();
  }
  std::string text = partial_line.substr(0, whole);
  partial_line.erase(0, whole);
  return text;
}

std::vector<int> JobOutputReader::descriptors() const {
  std::vector<int> numbers{m_job_running.number()};
  for (const Source& source : m_sources) {
    append(numbers, source.file ? source.file->descriptors() : std::vector{source.copy.number()});
  }
  return numbers;
}

std::string JobOutputReader::read(double seconds) {
  std::vector<pollfd> waiting = mapped(m_sources, [](const Source& source) {
    return pollfd{source.file ? source.file->changes() : source.copy.number(), POLLIN, 0};
  });
  waiting.push_back({m_job_running.number(), POLLIN, 0});
  poll(waiting.data(), waiting.size(), m_more_in_files ? 0 : static_cast<int>(seconds * 1000));
  if (waiting.back().revents != 0) {
    m_job_running.close();
  }
  m_more_in_files = false;
  std::string text;
  for (std::size_t i = 0; i < m_sources.size(); ++i) {
    Source& source = m_sources[i];
    std::string bytes;
    if (source.file) {
      bytes = source.file->read_new();
      m_more_in_files = m_more_in_files || !bytes.empty();
    } else if (waiting[i].revents != 0) {
      bytes = os::read_some(source.copy.number());
      if (bytes.empty()) {
        source.copy.close();
      }
    }
    text += source.whole_lines(bytes);
  }
  return text;
}

bool JobOutputReader::has_ended() const {
  return !m_job_running && !any(m_sources, [](const Source& source) { return bool(source.copy); });
}

void JobOutputReader::read_rest(double seconds, const std::function<void(std::string_view)>& take) {
  constexpr std::int64_t k_tail_bytes = 1 << 20;
  for (Source& source : m_sources) {
    const auto read_for = [&](double time) {
      for (const double deadline = os::steady_seconds() + time; os::steady_seconds() < deadline;) {
        const std::string bytes = source.file->read_new();
        if (bytes.empty()) {
          return true;
        }
        take(source.whole_lines(bytes));
      }
      return false;
    };
    if (source.file && !read_for(seconds * 0.4)) {
      add_once(m_omissions, tr("the search for the cause left out the middle of the job's output"));
      source.file->skip_to_last(k_tail_bytes);
      read_for(seconds * 0.1);
    }
    if (!source.partial_line.empty()) {
      take(source.partial_line + "\n");
    }
  }
}

Strings JobOutputReader::omissions() const {
  Strings messages = m_omissions;
  if (any(m_sources, [](const Source& source) { return source.file && source.file->skipped_others(); })) {
    messages.push_back(
        tr("the search for the cause left out what others appended to the log meanwhile (`gpuready explain` "
           "reads it all)"));
  }
  return messages;
}

JobOutput::JobOutput(const Strings& command) {
  os::Pipe running = os::Pipe::open();
  m_job_running = std::move(running.write_end);
  m_reader.m_job_running = std::move(running.read_end);
  // If both streams have one destination, one relay serves both and keeps their order.
  const bool together =
      os::identity_of_descriptor(STDOUT_FILENO) == os::identity_of_descriptor(STDERR_FILENO) &&
      is_writable_stream(STDOUT_FILENO) == is_writable_stream(STDERR_FILENO);
  const bool has_output =
      try_capture(together ? std::vector{STDOUT_FILENO, STDERR_FILENO} : std::vector{STDOUT_FILENO}, command);
  const bool has_errors = together ? has_output : try_capture({STDERR_FILENO}, command);
  if (!has_output) {
    m_reader.m_omissions.push_back(tr("the search for the cause left out the job's standard output"));
  }
  if (!has_errors) {
    m_reader.m_omissions.push_back(tr("the search for the cause left out the job's standard error"));
  }
}

bool JobOutput::try_capture(const std::vector<int>& streams, const Strings& command) {
  const int stream = streams.front();
  struct stat status {};
  if (fstat(stream, &status) != 0 || !is_writable_stream(stream)) {
    return false;
  }
  if (S_ISREG(status.st_mode)) {
    auto file = FileFollower::open(streams);
    if (!file) {
      return false;
    }
    m_reader.m_sources.push_back({.file = std::move(file)});
    return true;
  }
  if (!can_relay(stream, status) || (os::is_terminal(stream) && starts_interactive_shell(command))) {
    return false;
  }
  os::Pipe copy = os::Pipe::open();
  auto relay = OutputRelay::open(stream, std::move(copy.write_end));
  if (!relay) {
    return false;
  }
  for (const int relayed : streams) {
    m_job_descriptors.at(relayed) = relay->job_descriptor();
  }
  m_relays.push_back(std::move(*relay));
  m_reader.m_sources.push_back({.copy = std::move(copy.read_end)});
  return true;
}

void JobOutput::close_job_descriptors() {
  for (OutputRelay& relay : m_relays) {
    relay.close_job_descriptor();
  }
  m_job_descriptors = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
}

void JobOutput::ask_to_drain() {
  m_job_running.close();
  for (OutputRelay& relay : m_relays) {
    relay.ask_to_drain();
  }
}

}  // namespace gpuready::monitor
