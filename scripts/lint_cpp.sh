#!/usr/bin/env bash
# usage: lint_cpp.sh tidy|includes
# Runs clang-tidy on all C++, or checks that every source file compiles alone. `./dev` calls it.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
work=$PWD/build/lint
mkdir -p "$work"
cmake -DDATA="$PWD/data" -DOUTPUT="$work/catalog/cause_ids.h" -P cmake/cause_ids.cmake
flags=(-std=c++20 -I"$PWD/src" -I"$work" -DGPUREADY_VERSION='""' -DSTORED_FILES='""')
# fmt_library.cpp configures a header, so it cannot share a unit or a precompiled header.
mapfile -t shared < <(find "$PWD/src" -name '*.cpp' ! -name fmt_library.cpp | sort)

if [[ $1 == includes ]]; then
  clang++ "${flags[@]}" -x c++-header -fpch-instantiate-templates cmake/precompiled.h -o "$work/precompiled.pch"
  printf '%s\n' "${shared[@]}" |
    xargs -d '\n' -n 20 -P "$(nproc)" clang++ "${flags[@]}" -w -fsyntax-only -include-pch "$work/precompiled.pch"
  exit
fi

# Most of clang-tidy's time goes to the libraries' headers, so it gets few and large translation units.
unit() {
  printf '#include "%s"\n' "${@:2}" >"$work/$1.cpp"
  echo "$work/$1.cpp"
}
half=$((${#shared[@]} / 2))
mapfile -t tests < <(find "$PWD/tests/unit" "$PWD/tests/fuzz/targets" -name '*.cpp' ! -name main.cpp | sort)
{
  unit first "${shared[@]:0:half}"
  unit second "${shared[@]:half}"
  unit tests "${tests[@]}"
  printf '%s\n' src/util/fmt_library.cpp tests/unit/main.cpp tests/fakes/*.cpp
} | xargs -d '\n' -I{} -P "$(nproc)" clang-tidy --quiet --config-file .clang-tidy {} -- "${flags[@]}" 2>&1 |
  sed '/warnings\{0,1\} generated\.$/d'
