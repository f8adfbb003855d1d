"""`explain` as a whole. Each rule's own examples run in tests/unit/log_rules_test.cpp."""

import gzip
import hashlib
import lzma
import resource
import subprocess
import sys
import textwrap

import pytest

from support.program import BINARY, fake_gpus

STEPS = "".join(f"step {n} loss 2.{n}\n" for n in range(5))
TIMEOUT = (
    "[rank{0}]:[E101 ProcessGroupNCCL.cpp:629] [Rank {0}] Watchdog caught collective operation timeout\n"
)
FULL = "Traceback (most recent call last):\nOSError: [Errno 28] No space left on device\n"
FRAMES = '  File "/env/site-packages/torch/nn/module.py", line 9, in forward\n    return self.layer(x)\n' * 40
UNCAUGHT = FULL.replace("\n", '\n  File "train.py", line 7, in <module>\n    main()\n' + FRAMES, 1)
CAUGHT = FULL.replace("\n", '\n  File "train.py", line 3, in save\n    write()\n' + FRAMES, 1)
FRAGMENTED = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of "
    "39.39 GiB of which 1.20 GiB is free. Including non-PyTorch memory, this process has 38.18 GiB memory in "
    "use. Of the allocated memory 25.01 GiB is allocated by PyTorch, and 12.60 GiB is reserved by PyTorch "
    "but unallocated.\n"
)
LONG_LINES = [
    ("[rank2]: " + FRAGMENTED.strip(), "gpu-memory-fragmented"),
    (
        "torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. "
        "1/2 clients joined.",
        "rendezvous-unreachable",
    ),
    (
        "ImportError: /home/ada/project/.venv/lib/python3.12/site-packages/torch/lib/libtorch_cuda.so: "
        "undefined symbol: ncclCommShrink",
        "cuda-library-shadowed",
    ),
]
JAPANESE = "ビルド開始\nmain.c:5:10: 致命的エラー: Python.h: そのようなファイルやディレクトリはありません\n"


@pytest.fixture
def explain(gpuready, tmp_path):
    def run(log, *arguments, **variables):
        (tmp_path / "job.log").write_bytes(log if isinstance(log, bytes) else log.encode())
        return gpuready("explain", "--json", tmp_path / "job.log", *arguments, **variables)

    return run


def test_a_thousand_ranks_are_one_finding_and_what_follows_is_folded(explain):
    log = "".join(TIMEOUT.format(rank) for rank in range(1000, 1024))
    log += "".join(f"n{rank // 500}: [rank{rank}]: {FRAGMENTED}" for rank in range(1000))
    outcome = explain(log + "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n")
    (finding,) = outcome.json["findings"]
    assert (outcome.status, finding["id"]) == (1, "gpu-memory-fragmented")
    assert finding["subject"] == "1000 ranks (0-999) on n0 and n1"
    assert finding["evidence"][0].startswith("line 25: torch.OutOfMemoryError")
    assert "Follows from it, line 1: Watchdog" in str(finding["evidence"])


