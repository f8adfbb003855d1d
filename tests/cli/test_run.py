"""`run`: the job must behave as if gpuready were not there, whatever happens to gpuready."""

import fcntl
import json
import os
import pty
import select
import signal
import subprocess
import termios
from html.parser import HTMLParser

import pytest
import tomllib

from support.jobs import helpers_of, python, wait_until
from support.program import BINARY, REPOSITORY, fake_gpus

OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
# The job plays the GPU: it changes the fake driver's settings, and waits until they have been sampled.
PLAYER = """
import os, sys, time
def play(settings, samples=4):
    path = os.environ["FAKE_NVML_FILE"]
    with open(path + ".new", "w") as file:
        file.write(settings)
    os.replace(path + ".new", path)
    wanted = os.path.getsize(path + ".reads") + samples
    while os.path.getsize(path + ".reads") < wanted:
        time.sleep(0.01)
me = os.getpid()
"""


@pytest.fixture
def start(gpuready):
    started = []

    def popen(command, flags=("--no-check",), variables=None, **options):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {**streams, "cwd": gpuready.home, "start_new_session": True, **options}
        environment = gpuready.environment(variables or {})
        started.append(subprocess.Popen([BINARY, "run", *flags, "--", *command], env=environment, **options))
        return started[-1]

    yield popen
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def run(start):
    def to_the_end(command, stdin=b"", **options):
        process = start(command, **options)
        out, err = process.communicate(stdin, timeout=120)
        assert b"Sanitizer" not in (err or b"") and b"runtime error" not in (err or b"")
        return process.returncode, out, (err or b"").decode(errors="replace")

    return to_the_end


@pytest.fixture
def on_gpu(run, tmp_path):
    def play(code, settings="", flags=(), **variables):
        fake = fake_gpus("utilization=0 power=90000 throttle=0 " + settings)
        variables = {**fake, "FAKE_NVML_FILE": tmp_path / "gpu", **variables}
        _, _, err = run(python(PLAYER + code), flags=("--no-check", "--json", *flags), variables=variables)
        report = json.loads(err[err.index("{\n") :])
        report["ids"] = {finding["id"]: finding for finding in report["findings"]}
        report["rows"] = {row["label"]: row["text"] for row in report["sections"][0]["rows"]}
        return report

    return play


def test_bytes_arguments_and_status_pass_through(run):
    data = b"\x1f\x8b" + bytes(range(256)) * 4000
    status, out, err = run(
        ["sh", "-c", 'cat; printf "<%s>" "$@" >&2; exit 7', "sh", "[a,b]", "", "--json", "--"], data
    )
    assert (status, out) == (7, data)
    assert err.startswith("<[a,b]><><--json><-->") and "failed with status 7" in err


def test_the_two_streams_keep_their_order_in_one_file(start, tmp_path):
    with open(tmp_path / "log", "wb") as log:
        start(
            ["sh", "-c", "for i in $(seq 200); do echo o$i; echo e$i >&2; done"], stdout=log, stderr=log
        ).wait()
    assert (tmp_path / "log").read_text().startswith("".join(f"o{i}\ne{i}\n" for i in range(1, 201)))


def test_commands_that_cannot_start_end_as_in_a_shell(run, gpuready, tmp_path):
    status, _, err = run(["no-such-program"])
    assert status == 127 and "no-such-program: command not found" in err and "unknown-failure" not in err
    assert run([str(tmp_path)])[0] == 126
    assert gpuready("run").status == 2


def test_a_job_ended_by_a_signal_ends_us_by_it(run):
    status, _, err = run(["sh", "-c", "kill -SEGV $$"])
    assert status == -signal.SIGSEGV and "signal 11" in err


