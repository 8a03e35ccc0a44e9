#!/bin/sh
# Prints the manifests, pointed at your image. `make deploy` applies them.
# usage: render.sh IMAGE [COMPONENT...]
set -eu
manifests=$(dirname "$0")
fail() { echo "$*" >&2; exit 1; }

image=${1:-}
case $image in
'') fail 'Name the image that you pushed: IMAGE=registry.example.com/bulkhead:v1' ;;
*://* | *[!A-Za-z0-9._:/@-]* | [!A-Za-z0-9]* | *[!A-Za-z0-9_-])
  fail "\"$image\" is not an image name such as registry.example.com/bulkhead:v1" ;;
esac
shift

name=${image%%@*} tag='' digest=''
case $image in *@*) digest=${image#*@} ;; esac
case ${name##*/} in *:*) tag=${name##*:} name=${name%:*} ;; esac

# kustomize takes only relative paths.
overlay=$(mktemp -d)
trap 'rm -rf "$overlay"' EXIT
cp -R "$manifests/." "$overlay/manifests"

{
  echo 'resources: [manifests]'
  echo "images: [{name: bulkhead, newName: '$name', newTag: '$tag', digest: '$digest'}]"
  echo 'components:'
  printf '%s\n' "$*" | tr 'A-Z, \t\r' 'a-z\n\n\n\n' | sort -u | while read -r component; do
    [ -n "$component" ] || continue
    ls "$manifests/components" | grep -qxF -e "$component" ||
      fail "There is no component \"$component\". There are: $(ls "$manifests/components" | xargs)"
    echo "  - manifests/components/$component"
  done
} >"$overlay/kustomization.yaml"
kubectl kustomize "$overlay"
