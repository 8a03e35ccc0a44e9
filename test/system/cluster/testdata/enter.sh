#!/bin/bash
# Makes new mount, network, PID and UTS namespaces fit for a kubelet, and runs a command there.
# This is their PID 1: when it ends, every process and mount goes with it.
# usage: enter.sh DIR SERVICE_IP COMMAND...
set -euo pipefail
dir=$1 service_ip=$2
[ $$ = 1 ] || { echo "$0 must be the first process of new namespaces" >&2; exit 1; }

ip link set lo up
ip address add "$service_ip/32" dev lo

# The kubelet and containerd write here, whatever they are told.
for path in /run /var/log /var/lib; do mount -t tmpfs tmpfs $path; done

# The kubelet sets these for the whole machine. Give it plain files instead.
for name in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
  cat /proc/sys/$name >"$dir/sysctl.${name##*/}"
  mount --bind "$dir/sysctl.${name##*/}" /proc/sys/$name
done

# Volumes that the kubelet mounts must show up in containerd's mount namespace.
mount --bind "$dir" "$dir"
mount --make-rshared "$dir"
mount --make-rshared /run

"${@:3}" &
wait $! # and reap orphans meanwhile