@pytest.mark.native
def test_extra_descriptors_and_ignored_signals_are_inherited(run):
    reading, writing = os.pipe()
    code = f"import os, signal; os.write({writing}, signal.getsignal(signal.SIGHUP).name.encode())"
    run(python(code), pass_fds=[writing], preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    assert os.read(reading, 99) == b"SIG_IGN"


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_each_signal_reaches_the_job_once(start, send, number):
    # Signals are passed on in order of number, so a second copy would come before the last one.
    code = f"""
import signal
wanted = [{number}, signal.SIGRTMAX]
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while signal.sigwait(wanted) == wanted[0]:
    print("got it", flush=True)
"""
    process = start(python(code))
    assert process.stdout.readline() == b"ready\n"
    send(process.pid, number)
    assert process.stdout.readline() == b"got it\n"
    process.send_signal(signal.SIGRTMAX)
    assert process.communicate(timeout=60)[0] == b"" and process.returncode == 0


def test_a_terminal_stays_a_terminal(start):
    leader, follower = pty.openpty()
    termios.tcsetwinsize(follower, (24, 91))
    code = """
import os, time
print(*map(os.isatty, range(3)), os.get_terminal_size().columns, input(), end="\\rbar\\n", flush=True)
while os.get_terminal_size().columns != 60:
    time.sleep(0.01)
print("resized", flush=True)
time.sleep(100)
"""
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], follower)
    process = start(python(code), preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY), **streams)
    screen = b""

    def read_until(text):
        nonlocal screen
        while text not in screen:
            screen += os.read(leader, 4096)

    os.write(leader, b"typed\n")
    read_until(b"\rbar\r\n")
    assert b"True True True 91 typed\rbar" in screen
    termios.tcsetwinsize(follower, (24, 60))
    read_until(b"resized")
    os.write(leader, b"\x03")
    read_until(b"gpuready: the job")
    assert process.wait(timeout=60) == -signal.SIGINT
    assert screen.count(b"KeyboardInterrupt") == 1 and b"unknown-failure" not in screen


def test_a_reader_that_leaves_ends_the_job_as_it_would(start):
    process = start(["yes"])
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(timeout=60) == -signal.SIGPIPE


def test_a_background_process_neither_holds_us_up_nor_loses_its_output(start):
    process = start(["sh", "-c", "exec 3<&0; (read line <&3; echo late $line) & echo early"])
    assert process.wait(timeout=60) == 0
    process.stdin.write(b"word\n")
    process.stdin.close()
    assert process.stdout.read() == b"early\nlate word\n"


def test_a_stuck_observer_does_not_stall_the_job(start):
    process = start(["sh", "-c", "echo ready >&2; read line; head -c 40000000 /dev/zero; echo"])
    process.stderr.readline()
    [observer] = wait_until(lambda: helpers_of(process, "job-observer"))
    os.kill(observer, signal.SIGSTOP)
    process.stdin.write(b"\n")
    process.stdin.flush()
    assert len(process.stdout.readline()) == 40000001
    os.kill(observer, signal.SIGCONT)
    assert process.wait(timeout=60) == 0


def test_sampling_goes_on_while_the_observer_waits(start, tmp_path):
    # Nobody reads these warnings until the job has had far more samples than a pipe holds.
    code = """
with open(os.environ["NCCL_DEBUG_FILE"].replace("%h", "n1").replace("%p", "7"), "w") as log:
    log.write("n1:7:7 [0] net.cc:626 NCCL WARN Some trouble\\n" * 4000)
sys.stdin.readline()
play("used=500", 30)
print("sampled", flush=True)
"""
    variables = {**fake_gpus("count=8 utilization=0"), "FAKE_NVML_FILE": tmp_path / "gpu"}
    process = start(python(PLAYER + code), variables=variables)
    assert b"Some trouble" in process.stderr.readline()
    os.write(process.stdin.fileno(), b"\n")
    assert select.select([process.stdout], [], [], 120)[0] and process.stdout.readline() == b"sampled\n"
    assert b"used, peak memory 500 MiB" in process.communicate(timeout=120)[1]


@pytest.mark.parametrize("fault", ["crash=1", "crash_later=1", "hang=1", "init=9"])
def test_a_broken_driver_is_not_measured_and_harms_nothing(run, fault):
    status, out, err = run(["echo", "ran"], variables=fake_gpus(fault))
    assert (status, out) == (0, b"ran\n")
    assert "GPU use was not measured" in err and "[gpu-unused]" not in err


def test_bad_settings_of_our_own_do_not_stop_the_job(run, tmp_path):
    flags = ("--report", tmp_path / "absent/page.html", "--python", tmp_path / "absent")
    variables = {"GPUREADY_DATA": tmp_path / "absent", "TMPDIR": tmp_path / "absent"}
    status, out, err = run(["echo", "ran"], flags=flags, variables=variables)
    assert (status, out) == (0, b"ran\n") and "report was not written" in err


