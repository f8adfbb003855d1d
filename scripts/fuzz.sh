#!/usr/bin/env bash
# fuzz.sh [TARGET|all] [SECONDS]: builds the fuzzers of tests/fuzz, and runs each for ten minutes or SECONDS.
set -euo pipefail

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
folder=$top/build/fuzz
seconds=${2:-600}

# Longer inputs are slower, and reach no more code.
declare -A longest_input=(
  [elf]=8192 [fatbin]=2048 [ld_cache]=1024 [log]=2048 [metadata]=1024 [model_config]=2048 [pci_config]=4200
  [python_source]=1500 [shell]=1500 [snapshot]=12000 [toml]=1024 [version]=128
)
mapfile -t targets < <(printf '%s\n' "${!longest_input[@]}" | sort)
if [[ ${1:-all} != all ]]; then
  if [[ -z ${longest_input[$1]:-} ]]; then
    echo "fuzz: there is no target '$1'; choose all, or one of: ${targets[*]}" >&2
    exit 2
  fi
  targets=("$1")
fi
if [[ ! $seconds =~ ^[1-9][0-9]*$ ]]; then
  echo "fuzz: '$seconds' is not a number of seconds" >&2
  exit 2
fi

cmake -S "$top" --preset fuzz --log-level=WARNING >/dev/null
ninja -C "$folder" -j "$(nproc)" "${targets[@]}" >&2
(cd "$top/tests" && python3 -B -m fuzz.seeds "$folder/seeds")

cd "$folder"
status=0
for target in "${targets[@]}"; do
  mkdir -p "corpus/$target" found
  if "./$target" -max_total_time="$seconds" -max_len="${longest_input[$target]}" -dict="seeds/$target.dict" \
    -timeout=20 -rss_limit_mb=2048 -malloc_limit_mb=512 -artifact_prefix="found/$target-" \
    "corpus/$target" "seeds/$target" >"$target.log" 2>&1; then
    echo "$target: $(grep -a -o '^#[0-9]*.DONE.*ft: [0-9]*' "$target.log")"
  else
    echo "$target: FAILED; $folder/$target.log says why, and the input is in $folder/found"
    status=1
  fi
done
exit $status
