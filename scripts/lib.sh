# shellcheck shell=bash
# What the scripts share: installing packages, finding Rust and MPI, and building.

project=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$project/target}")
export CARGO_TARGET_DIR
# For builds with another MPI or from another source, which can all share their dependencies.
# shellcheck disable=SC2034  # for the scripts that source this file
other_target=$CARGO_TARGET_DIR/other
# For builds there: optimising the kernels for every transport takes longer than their tests do.
# shellcheck disable=SC2034  # for the caller
unoptimised=--config=profile.dev.package.rankbench.opt-level=0
PATH=$PATH:/usr/sbin:/sbin

# PACKAGE:COMMAND is satisfied by any COMMAND on the PATH, such as a cluster module's.
build_packages=(gcc:cc libc6-dev ca-certificates)
[[ -n ${LIBCLANG_PATH:-} ]] || build_packages+=(libclang-dev)
verbs_packages=(cmake:cmake make:make pkg-config:pkg-config python3:python3
    libibverbs-dev libnl-3-dev libnl-route-3-dev)
# shellcheck disable=SC2034  # for the scripts that source this file
lab_packages=(qemu-system-x86:qemu-system-x86_64 busybox-static kmod:depmod cpio:cpio
    zstd:zstd iproute2:ip ibverbs-providers libpsm2-2 e2fsprogs:mkfs.ext4 ndctl:ndctl)

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

# die STATUS MESSAGE
die() {
    say "${*:2}"
    exit "$1"
}

have() { command -v "$1" >/dev/null; }

# Prints the comment at the top of the calling script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

# Runs a command however the script ends; a second signal does not cut it short.
at_exit() {
    # shellcheck disable=SC2064  # the command is the caller's, already quoted
    trap "trap '' HUP INT TERM; $1" EXIT
    trap 'exit 129' HUP
    trap 'exit 130' INT
    trap 'exit 143' TERM
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif have sudo && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }; then
        sudo "$@"
    else
        return 1
    fi
}

apt_get() {
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" >&2
}

# One unreachable source fails the update, while the others may be all that is needed.
update_package_lists() { apt_get update || true; }

# The version that apt would install, without its epoch; nothing for an unknown package.
candidate() {
    LC_ALL=C apt-cache policy "$1" 2>/dev/null | sed -n 's/^ *Candidate: \([0-9]*:\)\?\([0-9]\)/\2/p'
}