def test_only_strict_stops_the_job(run, env):
    flags = ("--python", env.folder)
    variables = {"NCCL_NET": "gIB", **fake_gpus("count=2")}
    status, out, err = run(["echo", "ran"], flags=(*flags, "--strict"), variables=variables)
    assert (status, out) == (1, b"") and "[nccl-net-plugin]" in err
    assert run(["echo", "ran"], flags=flags, variables=variables)[:2] == (0, b"ran\n")


@pytest.mark.parametrize("rank", [{}, {"SLURM_LOCALID": "3"}, {"OMPI_COMM_WORLD_LOCAL_RANK": "1"}])
def test_strict_starts_nothing_unchecked(run, env, tmp_path, rank):
    def strict(*flags, **variables):
        return run(["echo", "ran"], flags=("--strict", *flags), variables={**rank, **variables})

    status, out, err = strict("--python", "nosuch")
    assert (status, out) == (2, b"") and "nosuch" in err and "not starting the job" in err
    assert strict("--no-check")[:2] == (2, b"")
    assert strict(GPUREADY_DATA=tmp_path / "absent")[:2] == (2, b"")
    page = ("--python", env.folder, "--report", "/dev/stdout")
    status, out, _ = strict(*page, NCCL_NET="gIB", **fake_gpus("count=2"))
    assert status == 1 and b"nccl-net-plugin" in out and not out.endswith(b"ran\n")


def test_strict_checks_the_python_behind_a_wrapper(run, env):
    variables = fake_gpus("capability=120 name=NVIDIA_GeForce_RTX_5090")
    status, _, err = run(["env", "A=1", env.python, "-c", "0"], flags=("--strict",), variables=variables)
    assert status == 1 and "[gpu-arch-unsupported]" in err


def test_strict_checks_no_other_environment_than_the_jobs(run, tmp_path):
    wrapper = tmp_path / "bin/python"
    wrapper.parent.mkdir()
    for content, path in (("echo ran", os.environ["PATH"]), ("#!/bin/sh\necho ran", wrapper.parent)):
        wrapper.write_text(content)
        wrapper.chmod(0o755)
        assert run([wrapper], flags=("--strict",), variables={"PATH": path})[:2] == (2, b"")
        assert run([wrapper], flags=(), variables={"PATH": path})[:2] == (0, b"ran\n")


def test_strict_takes_a_crashed_check_for_no_check(start):
    process = start(["echo", "ran"], flags=("--strict",), variables=fake_gpus("hang=1"))
    os.kill(*wait_until(lambda: helpers_of(process, "job-check")), signal.SIGKILL)
    out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (2, b"") and b"the check crashed" in err


def test_no_job_starts_without_its_projects_settings(run, gpuready):
    (gpuready.home / "pyproject.toml").write_text("[tool.gpuready.env]\nset = { CUDA_VISIBLE_DEVICES = 0 }\n")
    status, out, err = run(["echo", "ran"])
    assert (status, out) == (2, b"") and "pyproject.toml" in err


def test_nccl_cannot_die_silently(run):
    code = """
import os
assert os.environ["NCCL_DEBUG"] == "WARN"
with open(os.environ["NCCL_DEBUG_FILE"].replace("%h", "n1").replace("%p", "7"), "w") as log:
    log.write("NCCL version 2.28.9\\nn1:7:7 [0] net.cc:626 NCCL WARN Error: network gIB not found.\\n")
os._exit(1)
"""
    status, out, err = run(python(code))
    assert (status, out) == (1, b"")
    assert "[nccl-net-plugin] n1" in err and "export NCCL_NET=Socket" in err
    show = ["sh", "-c", "echo $NCCL_DEBUG,$NCCL_DEBUG_FILE"]
    assert run(show, variables={"NCCL_DEBUG": "INFO"})[1] == b"INFO,\n"


def test_the_cause_is_found_before_a_flood_of_output(run):
    _, _, err = run(["sh", "-c", "echo 'OSError: [Errno 28] No space left on device'; seq 2000000; exit 1"])
    assert "error [disk-full]" in err


def test_a_job_that_succeeds_has_no_error(run):
    status, _, err = run(["echo", OUT_OF_MEMORY])
    assert status == 0 and "error [" not in err


def test_of_several_ranks_on_a_machine_the_others_speak_only_of_failure(run):
    variables = {"SLURM_LOCALID": "3", **fake_gpus()}
    assert run(["true"], flags=(), variables=variables) == (0, b"", "")
    assert "[gpu-out-of-memory]" in run(["sh", "-c", f"echo {OUT_OF_MEMORY}; exit 1"], variables=variables)[2]


