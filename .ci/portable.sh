# shellcheck shell=bash
# What Linux and macOS do with different programs. Scripts that a Mac runs keep to Bash 3.2, and to BSD's options.

# lock: waits for an exclusive lock on standard input, which lasts until the caller closes that file.
lock() {
  if command -v flock >/dev/null; then
    flock 0
  else
    perl -e 'use Fcntl ":flock"; flock(STDIN, LOCK_EX) or die "cannot lock: $!\n"'
  fi
}

# sha256: prints the digest of standard input.
sha256() {
  if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -d' ' -f1
}

# platform: prints this machine's system and architecture by Go's names, such as darwin-arm64.
platform() {
  uname -sm | tr '[:upper:]' '[:lower:]' | sed 's/ /-/; s/x86_64/amd64/; s/aarch64/arm64/'
}
