# What scripts/sanitize and scripts/fuzz share. They source it from the root of the checkout.

install_packages() {
  dpkg-query -Wf '${db:Status-Status}\n' "$@" 2>&1 | [ "$(sort -u)" = installed ] && return
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "$@"
}

# A fresh copy of the sources, so that the extensions built in place are left alone.
copy_checkout() {
  rm -rf "$1"
  mkdir -p "$1"
  git ls-files -z --cached --others --exclude-standard |
    tar --create --null --files-from=- --ignore-failed-read | tar --extract --directory="$1"
}

[ -x .venv/bin/pytest ] || scripts/setup dev
# Otherwise Python hands out pieces of its own arenas, and a sanitizer cannot tell them apart.
export PYTHONMALLOC=malloc
