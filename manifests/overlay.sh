#!/bin/sh
# Prints a kustomization that installs Bulkhead from your image. `make deploy` applies it.
# usage: overlay.sh PATH_TO_MANIFESTS IMAGE [COMPONENTS]
set -euf
manifests=$1 image=$2

fail() { echo "$*" >&2; exit 1; }

case $image in
'' | *[!A-Za-z0-9._:/@-]*) fail "\"$image\" is not an image name" ;;
esac

echo "resources: [$manifests]"
echo "images:"
echo "  - {name: bulkhead, newName: \"$image\"}"
echo "components:"
for component in $(echo "${3:-}" | tr ',A-Z' ' a-z'); do
  [ -f "$(dirname "$0")/components/$component/kustomization.yaml" ] ||
    fail "no component \"$component\"; there are: $(ls "$(dirname "$0")/components" | xargs)"
  echo "  - $manifests/components/$component"
done