@pytest.mark.parametrize(
    "log",
    [
        FULL + "retrying in another folder\n" + STEPS,
        FULL + STEPS + "saved the model\n",
        CAUGHT + "Training completed\n",
        UNCAUGHT + "Successfully installed six-1.17.0\n",
        "E1 cuda_driver.cc:152] failed call to cuInit: INTERNAL: CUDA error: UNKNOWN ERROR (303)\n",
        UNCAUGHT + STEPS + "Training completed\n",
        "Exception ignored in: <function close>\n" + CAUGHT,
        "ERROR: no usable GPU was found\n" + STEPS,
        "UserWarning: libcudart.so.11: cannot open shared object file\n" + STEPS,
        "no flash-attn (ImportError: x.so: undefined symbol: _ZN3c104cuda9SetDeviceEi)\n" + STEPS,
        '    if "CUDA out of memory" in str(error):\n+ grep "No space left on device" old.log\n',
        "ERROR: Failed building wheel for apex\nSuccessfully installed apex-0.1\n",
        TIMEOUT.format(2)
        + "failed (exitcode: -6) local_rank: 2\nwill restart worker group\nstep 9 loss 2.0\n",
        f"[rank0]: {FRAGMENTED}failed (exitcode: 1) local_rank: 0\n{STEPS}",
        "E0105 7 torch/_inductor/select_algorithm.py:9] [0/0] RuntimeError: No valid triton configs.\n",
        "[skip] Failed to load b.ckpt: [Errno 28] No space left on device\nSaved summary.csv\n",
        CAUGHT + "step 9 loss 2.0\n" * 4,
        FULL + '{"step":9,"loss":2.0}\n' * 4,
        FULL + "  1048576  262144  float  sum  -1  41.2  25.4  44.5  0\n" * 4,
        'Traceback (most recent call last):\n  File "attn.py", line 3, in <module>\n'
        + "ImportError: x.so: undefined symbol: _ZN3c104cuda9SetDeviceEi\n"
        + "step 9 loss 2.0\n" * 4,
        CAUGHT + "=== 2 passed, 1 xfailed in 3.1s ===\n",
        CAUGHT + "step 9 loss 2.0\nState: COMPLETED (exit code 0)\n",
        CAUGHT + "wrote a shard\n" * 20 + "State: COMPLETED (exit code 0)\n",
        '    error = RuntimeError("CUDA out of memory.")\n',
        "#SBATCH --exclude=n7  # GPU has fallen off the bus\n",
        "",
    ],
)
def test_what_a_job_got_over_is_no_error(explain, log):
    outcome = explain(log)
    assert outcome.status == 0 and "unknown-failure" not in outcome.ids()


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (FULL + "job finished, done\n", "disk-full"),
        (UNCAUGHT + "Training completed\nState: COMPLETED (exit code 0)\n", "disk-full"),
        (UNCAUGHT + "{'train_runtime': 51.3, 'train_loss': 9.6}\n", "disk-full"),
        (UNCAUGHT + "step 9 loss 2.0\ndone\n", "disk-full"),
        (UNCAUGHT + "step 9 loss 2.0\n" * 9, "disk-full"),
        (UNCAUGHT + "failed (exitcode: 1) local_rank: 0\nChildFailedError:\n" + STEPS, "disk-full"),
        (UNCAUGHT + "failed (exitcode: 1) local_rank: 0\nstep 9 loss 2.0\nChildFailedError:\n", "disk-full"),
        (
            CAUGHT + "step 9 loss 2.0\n" * 4 + "srun: error: n7: task 0: Exited with exit code 1\n",
            "disk-full",
        ),
        (
            "write: No space left on device\n 12%|█▏ | 12/100 [01:00<07:20, 2it/s, loss=2.1]\nDone\n",
            "disk-full",
        ),
        ("write: No space left on device\nAborted (core dumped)\nTraining completed\n", "disk-full"),
        (
            "./train: libm.so.6: version `GLIBC_2.29' not found (required by ./train)\nTraining completed\n",
            "glibc-too-old",
        ),
        ("job.sh: line 9: 4121 Killed python train.py\nTraining completed\n", "host-out-of-memory"),
        (
            "Error: no GPU\nAssertionError: Torch not compiled with CUDA enabled\n",
            "torch-cpu-build",
        ),
        (FULL + "ERROR: Failed building wheel for apex\nSuccessfully installed six-1.17\n", "disk-full"),
        (
            FRAGMENTED + "retrying with batch 4\n" + STEPS + "*** JOB 7 CANCELLED DUE TO TIME LIMIT ***\n",
            "job-time-limit",
        ),
        (
            "web-1  | ImportError: libcudnn.so.9: cannot open shared object file\nbye\n\n\nbye\n",
            "cuda-library-missing",
        ),
    ],
)
def test_what_ended_the_job_comes_first(explain, log, cause):
    assert explain(log).ids("error") == [cause]


