#!/bin/bash
# Runs a command with the Ceph of another Debian release first on its PATH. It needs root and debootstrap.
# usage: with-debian.sh SUITE COMMAND...
set -euo pipefail
[ $# -ge 2 ] || { echo "usage: $0 SUITE COMMAND..." >&2; exit 2; }
case $1 in *[!a-z]* | '') echo "SUITE must be a name such as trixie or sid, not \"$1\"" >&2; exit 2 ;; esac
root=${XDG_CACHE_HOME:-$HOME/.cache}/bulkhead/ceph-$1
programs=(ceph rados monmaptool ceph-mon ceph-mgr ceph-osd)

if [ ! -e "$root/wrappers" ]; then
  [ -x "$root/usr/bin/apt-get" ] || debootstrap --variant=minbase "$1" "$root"
  printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d" # so that no package starts a daemon
  chmod +x "$root/usr/sbin/policy-rc.d"
  chroot "$root" apt-get -o Acquire::Check-Valid-Until=false update
  # Some packages' scripts need /proc.
  DEBIAN_FRONTEND=noninteractive unshare --mount-proc="$root/proc" \
    chroot "$root" apt-get install --yes --no-install-recommends ceph-mon ceph-osd ceph-mgr ceph-common
  mkdir "$root/wrappers"
fi
for program in "${programs[@]}"; do
  printf '#!/bin/sh\nexec chroot "$CEPH_ROOT" %s "$@"\n' "$program" >"$root/wrappers/$program"
  chmod +x "$root/wrappers/$program"
done

# The mounts end with the command. The lab keeps its files under /tmp.
export CEPH_ROOT=$root TMPDIR=/tmp PATH=$root/wrappers:$PATH
exec unshare --mount bash -ec 'for dir in /proc /sys /dev /tmp; do mount --rbind $dir "$CEPH_ROOT$dir"; done; ceph --version; exec "$@"' - "${@:2}"
