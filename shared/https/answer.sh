#!/bin/sh
# Answers one HTTP request on standard input. HAProxy passes on only these paths below /.well-known, in plain characters:
#
#   acme-challenge/TOKEN                        the authority's challenge, from whichever member has it
#   provisioning/challenge/TOKEN                the same, from this server alone
#   provisioning/key                            this server's public key
#   provisioning/ordering/DOMAIN                200 while this server orders a certificate for the domain
#   provisioning/certificate/DOMAIN/HOSTNAME    the certificate and its key, encrypted for that member
#
# A member is whoever answers on port 80 of its address, which is also all that the authority asks for.
set -eu
cd /var/lib/provisioning-https

reply() {
  printf 'HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %s\r\nConnection: close\r\n\r\n%s' "$1" "${#2}" "$2"
  exit 0
}

reply_with() {
  if [ -z "$1" ]; then
    reply '404 Not Found' ''
  fi
  reply '200 OK' "$1"
}

fetch() {
  curl -q --silent --fail --globoff --noproxy '*' --max-time 3 --max-filesize 20000 "$@"
}

own_challenge() {
  cat "challenges/.well-known/acme-challenge/$1" 2>/dev/null
}

peers_challenge() {
  # shellcheck disable=SC2046
  set -- $(cat sites/*/peers 2>/dev/null | awk -v token="$1" '!seen[$2]++ { print "http://" $2 "/.well-known/provisioning/challenge/" token }')
  if [ $# -gt 0 ]; then
    fetch --parallel --parallel-immediate "$@" 2>/dev/null
  fi
}

# send_certificate DOMAIN HOSTNAME. The key to encrypt with comes from the member's address, never from who is asking.
send_certificate() {
  if [ ! -s "sites/$1/cert.pem" ]; then
    reply_with ''
  fi
  address=$(awk -v hostname="$2" '$1 == hostname { print $2 }' "sites/$1/peers")
  if [ -z "$address" ]; then
    reply '403 Forbidden' ''
  fi
  sealed=$(fetch "http://$address/.well-known/provisioning/key" |
    openssl cms -encrypt -binary -aes-256-gcm -outform PEM -in "sites/$1/cert.pem" /dev/stdin) || reply '502 Bad Gateway' ''
  reply_with "$sealed"
}

read -r _ path _
# Reads the headers to their end. Closing with unread bytes would reset the connection.
while read -r header && [ "${#header}" -gt 1 ]; do :; done
last=${path##*/}
case ${path#/.well-known/} in
  *..* | *[!A-Za-z0-9_./-]*) reply_with '' ;;
  "acme-challenge/$last") reply_with "$(own_challenge "$last" || peers_challenge "$last")" ;;
  "provisioning/challenge/$last") reply_with "$(own_challenge "$last")" ;;
  provisioning/key) reply_with "$(cat server.crt)" ;;
  # An order takes seconds, so an old mark was left by a crash.
  "provisioning/ordering/$last") reply_with "$(find "sites/$last/ordering" -mmin -6 -printf yes 2>/dev/null)" ;;
  provisioning/certificate/*/*) send_certificate "$(basename "${path%/*}")" "$last" ;;
  *) reply_with '' ;;
esac