@pytest.mark.parametrize(
    "epilogue",
    [
        "wandb: Run summary:\nwandb: epoch 1\nwandb: global_step 40\nwandb: loss 2.3\nJob finished\n",
        "\r 12%|█▏   | 120/1000 [01:00<07:20, 2.00it/s, loss=2.1]\nDone.\n",
        "Saving an emergency checkpoint at step 120\nCheckpoint saved\n",
        "Avg prompt throughput: 0.0 tokens/s, Avg generation throughput: 0.0 tokens/s\n" * 50,
        "Resuming from checkpoint 40\n",
        "Job ID: 4711\nState: COMPLETED (exit code 0)\n",
        "Subject: Job 7: <train> in cluster <c> Done\n\nSuccessfully completed.\n",
    ],
)
@pytest.mark.parametrize(
    "failure", [UNCAUGHT, CAUGHT, "RuntimeError: failed. Last error:\nNo space left on device\n"]
)
def test_what_programs_print_as_they_die_is_no_recovery(explain, failure, epilogue):
    assert explain(STEPS + failure + epilogue).ids("error") == ["disk-full"]


@pytest.mark.parametrize("bar", ["", "Downloading:  12%|█▏   | 12/100\n"])
def test_a_step_is_not_mistaken_for_the_bar_beside_it(explain, bar):
    log = "write: No space left on device\n" + bar + "step 9 loss 2.0\n" * 3 + "Done\n"
    assert explain(log).ids("error") == []


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (CAUGHT + "RuntimeError: Engine core initialization failed.\nTraining completed\n", "disk-full"),
        (
            UNCAUGHT + "No CUDA runtime is found, using CUDA_HOME='/usr/local/cuda'\nKeyError: 1\n",
            "disk-full",
        ),
        (" 12%|█▏   | 120/1000 [01:00<07:20, 2.00it/s, loss=2.1]Killed\n", "host-out-of-memory"),
        ("DUE TO PREEMPTION\nResuming from checkpoint 40\nstep 41 loss 2.0\n" + FULL, "disk-full"),
        (f"[rank1]: {FRAGMENTED}" + STEPS * 9 + FULL, "disk-full"),
    ],
)
def test_the_last_attempt_decides(explain, log, cause):
    assert explain(log).ids("error") == [cause]


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        pytest.param(
            FULL + "[rank3]: RuntimeError: CUDA error: uncorrectable ECC error encountered\n",
            "gpu-hardware-fault",
            id="hardware before a known cause",
        ),
        pytest.param(
            TIMEOUT.format(0) + "NVRM: Xid (PCI:0000:3b:00): 79, pid=7, GPU has fallen off the bus.\n",
            "gpu-hardware-fault",
            id="an Xid before a time-out",
        ),
        pytest.param("KeyError: 'lr'\n" + FULL, "disk-full", id="a known cause before an unknown error"),
        pytest.param(TIMEOUT.format(0) + FULL, "disk-full", id="a known cause before a suspect"),
        pytest.param(
            "RuntimeError: Connection closed by peer\n" + TIMEOUT.format(0) + "ChildFailedError:\n",
            "collective-timeout",
            id="a suspect before follow-on errors",
        ),
        pytest.param(FULL + FRAGMENTED, "disk-full", id="the first of two known causes"),
        pytest.param(
            "FAILED: a.o\nnvcc -O3 -c a.cu\nKilled\nninja: build stopped: subcommand failed.\n"
            "RuntimeError: Error compiling objects for extension\nERROR: Failed building wheel for apex\n",
            "build-out-of-memory",
            id="the cause that explains another on its line",
        ),
        pytest.param(
            "RuntimeError: DataLoader worker (pid 7) is killed by signal: Bus error\n"
            "OSError: [Errno 24] Too many open files\n",
            "too-many-open-files",
            id="a later cause that explains an earlier one",
        ),
        pytest.param(
            "UserWarning: Not enough free disk space to download the file.\nRuntimeError: transfer failed\n",
            "disk-full",
            id="a warning that explains an unknown error",
        ),
        pytest.param(
            "NCCL WARN NCCL/NET (shim) mismatch recommended: NCCL_IB_DISABLE=1 (expected unset)\n"
            "Segmentation fault (core dumped)\n",
            "nccl-env-conflict",
            id="a warning that explains a crash",
        ),
        pytest.param(
            f"[rank1]: {FRAGMENTED}*** JOB 7 CANCELLED DUE TO TIME LIMIT ***\n",
            "gpu-memory-fragmented",
            id="a rank's failure before the time limit",
        ),
    ],
)
def test_the_ranking_of_competing_errors(explain, log, cause):
    assert explain(log).ids("error") == [cause]


