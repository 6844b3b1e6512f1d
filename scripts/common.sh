# shellcheck shell=bash
# Set-up that the scripts share. Everything here writes to standard error, so that a script's
# standard output holds results alone.

root="$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)"

say() { echo "gemmcast: $*" >&2; }

# Installs those of the named Debian packages that are missing.
install_packages() {
  # Without apt, CMake names what is missing.
  command -v apt-get >/dev/null || return 0
  local package missing=() as_root=()
  for package in "$@"; do
    [[ "$(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null)" == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      say "cannot install ${missing[*]} without root or sudo; trying without them"
      return 0
    fi
    as_root=(sudo)
  fi
  say "installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
  "${apt[@]}" update </dev/null >/dev/null || say "apt-get update failed; using the lists at hand"
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" </dev/null >/dev/null ||
    say "could not install ${missing[*]}; trying without them"
}

install_build_packages() {
  local packages=()
  command -v "${CXX:-c++}" >/dev/null || packages+=(g++)
  command -v cmake >/dev/null || packages+=(cmake)
  command -v ninja >/dev/null || packages+=(ninja-build)
  install_packages zlib1g-dev libcli11-dev libfmt-dev libeigen3-dev libhwy-dev libpugixml-dev rapidjson-dev libsqlite3-dev \
    libcpp-httplib-dev libhowardhinnant-date-dev libjs-vega pkgconf libopenblas0-pthread "${packages[@]}" "$@"
}

install_test_packages() { install_build_packages ccache libgtest-dev librapidcheck-dev "$@"; }

has_nvidia_driver() { [[ -e /proc/driver/nvidia/version || -e /usr/lib/wsl/lib/libcuda.so.1 ]]; }
has_nvcc() { command -v "${CUDACXX:-nvcc}" >/dev/null || [[ -x "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc" ]]; }

# CUDA 13 needs driver 580, and starts at compute capability 7.5.
needs_cuda_12() {
  nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null |
    awk -F, '$1 ~ /^[0-9]/ && ($1 + 0 < 580 || $2 + 0 < 7.5) { found = 1 } END { exit !found }'
}

# Where there is no toolkit, puts one in build-cuda-toolkit/ that suits CUDAARCHS and this machine.
install_cuda_toolkit() {
  has_nvcc && return 0
  if [[ "${CUDAARCHS:-}" =~ (^|;)([56][0-9]|7[02])($|[-;]) ]] || needs_cuda_12; then install_cuda_12; else install_cuda_13; fi
}

install_cuda_13() {
  local toolkit="$root/build-cuda-toolkit/nvidia/cu13"
  if [[ ! -e "$toolkit/lib64" ]]; then
    install_python_packages
    say "installing nvcc, the CUDA runtime and cuBLAS with pip into build-cuda-toolkit/ (1 GB)"
    "$root/.venv/bin/pip" install --quiet --disable-pip-version-check --upgrade --target "$root/build-cuda-toolkit" \
      'cuda-toolkit[nvcc,crt,nvvm,cudart,cccl,cublas]==13.0.*' >&2
    # CMake looks for the names that an installed toolkit has.
    ln -sf libcudart.so.13 "$toolkit/lib/libcudart.so"
    ln -s lib "$toolkit/lib64"
  fi
  export CUDA_HOME="$toolkit"
}

# NVIDIA's wheels of CUDA 12 have no nvcc, so it comes from conda-forge.
install_cuda_12() {
  local toolkit="$root/build-cuda-toolkit/cu12"
  if [[ ! -x "$toolkit/bin/nvcc" ]]; then
    if ! command -v micromamba >/dev/null; then
      say "this GPU or its driver needs CUDA 12: install that toolkit and set CUDA_HOME, or install micromamba"
      return 1
    fi
    say "installing CUDA 12 with micromamba into build-cuda-toolkit/ (2 GB)"
    micromamba create --quiet --yes --prefix "$toolkit" --channel conda-forge cuda-version=12.9 \
      cuda-nvcc-impl cuda-cudart-dev cuda-cudart-static libcublas-dev >&2
  fi
  export CUDA_HOME="$toolkit"
}

# Makes .venv with the packages of requirements-dev.txt, unless it is up to date.
install_python_packages() {
  cmp -s "$root/requirements-dev.txt" "$root/.venv/installed.txt" && return 0
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3 python3-venv
  say "installing requirements-dev.txt with pip into .venv"
  python3 -m venv "$root/.venv"
  "$root/.venv/bin/pip" install --quiet --disable-pip-version-check -r "$root/requirements-dev.txt" >&2
  cp "$root/requirements-dev.txt" "$root/.venv/installed.txt"
}

# Puts PyTorch in build-torch/. conda-forge has a build for the CPU; PyPI's brings 3 GB of CUDA.
install_pytorch() {
  local folder="$root/build-torch" version
  "$folder/bin/python" -c 'import peft, pytest, torchvision' 2>/dev/null && return 0
  rm -rf "$folder"
  say "installing PyTorch into build-torch/"
  if command -v micromamba >/dev/null; then
    version="$("$root/.venv/bin/python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')"
    micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "python=$version" \
      pytorch-cpu=2.13 'torchvision=*=cpu*' pip pytest >&2
  else
    python3 -m venv "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check torch torchvision pytest >&2
  fi
  "$folder/bin/python" -m pip install --quiet --disable-pip-version-check transformers==5.19.0 \
    peft==0.22.0 accelerate==1.16.0 bitsandbytes==0.51.0 >&2
}

# Puts vLLM and SGLang in build-engines/, with PyTorch for the CPU, unless they are up to date.
install_engines() {
  local folder="$root/build-engines" lists=("$root"/tests/engines/{requirements,engines}.txt)
  [[ -d "$folder/llama.cpp" ]] && cat "${lists[@]}" | cmp -s - "$folder/installed.txt" && return 0
  if ! command -v micromamba >/dev/null; then
    say "the engines need llama.cpp, and PyTorch for the CPU, from conda-forge: install micromamba"
    return 1
  fi
  rm -rf "$folder"
  say "installing vLLM, SGLang and llama.cpp into build-engines/ (3.6 GB)"
  micromamba create --quiet --yes --prefix "$folder" --channel conda-forge python=3.11 pip \
    pytorch-cpu=2.13.0 'torchvision=0.28.0=cpu*' >&2
  "$folder/bin/pip" install --quiet --disable-pip-version-check -r "${lists[0]}" >&2
  "$folder/bin/pip" install --quiet --disable-pip-version-check --no-deps -r "${lists[1]}" >&2
  micromamba create --quiet --yes --prefix "$folder/llama.cpp" --channel conda-forge 'llama.cpp=9222=cpu*' >&2
  cat "${lists[@]}" >"$folder/installed.txt"
}

build_python_module() {
  install_packages python3-dev
  install_python_packages
  build build _core -DGEMMCAST_PYTHON=ON "-DPython_EXECUTABLE=$root/.venv/bin/python"
}

# build FOLDER TARGET [CMAKE OPTION...]: silent when there is nothing to do.
build() {
  local folder="$root/$1" target="$2" option configure=false generator=()
  shift 2
  mkdir -p "$folder"
  (
    # Two scripts at once must not build into one folder.
    if command -v flock >/dev/null; then flock 9; fi
    [[ -e "$folder/build.ninja" || -e "$folder/Makefile" ]] || configure=true
    for option in "$@"; do
      option="${option#-D}"
      grep -qsx -- "${option%%=*}:[A-Z]*=${option#*=}" "$folder/CMakeCache.txt" || configure=true
    done
    if [[ ! -e "$folder/CMakeCache.txt" ]] && command -v ninja >/dev/null; then generator=(-G Ninja); fi
    log="$folder/build.log"
    if $configure; then
      say "building $target in ${folder#"$root"/}/, which takes some minutes"
      cmake -S "$root" -B "$folder" "${generator[@]}" "$@" >"$log" 2>&1 || { cat "$log" >&2; exit 1; }
    fi
    cmake --build "$folder" --target "$target" --parallel "$(nproc 2>/dev/null || echo 2)" >"$log" 2>&1 ||
      { cat "$log" >&2; exit 1; }
  ) 9>"$folder/.lock" </dev/null
}

# replace_figures PAGE FIGURES [MARKER]: puts the file FIGURES between the page's two markers.
replace_figures() {
  {
    sed "/^<!-- ${3:-figures} -->$/q" "$1"
    cat "$2"
    sed -n "/^<!-- end of ${3:-figures} -->$/,\$p" "$1"
  } >"$1.new"
  mv "$1.new" "$1"
}
