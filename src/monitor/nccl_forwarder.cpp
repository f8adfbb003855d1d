#include "monitor/nccl_forwarder.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "monitor/nccl_log_reader.h"
#include "os/file_writing.h"
#include "os/terminal.h"
#include "os/user.h"
#include "os/variables.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

constexpr std::string_view k_nccl_file_name = "nccl.%h.%p.log";

// Whether NCCL's configuration files set NCCL_DEBUG. Our variable must not override them.
bool is_debugging_configured(const os::VariableChanges& variables) {
  const Strings files{
      os::variable_after(variables, "NCCL_CONF_FILE").value_or(os::expand_home("~/.nccl.conf")),
      "/etc/nccl.conf"};
  return any(files, [](const std::string& file) {
    return contains("\n" + os::read_text(file).value_or(""), "\nNCCL_DEBUG=");
  });
}

// Whether a process, given as /proc/PID, may still log into `folder`.
bool may_write_in(const std::string& process, const std::string& folder) {
  const auto variables = os::read_bytes(process + "/environ");
  if (!variables || contains(*variables, "NCCL_DEBUG_FILE=" + folder)) {
    return variables.has_value();
  }
  // In the middle of exec, a process has a program but neither arguments nor variables.
  if (variables->empty() && os::link_target(process + "/exe") && os::read_bytes(process + "/cmdline") == "") {
    return true;
  }
  // setproctitle() overwrites the variables, so look at the open files too.
  return !os::names_in(folder).empty() && any(os::names_in(process + "/fd"), [&](const std::string& number) {
    return contains(os::link_target(fmt::format("{}/fd/{}", process, number)).value_or(""),
                    file_name(folder));
  });
}

Strings processes_writing_in(const std::string& folder) {
  Strings found;
  // One pass can miss a process that forks and exits meanwhile.
  for (int pass = 0; pass < 2 && found.empty(); ++pass) {
    for (const std::string& name : os::names_in("/proc")) {
      if (parse_integer(name) && may_write_in("/proc/" + name, folder)) {
        found.push_back("/proc/" + name);
      }
    }
  }
  return found;
}

void print_nccl_warnings(NcclLogReader& files) {
  for (std::string text = files.read_new(); !text.empty(); text = files.read_new()) {
    for (const std::string_view line : lines(text)) {
      if (!line.empty() && !contains(line, "NCCL version ")) {
        os::print_to_stderr(line);
      }
    }
  }
}

// The reader of a pipe or terminal waits until every writer has closed it, so we close it when the job has.
void close_stderr_unless_used_by(const Strings& processes) {
  struct stat status {};
  const auto ours = os::identity_of_descriptor(STDERR_FILENO);
  const bool used = any(processes, [&](const std::string& process) {
    return os::identity_of(process + "/fd/2") == ours || os::identity_of(process + "/fd/1") == ours;
  });
  if (!used && fstat(STDERR_FILENO, &status) == 0 && !S_ISREG(status.st_mode)) {
    os::discard_stream(STDERR_FILENO);
  }
}

void forward_nccl_warnings(const std::string& folder, os::Descriptor control) {
  constexpr int k_interval_milliseconds = 250;
  NcclLogReader files(join_path(folder, k_nccl_file_name), NcclLogReader::OldFiles::read);
  while (!os::wait_for_input(control.number(), k_interval_milliseconds / 1000.0)) {
    print_nccl_warnings(files);
  }
  for (Strings writers = processes_writing_in(folder); !writers.empty();) {
    print_nccl_warnings(files);
    close_stderr_unless_used_by(writers);
    control.close();
    poll(nullptr, 0, k_interval_milliseconds);
    if (!all(writers, [&](const std::string& process) { return may_write_in(process, folder); })) {
      writers = processes_writing_in(folder);
    }
  }
  print_nccl_warnings(files);
  os::discard_stream(STDERR_FILENO);
  os::remove_tree(folder);
}

}  // namespace

NcclForwarder::NcclForwarder(os::VariableChanges& variables, int job_errors) {
  const std::string level = lower(os::variable_after(variables, "NCCL_DEBUG").value_or(""));
  if (level != "version" && (!level.empty() || is_debugging_configured(variables))) {
    return;
  }
  if (level.empty() && os::variable_after(variables, "NCCL_DEBUG_FILE").value_or("").empty()) {
    auto folder = os::TemporaryFolder::create();
    if (!folder) {
      return;
    }
    m_folder = folder->path();
    start(job_errors);
    if (!m_helper) {
      return;
    }
    folder->keep();
    variables["NCCL_DEBUG_FILE"] = join_path(m_folder, k_nccl_file_name);
  }
  variables["NCCL_DEBUG"] = "WARN";
}

void NcclForwarder::start(int errors) {
  os::Pipe control = os::Pipe::open_socket_pair();
  const auto forward = [&] {
    // Leave the process group, so that the last warnings are copied even if the whole group is killed.
    setsid();
    os::write_all(control.write_end.number(), "ready");
    std::ignore = chdir("/");
    if (errors != STDERR_FILENO) {
      dup2(errors, STDERR_FILENO);
      close(errors);
    }
    forward_nccl_warnings(m_folder, std::move(control.write_end));
  };
  m_helper = os::Process();
  if (control.read_end) {
    m_helper = os::Process::fork_helper("job-nccl", {errors, control.write_end.number()}, forward,
                                        os::Lifetime::outlives_parent);
  }
  m_control = m_helper ? std::move(control.read_end) : os::Descriptor();
  control.write_end.close();
  if (os::wait_for_input(m_control.number(), 5)) {
    os::read_some(m_control.number());
  }
}

int NcclForwarder::ask_to_flush() {
  // If the helper was killed, start another. It repeats the earlier warnings, but loses none.
  if (m_control && os::wait_for_input(m_control.number(), 0)) {
    start(STDERR_FILENO);
  }
  shutdown(m_control.number(), SHUT_WR);
  return m_control.number();
}

}  // namespace gpuready::monitor
