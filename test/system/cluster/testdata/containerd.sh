#!/bin/bash
# Runs containerd in a mount namespace of its own, from the node's folder.
# usage: containerd.sh CGROUP
set -euo pipefail

# With cgroup v1, pods nest under a cgroup that the test can remove. containerd
# does not see the memory hierarchy, so they stay under the caller's memory limit.
if [ -d /sys/fs/cgroup/memory ]; then
  for hierarchy in /sys/fs/cgroup/*; do
    case ${hierarchy##*/} in
    memory | cpuset | unified) umount "$hierarchy" ;;
    *) mkdir -p "$hierarchy/$1" && echo $$ >"$hierarchy/$1/cgroup.procs" ;;
    esac
  done
fi
exec containerd --config containerd.toml --root "$PWD/containerd"
