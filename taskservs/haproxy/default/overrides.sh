#!/bin/sh
# Prints what has been changed in the proxies of `listeners` through HAProxy's admin socket, and so is in no file.
# A server that is down, or whose name does not resolve, is not such a change.
set -eu
. ./shared/haproxy.sh

table=$(curl -q -fsS --noproxy '*' --max-time 5 --unix-socket "$HAPROXY_SOCKET" 'http://localhost/stats;csv')
printf '%s\n' "$table" | awk -F, -v names=" $(awk '{ print $3 }' listeners | xargs) " '
  { proxy = $1; part = $2; status = $18; weight = $19 }
  !index(names, " " proxy " ") || part == "BACKEND" { next }
  part == "FRONTEND" && status ~ /^(STOP|PAUSED)/ { print proxy, "is", status }
  part != "FRONTEND" && status ~ /^(MAINT$|DRAIN)/ { print proxy, part, "is", status }
  part != "FRONTEND" && weight != 1 { print proxy, part, "has the weight", weight }'