def test_run_knows_the_rank_of_every_launcher_that_test_knows(run, tmp_path):
    launchers = tomllib.loads((REPOSITORY / "data/selftest/launchers.toml").read_text())["selftest"][
        "launcher"
    ]
    for name in {launcher["rank"] for launcher in launchers.values()}:
        run(["true"], flags=("--no-check", "--report", tmp_path / f"{name}.html"), variables={name: "3"})
        assert (tmp_path / f"{name}.rank3.html").exists()


def test_a_brief_use_counts_though_utilisation_never_moves(on_gpu):
    report = on_gpu("play('used=420', 2); play('used=0', 1)")
    assert report["findings"] == [] and "used, peak memory 420 MiB of 40.0 GiB" in report["rows"]["GPU 0"]


def test_another_process_on_the_gpu_is_not_the_job(on_gpu):
    report = on_gpu("play('used=9000 utilization=99')", "used=3000 pid=999999 utilization=80")
    assert report["ids"]["gpu-unused"]["severity"] == "warning"


def test_idle_and_throttled_gpus_are_named_and_hidden_ones_are_not(on_gpu):
    code = "play(f'1.used=2048 1.pid={me} 1.utilization=90 1.throttle=0x40', 16)"
    report = on_gpu(code, "count=4", CUDA_VISIBLE_DEVICES="1,2")
    assert list(report["rows"]) == ["GPU 1", "GPU 2"]
    assert "peak 90%" in report["rows"]["GPU 1"] and "(90 W)" in report["rows"]["GPU 1"]
    assert report["ids"]["gpu-unused"]["subject"] == "GPU 2"
    assert report["ids"]["gpu-throttled"]["subject"] == "GPU 1"


def test_on_unified_memory_the_process_list_shows_the_use(on_gpu):
    assert "gpu-unused" in on_gpu("play('')", "total=0")["ids"]
    row = on_gpu("play(f'pid={me} used=700')", "total=0")["rows"]["GPU 0"]
    assert "peak memory 700 MiB" in row and "shared with the CPU" in row


def test_a_model_loaded_again_and_again(on_gpu):
    code = f"for n in range(1, 7): play(f'used={{500 + n * 6144}}', 5)\nsys.exit('{OUT_OF_MEMORY}')"
    report = on_gpu(code)
    assert list(report["ids"]) == ["gpu-out-of-memory", "gpu-memory-growing"]
    assert "6 equal steps of 6.0 GiB" in report["ids"]["gpu-memory-growing"]["summary"]
    assert "the job's peak was 36.5 GiB" in str(report["findings"][0]["evidence"])
    assert "nvidia-smi" not in str(report["findings"][0]["fix"])


def test_a_measurement_shows_who_held_the_memory(on_gpu):
    report = on_gpu(f"play('used=40000'); sys.exit('{OUT_OF_MEMORY}')", "used=30000")
    assert list(report["ids"]) == ["gpu-memory-held-by-others"]


def test_the_page_is_self_contained_and_keeps_text_as_text(on_gpu, tmp_path):
    hostile = (
        "ValueError: </pre><script>alert(1)</script><img src=//x> \\x1b[2J https://me:hunter2@example.org"
    )
    on_gpu(f"play('used=4096'); sys.exit('{hostile}')", flags=("--report", tmp_path / "job.html"))
    tags, text = set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.handle_data = text.append
    parser.feed(page := (tmp_path / "job.html").read_text())
    assert "polyline" in tags and not tags & {"script", "img", "link", "src", "href"}
    assert "<script>alert(1)</script>" in "".join(text)
    assert "\x1b" not in page and "hunter2" not in page


def test_the_projects_saved_variables_are_applied(run, gpuready):
    (gpuready.home / "pyproject.toml").write_text(
        '[project]\nname = "demo"\n[tool.gpuready]\nschema = 1\n'
        '[tool.gpuready.env]\nset = { NCCL_NET = "Socket" }\nunset = ["NCCL_IB_DISABLE"]\n'
    )
    show = ["sh", "-c", "echo $NCCL_NET,$NCCL_IB_DISABLE"]
    assert run(show, variables={"NCCL_NET": "gIB", "NCCL_IB_DISABLE": "1"})[1] == b"Socket,\n"
