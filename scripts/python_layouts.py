"""Prints the entry of data/live/python.toml for each Python that is named, from that Python's own headers."""

import argparse
import subprocess
import tempfile
from pathlib import Path

INCLUDES = """
#define Py_BUILD_CORE 1
#include <Python.h>
#include <stddef.h>
#include <frameobject.h>
#include <internal/pycore_runtime.h>
#include <internal/pycore_interp.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_debug_offsets.h>
#include <internal/pycore_dict.h>
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
"""
# Each field's struct and member up to 3.12, and its entry in _Py_DebugOffsets from 3.13.
FIELDS = {
    "first_interpreter": ("_PyRuntimeState, interpreters.head", "runtime_state.interpreters_head"),
    "next_interpreter": ("PyInterpreterState, next", "interpreter_state.next"),
    "first_thread": ("PyInterpreterState, threads.head", "interpreter_state.threads_head"),
    "next_thread": ("PyThreadState, next", "thread_state.next"),
    "thread_frame": ("PyThreadState, cframe", "thread_state.current_frame"),
    "cframe_frame": ("_PyCFrame, current_frame", None),
    "frame_caller": ("_PyInterpreterFrame, previous", "interpreter_frame.previous"),
    "frame_code": ("_PyInterpreterFrame, f_code", "interpreter_frame.executable"),
    "frame_instruction": ("_PyInterpreterFrame, prev_instr", "interpreter_frame.instr_ptr"),
    "frame_owner": ("_PyInterpreterFrame, owner", "interpreter_frame.owner"),
    "frame_slots": ("_PyInterpreterFrame, localsplus", "interpreter_frame.localsplus"),
    "frame_code_copy": (None, "interpreter_frame.tlbc_index"),
    "code_file": ("PyCodeObject, co_filename", "code_object.filename"),
    "code_name": ("PyCodeObject, co_name", "code_object.name"),
    "code_lines": ("PyCodeObject, co_linetable", "code_object.linetable"),
    "code_first_line": ("PyCodeObject, co_firstlineno", "code_object.firstlineno"),
    "code_instructions": ("PyCodeObject, co_code_adaptive", "code_object.co_code_adaptive"),
    "code_copies": (None, "code_object.co_tlbc"),
    "object_type": ("PyObject, ob_type", "pyobject.ob_type"),
    "type_name": ("PyTypeObject, tp_name", "type_object.tp_name"),
    "dict_keys": ("PyDictObject, ma_keys", "dict_object.ma_keys"),
    "bytes_size": ("PyVarObject, ob_size", "bytes_object.ob_size"),
    "bytes_data": ("PyBytesObject, ob_sval", "bytes_object.ob_sval"),
    "text_length": ("PyASCIIObject, length", "unicode_object.length"),
    "text_state": ("PyASCIIObject, state", "unicode_object.state"),
    "text_data": ("struct { PyASCIIObject head; char data; }, data", "unicode_object.asciiobject_size"),
}
FIELDS_OF_3_10 = {
    "first_thread": "PyInterpreterState, tstate_head",
    "thread_frame": "PyThreadState, frame",
    "cframe_frame": None,
    "frame_caller": "PyFrameObject, f_back",
    "frame_code": "PyFrameObject, f_code",
    "frame_instruction": "PyFrameObject, f_lasti",
    "frame_owner": None,
    "frame_slots": "PyFrameObject, f_localsplus",
    "code_instructions": None,
}


def expressions(minor: int) -> dict[str, str]:
    """The C expression for each key of the entry."""
    locals_member = "co_nlocals" if minor == 10 else "co_nlocalsplus"
    first_line = "offsetof(PyCodeObject, co_firstlineno)"
    frame, caller = ("PyFrameObject", "f_back") if minor == 10 else ("_PyInterpreterFrame", "previous")
    found = {
        "globals_from_caller": f"offsetof({frame}, f_globals) - offsetof({frame}, {caller})",
        "local_count_from_first_line": f"offsetof(PyCodeObject, {locals_member}) - {first_line}",
        "wide_text_extra": "sizeof(PyCompactUnicodeObject) - sizeof(PyASCIIObject)",
    }
    if minor >= 14:
        found["dict_index_size"] = "offsetof(PyDictKeysObject, dk_log2_index_bytes)"
        found["dict_entry_count"] = "offsetof(PyDictKeysObject, dk_nentries)"
        found["dict_index"] = "offsetof(PyDictKeysObject, dk_indices)"
    for name, (member, entry) in FIELDS.items():
        if minor == 10:
            member = FIELDS_OF_3_10.get(name, member)
        if minor <= 12 and member:
            found[f"offsets.{name}"] = f"offsetof({member})"
        elif minor >= 13 and entry and (minor >= 14 or "tlbc" not in entry):
            found[f"offsets.{name}"] = f"offsetof(_Py_DebugOffsets, {entry})"
    return found


def entry_of(python: str) -> str:
    question = "import sys, sysconfig; print(sys.version_info[1], sysconfig.get_path('include'))"
    minor, headers = subprocess.check_output([python, "-c", question], text=True).strip().split(" ", 1)
    prints = [f'printf("{key} = %d\\n", (int)({value}));' for key, value in expressions(int(minor)).items()]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "layout")
        source = INCLUDES + "int main() {\n" + "\n".join(prints) + "\n}\n"
        compiler = ["gcc", "-w", f"-I{headers}", f"-I{headers}/internal/mimalloc", "-o", str(program)]
        subprocess.run([*compiler, "-x", "c", "-"], input=source, text=True, check=True)
        return f'[live.python."3.{minor}"]\n' + subprocess.check_output([program], text=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", nargs="+")
    print("\n".join(map(entry_of, parser.parse_args().python)), end="")
