"""Kills gpuready, or fills its disk, at a chosen step."""

import random
import subprocess

from support.environments import write
from support.program import BINARY

# Counts the calls that change a file, in gpuready and all its children. Call number STOP_AT kills the whole
# process group or, with FULL_DISK, is the first of the calls that fail for lack of room.
SABOTAGE = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_refused(const char *path, int needs_room) {
  char whole[8192] = "";
  if (path[0] != '/' && getcwd(whole, 4096)) strcat(whole, "/");
  strncat(whole, path, 4000);
  if (strncmp(whole, getenv("WATCHED"), strlen(getenv("WATCHED")))) return 0;
  int counter = syscall(SYS_openat, AT_FDCWD, getenv("COUNTER"), O_WRONLY | O_APPEND);
  syscall(SYS_write, counter, ".", 1);
  long step = lseek(counter, 0, SEEK_CUR);
  close(counter);
  if (step < atol(getenv("STOP_AT"))) return 0;
  if (!getenv("FULL_DISK")) kill(0, SIGKILL);
  errno = ENOSPC;
  return needs_room;
}

static const char *path_of(int descriptor, char *path) {
  char link[64];
  sprintf(link, "/proc/self/fd/%d", descriptor);
  path[readlink(link, path, 4000) > 0 ? strlen(path) : 0] = 0;
  return path[0] == '/' ? path : "/";
}

#define WRAP(type, name, parameters, arguments, refused) \
  type name parameters { \
    char path_text[4096] = ""; \
    return (refused) ? -1 : ((type(*) parameters)dlsym(RTLD_NEXT, #name)) arguments; \
  }
WRAP(ssize_t, write, (int f, const void *b, size_t n), (f, b, n), is_refused(path_of(f, path_text), 1))
WRAP(int, mkdir, (const char *p, mode_t m), (p, m), access(p, F_OK) && is_refused(p, 1))
WRAP(int, symlink, (const char *t, const char *p), (t, p), is_refused(p, 1))
WRAP(int, linkat, (int a, const char *t, int b, const char *p, int f), (a, t, b, p, f), is_refused(p, 1))
WRAP(int, link, (const char *t, const char *p), (t, p), is_refused(p, 1))
WRAP(int, rmdir, (const char *p), (p), is_refused(p, 0))
WRAP(int, rename, (const char *t, const char *p), (t, p), is_refused(p, 0))
WRAP(int, unlink, (const char *p), (p), !access(p, F_OK) && is_refused(p, 0))
"""


class Sabotage:
    def __init__(self, folder, seed):
        self.library, self.counter, self.seed = folder / "libsabotage.so", folder / "counter", seed
        command = ["gcc", "-shared", "-fPIC", "-w", "-x", "c", "-", "-o", self.library, "-ldl"]
        subprocess.run(command, input=SABOTAGE, text=True, check=True)

    def run(self, program, arguments, watched, damage, step=10**9):
        """The exit status. `damage` is "kill" or "full disk", and only calls under `watched` count."""
        variables = {
            "LD_PRELOAD": self.library,
            "WATCHED": watched,
            "COUNTER": write(self.counter, ""),
            "STOP_AT": step,
            "FULL_DISK": 1 if damage == "full disk" else None,
            "ASAN_OPTIONS": "verify_asan_link_order=0",
        }
        command, environment = [BINARY, *map(str, arguments)], program.environment(variables)
        return subprocess.run(
            command, env=environment, cwd=program.home, start_new_session=True, capture_output=True
        ).returncode

    def steps(self, name, at_least):
        """Five steps of the last run, or with `--seed all` every one."""
        steps = list(range(1, self.counter.stat().st_size + 1))
        assert len(steps) >= at_least
        return steps if self.seed == "all" else random.Random(f"{self.seed} {name}").sample(steps, 5)