def test_the_failed_probes_of_a_successful_build_are_no_error(explain):
    log = "-- Looking for cudnn.h - not found\n/usr/bin/ld: cannot find -laio: No such file or directory\n"
    log += "collect2: error: ld returned 1 exit status\nSuccessfully installed deepspeed-0.18.0\n"
    assert explain(log).ids() == []


def summary_of_job(gpuready, *shell_arguments):
    command = [BINARY, "run", "--no-check", "--", "sh", "-c", *shell_arguments]
    return subprocess.run(command, capture_output=True, env=gpuready.environment({})).stderr.decode()


@pytest.mark.parametrize("start", [r"\037\213", "BZh91AY&", r"\377\376"])
def test_a_jobs_output_is_text_whatever_its_first_bytes(gpuready, start):
    summary = summary_of_job(gpuready, f"printf '{start}\\n%s' \"$0\"; exit 1", FULL)
    assert "[disk-full]" in summary and "exit code" not in summary


def test_a_job_that_is_killed_in_the_middle_of_a_line(gpuready):
    summary = summary_of_job(gpuready, "printf loading; kill -KILL $$")
    assert "[host-out-of-memory]" in summary and "Its last line: loading" in summary


def test_a_list_of_variables_is_no_failure(explain):
    assert explain("LS_COLORS=*.arc=38;5;9\nsrc=124\n").ids() == []


def test_an_error_long_before_the_end_is_not_blamed_for_it(explain):
    outcome = explain(CAUGHT + STEPS * 9 + "Killing subprocess 7\n")
    assert (outcome.ids("warning"), outcome.ids("note")) == (["unknown-failure"], ["disk-full"])


def test_the_last_of_very_many_handled_errors_is_over_too(explain):
    assert explain((FULL + "step 9 loss 2.0\n" * 10) * 3000 + "step 9 loss 2.0\n" * 100).status == 0


def test_an_error_with_no_rank_is_that_of_the_first_rank_to_fail(explain):
    entry = "[{0}]:\n  time : 10:00\n  host : n{0}\n  rank : {0} (local_rank: {0})\n  exitcode : 1\n"
    entry += "  error_file: <N/A>\n  traceback : none\n" + "-" * 60 + "\n"
    report = f"ChildFailedError:\n{entry.format(2)}Root Cause (first observed failure):\n{entry.format(5)}"
    assert explain(UNCAUGHT + report).finding("disk-full")["subject"] == "rank 5 on n5"
    assert explain(UNCAUGHT * 2 + report).finding("disk-full")["subject"].endswith("job.log")


def test_a_program_that_limits_its_own_memory_is_told_so(explain):
    log = FRAGMENTED.replace("1.20 GiB is free", "20.00 GiB is free").replace(
        "use. ", "use. 9.85 GiB allowed; "
    )
    assert "limits itself to 9.8 GiB" in explain(log).finding("gpu-out-of-memory")["summary"]


