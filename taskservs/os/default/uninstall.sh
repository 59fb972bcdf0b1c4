#!/bin/sh
set -eu
. ./shared/system/all.sh
. ./shared/block.sh

for file in /etc/hosts /etc/cloud/templates/hosts.debian.tmpl; do
  if [ -e "$file" ]; then
    put_block "$file" ''
  fi
done
