#include "monitor/stacks/memory_access.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "os/machine_files.h"

namespace gpuready::monitor {
namespace {

// An answer, with room for one descriptor beside it.
struct MemoryAnswer {
  MemoryAnswer() = default;
  MemoryAnswer(const MemoryAnswer&) = delete;

  struct {
    int pid = 0;
    int error = 0;
  } body;
  iovec bytes{&body, sizeof body};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{
      .msg_iov = &bytes, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

os::Descriptor open_memory_file(int pid) {
  return os::Descriptor(open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDONLY | O_CLOEXEC));
}

tl::unexpected<MemoryRefusal> memory_refusal(int error) {
  const std::int64_t scope = os::MachineFiles().number("/proc/sys/kernel/yama/ptrace_scope").value_or(0);
  const char* reason = std::strerror(error);
  return tl::unexpected(MemoryRefusal{
      scope > 0 && (error == EACCES || error == EPERM)
          ? tr("reading its memory was refused ({reason}), and kernel.yama.ptrace_scope is {scope}", reason,
               scope)
          : tr("reading its memory was refused ({reason})", reason)});
}

}  // namespace

OpenedMemory open_memory(int pid) {
  os::Descriptor memory = open_memory_file(pid);
  if (!memory) {
    return memory_refusal(errno);
  }
  return memory;
}

OpenedMemory ask_for_memory(int socket, int pid) {
  const bool asked = send(socket, &pid, sizeof pid, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof pid;
  while (asked && os::wait_for_input(socket, 0.5)) {
    MemoryAnswer answer;
    if (recvmsg(socket, &answer.message, MSG_CMSG_CLOEXEC) != sizeof answer.body) {
      break;
    }
    int number = -1;
    if (const cmsghdr* header = CMSG_FIRSTHDR(&answer.message)) {
      std::memcpy(&number, CMSG_DATA(header), sizeof number);
    }
    os::Descriptor memory(number);
    // Any other answer is a late one to an earlier request.
    if (answer.body.pid == pid && memory) {
      return memory;
    }
    if (answer.body.pid == pid) {
      return memory_refusal(answer.body.error != 0 ? answer.body.error : EMFILE);
    }
  }
  return tl::unexpected(MemoryRefusal{tr("gpuready's main process did not answer"), false});
}

bool answer_memory_request(int socket) {
  MemoryAnswer answer;
  if (recv(socket, &answer.body.pid, sizeof answer.body.pid, MSG_DONTWAIT) != sizeof answer.body.pid) {
    return false;
  }
  const os::Descriptor memory = open_memory_file(answer.body.pid);
  if (memory) {
    const int number = memory.number();
    cmsghdr* header = CMSG_FIRSTHDR(&answer.message);
    header->cmsg_len = CMSG_LEN(sizeof number);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), &number, sizeof number);
  } else {
    answer.body.error = errno;
    answer.message.msg_controllen = 0;
  }
  sendmsg(socket, &answer.message, MSG_NOSIGNAL | MSG_DONTWAIT);
  return true;
}

}  // namespace gpuready::monitor