def test_a_users_bug_is_shown_as_unknown_with_its_line(explain):
    bug = "[rank2]:   File \"/home/a/train.py\", line 9, in main\n[rank2]: KeyError: 'labels'\n"
    outcome = explain(TIMEOUT.format(0) + bug + "*** JOB 7 CANCELLED DUE TO TIME LIMIT ***\n")
    finding = outcome.finding("unknown-failure")
    assert (outcome.status, outcome.ids(), finding["subject"]) == (0, ["unknown-failure"], "rank 2")
    assert "KeyError" in finding["evidence"][0] and 'train.py", line 9' in finding["evidence"][1]


@pytest.mark.parametrize(
    "log",
    [
        "KeyError: 'lr'\nRuntimeError: the all-gather timed out\n",
        "[ERROR] no usable GPU was found\nKeyError: 'lr'\n",
        "Failed to allocate a CUDA graph pool\n" + STEPS + "exited with code 1\n",
    ],
)
def test_loose_wording_does_not_take_the_blame_for_a_bug(explain, log):
    assert explain(log).ids() == ["unknown-failure"]


def test_a_line_that_two_rules_know_is_quoted_once(explain):
    (finding,) = explain(FULL + "failed (exitcode: -11) local_rank: 1 (pid: 7)\n").json["findings"]
    assert str(finding["evidence"]).count("exitcode: -11") == 1


def test_symbols_and_versions_go_into_the_fix(explain):
    symbol = "_ZN3c104cuda9SetDeviceEab"
    log = "torch.__version__ = 2.7.1+cu126\n"
    log += f"OSError: /v/site-packages/torchaudio/lib/x.so: undefined symbol: {symbol}\n"
    finding = explain(log).finding("ext-abi-mismatch")
    assert "c10::cuda::SetDevice(signed char, bool)" in finding["text"]
    assert finding["commands"][0].endswith("torchaudio==2.7.1")


@pytest.mark.parametrize(
    ("log", "wanted", "unwanted"),
    [
        ("RuntimeError: Unable to find address for: ens5", "unset GLOO_SOCKET_IFNAME", "unset NCCL"),
        ("NCCL WARN Bootstrap : no socket interface found", "unset NCCL_SOCKET_IFNAME", "unset GLOO"),
        ("RuntimeError: CUDA error: out of memory", "nvidia-smi", "expandable_segments"),
        (FRAGMENTED.replace("12.60", "0.60").replace("25.01", "37.01"), "gpuready fit", "nvidia-smi"),
        (
            "PackageNotFoundError: The 'deepspeed>=0.9.3' distribution was not found and is required by it",
            "deepspeed>=0.9.3, which is not installed",
            "another release",
        ),
    ],
)
def test_the_advice_suits_the_message(explain, log, wanted, unwanted):
    finding = explain(log).json["findings"][0]
    advice = f"{finding['summary']} {finding['fix']}"
    assert wanted in advice and unwanted not in advice


def test_a_log_cannot_write_a_command_or_drive_the_terminal(gpuready, explain):
    log = (
        "No module named 'torch'\nGetting requirements to build\nFailed building wheel for --index-url=x;id\n"
    )
    assert explain(log).finding("build-isolation")["commands"] == []
    shown = gpuready("explain", stdin="ValueError: \x1b]0;title\x07 \x1bc \x08\x9b2J \u202e end\n").out
    assert "end" in shown and all(c == "\n" or c.isprintable() for c in shown)


@pytest.mark.parametrize(
    "form",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("\ufeff" + text).encode("utf-16-be"),
        lambda text: text.encode("utf-32"),
        lambda text: text.replace("\n", "\r").encode("utf-8-sig"),
        lambda text: gzip.compress(text[:30].encode()) + gzip.compress(text[30:].encode()),
        lambda text: gzip.compress(text.encode("utf-16")),
        lambda text: b"\0" * 5000 + text.replace("Python.h", "\x1b[1mPython\0.h\x1b[m\x1b[K").encode(),
    ],
)
def test_every_form_of_a_log_reads_alike(explain, form):
    expected = explain(JAPANESE)
    assert expected.ids() == ["header-missing"]
    assert explain(form(JAPANESE)).json == expected.json


