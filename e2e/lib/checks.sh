# shellcheck shell=bash
# Waiting and asserting.

# Seconds that any one condition may take. It bounds a failure, and is no measure of speed.
PATIENCE=${E2E_PATIENCE:-300}

fail() {
  echo "error: $*" >&2
  exit 1
}

misused() {
  echo "error: $1: see --help" >&2
  exit 2
}

step() { printf '%(%T)T   %s\n' -1 "$*" >&2; }

need() {
  local program
  for program; do command -v "$program" >/dev/null || fail "$program is not on PATH: install it"; done
}

# eventually WHAT COMMAND...: repeats COMMAND until it succeeds. `set -e` does not reach into it, so join steps with &&.
eventually() {
  local what=$1 deadline=$((SECONDS + PATIENCE)) output
  shift
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || fail "not so after $PATIENCE s: $what"$'\n'"$output"
    sleep 1
  done
}

# prints TEXT COMMAND...: COMMAND succeeds, and its output is TEXT.
prints() {
  local wanted=$1 output
  shift
  output=$("$@") || return
  [[ $output == "$wanted" ]] || { echo "\`$*\` printed '$output', not '$wanted'" >&2 && return 1; }
}

# says PATTERN COMMAND...: COMMAND succeeds, and its output or errors match PATTERN.
says() {
  local pattern=$1 output
  shift
  if ! output=$("$@" 2>&1) || [[ ! $output =~ $pattern ]]; then
    echo "\`$*\` should succeed and say '$pattern': $output" >&2 && return 1
  fi
}

# refuses PATTERN COMMAND...: COMMAND fails, and its output or errors match PATTERN.
refuses() {
  local pattern=$1 output
  shift
  if output=$("$@" 2>&1) || [[ ! $output =~ $pattern ]]; then
    echo "\`$*\` should fail and say '$pattern': $output" >&2 && return 1
  fi
  echo "$output"
}