# Installs those of the packages that are missing, or names them and fails.
install_packages() {
    local wanted missing=()
    for wanted; do
        [[ $wanted == *:* ]] && have "${wanted#*:}" && continue
        [[ $(dpkg-query -Wf '${db:Status-Status}' "${wanted%:*}" 2>/dev/null) == installed* ]] ||
            missing+=("${wanted%:*}")
    done
    ((${#missing[@]})) || return 0
    if ! have apt-get; then
        say "there is no apt here; going on as if these Debian packages were installed: ${missing[*]}"
        return 0
    fi
    if as_root true; then
        say "installing ${missing[*]}"
        update_package_lists
        apt_get install -y --no-install-recommends "${missing[@]}" && return 0
    fi
    say "packages are missing; as root, run: apt-get install ${missing[*]}"
    return 1
}

# at_least MINIMUM VERSION
at_least() { [[ -n $2 ]] && printf '%s\n' "$1" "$2" | sort -VC; }

rust_is_at_least() {
    have cargo && at_least "$1" "$(rustc --version 2>/dev/null | cut -d' ' -f2)"
}

# Leaves the user's default toolchain as it is.
use_rustup() {
    have rustup || return 1
    rustup run "$1" rustc --version &>/dev/null ||
        rustup toolchain install --no-self-update --profile minimal -c clippy -c rustfmt "$1" >&2 ||
        return 1
    PATH=$(dirname "$(rustup which --toolchain "$1" cargo)"):$PATH
}

# Debian calls its newer Rust rustc-web; Ubuntu puts the version in the name.
use_packaged_rust() {
    local suffix
    for suffix in "" -web "-$1"; do
        at_least "$1" "$(candidate "rustc$suffix")" || continue
        apt_get install -y --no-install-recommends "rustc$suffix" "cargo$suffix" ||
            [[ -x /usr/lib/rust$suffix/bin/cargo ]] || continue
        PATH=/usr/lib/rust$suffix/bin:/usr/bin:$PATH
        return 0
    done
    [[ -n $(candidate rustup) ]] && install_packages rustup:rustup && use_rustup "$1"
}

need_rust() {
    local version
    version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$project/Cargo.toml")
    rust_is_at_least "$version" && return 0
    PATH=${CARGO_HOME:-${HOME:-}/.cargo}/bin:$PATH
    rust_is_at_least "$version" && return 0
    say "looking for Rust $version or newer"
    use_rustup "$version" || { update_package_lists && use_packaged_rust "$version"; } || true
    rust_is_at_least "$version" ||
        die 2 "Rust $version or newer is missing; https://rustup.rs installs it without root"
}

# Installs what a build needs, and sets `features` to cargo's options for it.
need_build_tools() {
    local packages=("${build_packages[@]}")
    if [[ -n ${MPICC:-} ]]; then
        have "$MPICC" || die 2 "MPICC is $MPICC, which is not a command"
    elif ! have mpicc; then
        packages+=(openmpi-bin libopenmpi-dev)
    elif [[ $(realpath "$(command -v mpicc)") == /usr/bin/opal_wrapper ]]; then
        packages+=(libopenmpi-dev) # Debian's wrapper comes without the headers.
    elif [[ $(realpath "$(command -v mpicc)") == /usr/bin/mpicc.mpich ]]; then
        packages+=(libmpich-dev)
    fi
    features=(--no-default-features)
    if [[ ${VERBS:-yes} != no ]]; then
        features=()
        packages+=("${verbs_packages[@]}")
    fi
    install_packages "${packages[@]}" ||
        die 2 "cannot build (with VERBS=no, the build needs only MPI, a C compiler and libclang)"
    need_rust
}

# The MPI crates do not notice that the MPI has changed, and would keep the old one.
# forget_other_mpi dev|release
forget_other_mpi() {
    local stamp=$CARGO_TARGET_DIR/${1/dev/debug}/built-with-mpi current
    current=$("${MPICC:-mpicc}" -show 2>&1 || true)
    [[ -f $stamp && $(<"$stamp") == "$current" ]] && return 0
    if [[ -d ${stamp%/*} ]]; then
        cargo clean --quiet --manifest-path "$project/Cargo.toml" --profile "$1" -p mpi-sys -p mpi -p rankbench-transport -p rankbench
    fi
    mkdir -p "${stamp%/*}"
    printf '%s\n' "$current" >"$stamp"
}

# Builds for release and sets `binary`.
build_release() {
    need_build_tools
    forget_other_mpi release
    cargo build --release --locked --manifest-path "$project/Cargo.toml" -p rankbench "${features[@]}" >&2
    # shellcheck disable=SC2034  # for the caller
    binary=$CARGO_TARGET_DIR/release/rankbench
}

# Sets `mpirun` to $MPIRUN, or else to the launcher that belongs to the compiler.
find_launcher() {
    local compiler=${MPICC:-mpicc}
    mpirun=mpirun
    [[ ${compiler##*/} != mpicc* ]] || mpirun=${compiler%mpicc*}mpirun${compiler##*mpicc}
    mpirun=${MPIRUN:-$mpirun}
    have "$mpirun" || die 2 "$mpirun is not a command; set MPIRUN to your MPI's launcher"
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
}

launcher_is_open_mpi() { [[ $("$mpirun" --version 2>&1) =~ Open\ ?(MPI|RTE) ]]; }