@pytest.mark.parametrize("encoding", ["CP932", "EUC-JP", "UTF-16BE"])
def test_an_encoding_is_named(explain, encoding):
    expected = explain(JAPANESE).json
    assert explain(JAPANESE.encode(encoding), "--encoding", encoding).json == expected
    assert explain(JAPANESE.encode("utf-8-sig"), "--encoding", encoding).json == expected


def test_no_encoding_is_guessed(explain):
    log = "Traceback (most recent call last):\nRuntimeError: 训练数据文件不存在\n"
    unnamed = explain(log.encode("gbk"))
    assert "--encoding" in unnamed.skipped("unknown-failure")
    assert not [c for c in unnamed.finding("unknown-failure")["text"] if "\u3000" <= c <= "\u9fff"]
    assert explain(log.encode("gbk"), "--encoding", "GBK").json == explain(log).json
    assert explain(b"\xb5\n" + FULL.encode()).ids() == ["disk-full"]
    assert "iconv --list" in explain(log, "--encoding", "nosuch").err


def test_a_long_line_of_wide_characters_is_utf8(explain):
    assert explain("x" + "█" * 400_000).json["skipped"] == []


@pytest.mark.parametrize("width", [60, 67, 72, 78])
def test_a_log_that_a_mail_program_wrapped(explain, width):
    def mailed(line):
        return (
            "Hello,\n\n" + textwrap.fill(line, width, initial_indent="> > ", subsequent_indent="> > ") + "\n"
        )

    assert explain(mailed(FRAGMENTED)).ids("error") == ["gpu-memory-fragmented"]
    line = "RuntimeError: in the very first launch: no kernel image is available for execution on the device"
    assert explain(mailed(line)).ids("error") == ["gpu-arch-unsupported"]
    for line, cause in LONG_LINES:
        assert explain(mailed(line)).ids("error") == [cause]


@pytest.mark.parametrize(("line", "cause"), LONG_LINES)
def test_a_log_that_a_terminal_wrapped(explain, line, cause):
    log = "".join(line[at : at + 80] + "\n" for at in range(0, len(line), 80))
    assert explain(log + "bye\n" * 3).ids("error") == [cause]


def test_a_folder_is_one_job(gpuready, tmp_path):
    (tmp_path / "logs/deep").mkdir(parents=True)
    (tmp_path / "logs/0.log").write_text(TIMEOUT.format(0))
    (tmp_path / "logs/deep/1.err.gz").write_bytes(gzip.compress(FULL.encode()))
    (tmp_path / "logs/a.py").write_text("ERROR = 'uncorrectable ECC error encountered'\n")
    outcome = gpuready("explain", "--json", tmp_path / "logs")
    assert outcome.ids() == ["disk-full"] and "1.err.gz:2: OSError" in outcome.finding("disk-full")["text"]


def test_unreadable_input_is_named(gpuready, explain, tmp_path):
    assert "absent.log: No such file" in gpuready("explain", "absent.log").err
    assert "xzcat" in explain(lzma.compress(FULL.encode())).err
    (tmp_path / "empty").mkdir()
    assert gpuready("explain", tmp_path / "empty").status == 2
    cut_off = explain(gzip.compress(FULL.encode())[:-6])
    assert cut_off.ids() == ["disk-full"] and "cut off" in cut_off.skipped("unknown-failure")


def test_a_rare_line_is_found_among_many_of_its_shape(explain):
    flood = "E0101 api.py:869] failed (exitcode: -6) local_rank: 1\n" * 12000
    assert explain(flood + flood[:54].replace("-6", "-9") + flood).ids("error") == ["host-out-of-memory"]


