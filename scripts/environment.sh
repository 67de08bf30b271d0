# Sourced by the other scripts: makes a virtual environment and installs what they ask for.

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"

find_python() {
    local candidate
    for candidate in ${PYTHON:+"$PYTHON"} python3 python3.13 python3.12 python3.11 python; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "error: Python 3.11 or later is needed; set PYTHON to its path" >&2
    return 1
}

# The extra that suits the driver, or nothing where there is no GPU.
cuda_extra() {
    local version
    version="$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null)" || return 0
    if [[ "$version" =~ ^([0-9]+)\. ]]; then
        if ((BASH_REMATCH[1] >= 580)); then echo cu13; else echo cu12; fi
    fi
}

# Shows pip's output only if it fails.
pip_install() {
    local log="$environment/pip.log"
    (cd "$root" && "$python" -m pip install "$@" >"$log" 2>&1) || { cat "$log" >&2 && return 1; }
}

# use_environment FOLDER: sets $python.
use_environment() {
    environment="$root/$1"
    python="$environment/bin/python"
    if [[ ! -e "$environment/ready" ]]; then
        local base
        base="$(find_python)"
        echo "Making $1..." >&2
        "$base" -m venv "$environment"
        pip_install 'pip>=25.1'
        touch "$environment/ready"
    fi
}

# install PIP_ARGUMENT...: does nothing if they and pyproject.toml are as they last were.
install() {
    local stamp
    stamp="$environment/installed-$({ echo "$root $*"; cat "$root/pyproject.toml"; } | cksum | cut -d' ' -f1)"
    if [[ ! -e "$stamp" ]]; then
        echo "Installing packages into ${environment##*/}; the first time can take a few minutes..." >&2
        pip_install "$@"
        touch "$stamp"
    fi
}

# install_project [EXTRA,...] [PIP_ARGUMENT...]
install_project() {
    install --editable ".${1:+[$1]}" "${@:2}"
}

# install_debian PACKAGE...: does nothing if they are all there.
install_debian() {
    local package apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    for package in "$@"; do
        if [[ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" != installed ]]; then
            "${apt[@]}" update
            "${apt[@]}" install --yes --no-install-recommends "$@"
            return
        fi
    done
}
