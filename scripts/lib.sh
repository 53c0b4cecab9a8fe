# shellcheck shell=bash
# Sourced by the other scripts: where downloaded tools live, and how the guest compiler is found.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
tools=${MODALGATE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/modalgate-dev}
mkdir -p "$tools"

# One exact compiler builds the guests, because CI compares policies/dist with a rebuild.
guest_rust=1.96.0
guest_target=wasm32-unknown-unknown

# Prints the folder that holds the guest compiler, and installs it first if need be.
guest_toolchain() {
  local prefix=$tools/rust-$guest_rust
  if command -v micromamba >/dev/null; then
    [[ -x $prefix/bin/cargo ]] || micromamba create --yes --quiet --prefix "$prefix" \
      --channel conda-forge "rust=$guest_rust" "rust-std-$guest_target=$guest_rust" >&2
    echo "$prefix"
  else
    rustup toolchain install "$guest_rust" --profile minimal --target "$guest_target" \
      --no-self-update >&2
    rustup run "$guest_rust" rustc --print sysroot
  fi
}

# Prints the folder that holds Go, and installs it first if need be.
go_toolchain() {
  local version=1.26.3
  local prefix=$tools/go-$version
  if command -v micromamba >/dev/null; then
    [[ -x $prefix/bin/go ]] || micromamba create --yes --quiet --prefix "$prefix" \
      --channel conda-forge "go-nocgo=$version" >&2
    echo "$prefix"
  else
    # Go 1.21 and later fetch the version that is asked for.
    command -v go >/dev/null || system_packages golang-go >&2
    GOTOOLCHAIN=go$version go env GOROOT
  fi
}

# Prints the path of actionlint, and installs it first if need be.
actionlint_program() {
  local version=1.7.12 go
  local prefix=$tools/actionlint-$version
  if [[ ! -x $prefix/bin/actionlint ]]; then
    if command -v micromamba >/dev/null; then
      micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "actionlint=$version" >&2 || return
    else
      # Debian has no package of it.
      go=$(go_toolchain) || return
      GOBIN=$prefix/bin CGO_ENABLED=0 "$go/bin/go" install \
        "github.com/rhysd/actionlint/cmd/actionlint@v$version" >&2 || return
    fi
  fi
  echo "$prefix/bin/actionlint"
}

# Prints the path of SeaweedFS, the tests' S3 server, and installs it first if need be.
seaweedfs_program() {
  local version=4.18
  local prefix=$tools/seaweedfs-$version
  if [[ ! -x $prefix/bin/weed ]]; then
    if command -v micromamba >/dev/null; then
      micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "seaweedfs=$version" >&2 || return
    else
      # Debian has no package of it.
      system_packages curl >&2 && mkdir -p "$prefix/bin" || return
      curl --fail --silent --show-error --location \
        "https://github.com/seaweedfs/seaweedfs/releases/download/$version/linux_$(dpkg --print-architecture).tar.gz" |
        tar --extract --gzip --directory "$prefix/bin" || return
    fi
  fi
  echo "$prefix/bin/weed"
}

# Puts Node.js 20 or later on the PATH, as the browser tests need, and installs it first if need be.
use_node() {
  local prefix=$tools/node-22
  command -v npm >/dev/null || system_packages nodejs npm
  (($(node --print 'parseInt(process.versions.node)') < 20)) || return 0
  if ! command -v micromamba >/dev/null; then
    echo "The tests need Node.js 20 or later, which Debian has from release 13. Install it, or micromamba." >&2
    return 1
  fi
  [[ -x $prefix/bin/node ]] || micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge nodejs=22
  export PATH=$prefix/bin:$PATH
}

# Installs those of the named Debian packages that are missing.
system_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "The tests run on Debian and need these packages: $*" >&2
    return 1
  fi
  local missing=() sudo=() package
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}