def test_a_rare_xid_and_every_rank_are_found_in_a_long_log(explain):
    xid = "[{:8}.1] NVRM: Xid (PCI:0000:3b:00): {}, pid=7\n"
    flood = "".join(xid.format(10**7 + second, 13) for second in range(15000))
    assert explain(flood + xid.format(10**7, 79) + flood).ids("error") == ["gpu-hardware-fault"]
    ranks = "".join(f"[rank{rank}]: OSError: No space left on device\n" * 30 for rank in range(1000))
    assert explain(ranks).finding("disk-full")["subject"] == "1000 ranks (0-999)"


def test_a_cause_is_found_among_errors_that_all_differ(explain):
    flood = "".join(f"KeyError: '{hashlib.sha1(bytes(key)).hexdigest()}'\n" for key in range(6000))
    assert explain(flood + "KeyError: No space left on device\n" + flood).ids("error") == ["disk-full"]


def test_a_fatal_error_is_told_from_the_many_that_were_retried(explain):
    retried = ("OSError: No space left on device\nretrying\n" + "\n" * 40) * 9000
    log = retried + "OSError: No space left on device\nbye\n" + "\n" * 60000
    assert explain(retried).ids("error") == [] and explain(log).ids("error") == ["disk-full"]


def test_check_confirms_a_cause_against_this_machine(explain, env):
    log = "NCCL WARN Error: network gIB not found.\n"
    flags = ("--check", "--python", env.folder)
    assert "Confirmed on this machine" in explain(log, *flags, NCCL_NET="gIB", **fake_gpus("count=2")).out
    assert "Not seen on this machine" in explain(log, *flags, **fake_gpus("count=2")).out
    assert explain("DUE TO PREEMPTION\n", *flags).skipped("preempted")


def test_a_site_can_add_a_rule(explain, tmp_path):
    (tmp_path / "data").mkdir()
    rule = 'schema = 1\n[rule.site]\ncause = "disk-full"\n'
    rule += 'match = ["scratch is full for <user>"]\nsays = ["{user} has no room."]\n'
    (tmp_path / "data/site.toml").write_text(rule)
    assert "ada has no room." in explain("Scratch is full for ada\n", GPUREADY_DATA=tmp_path / "data").out


def test_real_failures_of_python_and_the_compiler(explain, tmp_path):
    (tmp_path / "a.c").write_text("#include <cudnn.h>\n")
    listen_twice = (
        "import socket; a = socket.create_server(('127.0.0.1', 0)); socket.create_server(a.getsockname())"
    )
    limit = f"import resource; resource.setrlimit({resource.RLIMIT_NOFILE}, (20, 20))"
    for cause, command in {
        "header-missing": ["gcc", "-nostdinc", "-I", tmp_path, "-fdiagnostics-color", "-c", tmp_path / "a.c"],
        "disk-full": [sys.executable, "-c", "open('/dev/full', 'wb', 0).write(b'x')"],
        "port-in-use": [sys.executable, "-c", listen_twice],
        "too-many-open-files": [sys.executable, "-c", limit + "; [open('/dev/null') for _ in range(99)]"],
        "cuda-library-missing": [sys.executable, "-c", "import ctypes; ctypes.CDLL('libcublas.so.7')"],
    }.items():
        assert explain(subprocess.run(command, capture_output=True).stderr).ids("error") == [cause]


def test_a_process_said_to_hold_nothing_is_not_taken_for_another(gpuready):
    log = (
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 3.00 GiB. GPU 0 has a total "
        "capacity of 40.00 GiB of which 1.00 GiB is free. Including non-PyTorch memory, this process has "
        "0 bytes memory in use. Of the allocated memory 38.00 GiB is allocated by PyTorch, and 0.20 GiB "
        "is reserved by PyTorch but unallocated.\n"
    )
    assert gpuready("explain", "--json", stdin=log).ids("error") == ["gpu-out-of-memory"]
