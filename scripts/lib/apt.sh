# shellcheck shell=bash
# shellcheck disable=SC2030,SC2031  # all that reads APT_WORK runs inside with_private_apt
# Unpacks Debian packages into the cache. Needs no root and changes nothing in the system. Part of setup.sh.

private_apt() {
  apt-get -q -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)" -o Dir::State::Lists="$APT_WORK/lists" \
    -o Dir::Cache="$APT_WORK/cache" -o Acquire::Retries=2 -c "$APT_WORK/no-hooks.conf" "$@"
}

# with_private_apt COMMAND...: runs COMMAND with package lists of its own.
with_private_apt() (
  APT_WORK=$(mktemp -d)
  trap 'rm -rf "$APT_WORK"' EXIT
  mkdir -p "$APT_WORK/lists/partial" "$APT_WORK/cache/archives/partial"
  printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$APT_WORK/no-hooks.conf"
  private_apt update || true # one unreachable source need not stop the others
  "$@"
)

# unpack_packages FOLDER PACKAGES...: the packages and whatever they need that the system lacks.
unpack_packages() {
  local folder=$1 package link target
  shift
  mkdir -p "$folder"
  private_apt install --yes --download-only --no-install-recommends --no-upgrade "$@" || return
  for package in "$APT_WORK"/cache/archives/*.deb; do
    [ ! -e "$package" ] || dpkg-deb --extract "$package" "$folder" || return
  done
  # A -dev package's link to a library that the system already has.
  find "$folder" -xtype l -name '*.so' | while read -r link; do
    target=$(dirname "${link#"$folder"}")/$(basename "$(readlink "$link")")
    [ -e "$target" ] || continue
    ln -sf "$target" "$link"
    ln -sf "$(realpath "$target")" "$(dirname "$link")" # the name that its CMake package looks for
  done
}

# The same, less a Highway before 1.0, whose headers would hide those of the one that CMake then builds.
unpack_libraries() {
  unpack_packages "$@" || return
  grep -qs 'define HWY_MAJOR [1-9]' "$1"/usr/include/hwy/{base,highway}.h ||
    rm -rf "$1/usr/include/hwy" "$1"/usr/lib/*/cmake/hwy
}

unpack_chromium() {
  unpack_packages "$1" chromium fonts-dejavu-core || return
  echo "<fontconfig><dir>/usr/share/fonts</dir><dir>$1/usr/share/fonts</dir><cachedir>$1</cachedir></fontconfig>" >"$1/fonts.conf"
  # shellcheck disable=SC2016  # expanded when it is launched
  printf '%s\n' '#!/bin/sh' 'here=$(dirname "$0") lib=lib/$(uname -m)-linux-gnu' \
    'export FONTCONFIG_FILE=$here/fonts.conf LD_LIBRARY_PATH=$here/usr/$lib:$here/usr/$lib/pulseaudio:$here/$lib' \
    'exec "$here/usr/lib/chromium/chromium" "$@"' >"$1/launch"
  chmod +x "$1/launch"
}

# unpack_alone FOLDER PACKAGE: without what it needs, and even if the system has it.
unpack_alone() {
  cd "$APT_WORK" && private_apt download "$2" && dpkg-deb --extract ./*.deb "$1"
}

# Sets FASHION to the folder with Debian's copy, or to nothing. Where apt has none, it is asked again after an hour.
fashion_mnist() {
  local packaged=usr/share/datasets/fashion-mnist
  FASHION=/$packaged
  [ ! -d "$FASHION" ] || return 0
  FASHION=$CACHE/debian-data/$packaged
  if have apt-get && [ ! -e "$CACHE/debian-data/.ready" ] &&
    [[ -n ${CI:-} || -z $(find "$CACHE/debian-data.log" -mmin -60 2>/dev/null) ]]; then
    say "unpacking Debian's dataset-fashion-mnist into $CACHE"
    install_once "$CACHE/debian-data" with_private_apt unpack_alone "$CACHE/debian-data" dataset-fashion-mnist ||
      say "apt has no dataset-fashion-mnist; bench will download the data when it is needed"
  fi
  [ -d "$FASHION" ] || FASHION=
}

# Sets SLURM to a folder with Debian's Slurm, for the check of launchers; to nothing without apt.
slurm() {
  SLURM=
  have apt-get || return 0
  local packages=(slurmctld slurmd slurm-client libpmix-dev iproute2)
  SLURM=$CACHE/slurm-$(digest "${packages[@]}")
  install_once "$SLURM" with_private_apt unpack_packages "$SLURM" "${packages[@]}" ||
    die "apt could not supply Slurm; see above"
}
