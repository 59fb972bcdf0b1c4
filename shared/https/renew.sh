#!/bin/sh
# Runs as a service, and keeps a certificate for each folder in sites/. A certificate is due once a third of its life is
# left. It then comes from another member if one has a newer, and else from the authority, which one member asks at a time.
set -eu
HTTPS=/var/lib/provisioning-https
CHALLENGES=$HTTPS/challenges/.well-known/acme-challenge

now() { date +%s; }

fetch() {
  curl -q --silent --globoff --noproxy '*' --connect-timeout 3 --max-time 10 --max-filesize 100000 "$@"
}

# time_in PEM startdate|enddate: in seconds since 1970.
time_in() {
  date --date "$(openssl x509 -in "$1" -noout "-$2" | cut -d= -f2)" +%s
}

# is_usable PEM: true if it is from this site's authority, which its first line names, and is for this domain and key.
is_usable() {
  [ "$(head -n 1 "$1" 2>/dev/null)" = "# $directory" ] &&
    openssl x509 -in "$1" -noout -checkhost "$domain" 2>/dev/null | grep -q 'does match' &&
    [ "$(openssl x509 -in "$1" -noout -pubkey)" = "$(openssl pkey -in "$1" -pubout 2>/dev/null)" ]
}

is_due() {
  if ! is_usable cert.pem; then
    return 0
  fi
  end=$(time_in cert.pem enddate)
  [ $((end - $(now))) -le $(((end - $(time_in cert.pem startdate)) / 3)) ]
}

# Puts new.pem in its place, if it is better than what is there.
take_new() {
  if is_usable new.pem && { ! is_usable cert.pem || [ "$(time_in new.pem enddate)" -gt "$(time_in cert.pem enddate)" ]; }; then
    chgrp provisioning-https new.pem
    chmod 640 new.pem
    sync new.pem
    mv new.pem cert.pem
    echo "$domain has a new certificate, from $1"
  fi
  rm -f new.pem
}

# Has HAProxy load the certificate. That is noted only afterwards, so a later round makes up for a failed reload.
activate() {
  if [ ! -s cert.pem ] || { [ -L "$HTTPS/live/$domain.pem" ] && [ "$(sha256sum cert.pem)" = "$(cat loaded 2>/dev/null)" ]; }; then
    return 0
  fi
  ln -sfn "$PWD/cert.pem" "$HTTPS/live/$domain.pem"
  # A reload has only begun when systemctl returns.
  if ! (flock 9 && systemctl try-reload-or-restart "$unit" && sleep 1) 9>>"$HTTPS/reload.lock"; then
    give_up "$unit refuses to load it"
  fi
  sha256sum cert.pem >loaded
}

# Ends the work on this site for this round, and tells `status` why.
give_up() {
  if [ -s cert.pem ]; then
    message="the certificate of $domain cannot be renewed: $1"
  else
    message="$domain has no certificate yet: $1"
  fi
  if [ "$message" != "$(cat cert.pem.error 2>/dev/null)" ]; then
    printf '%s\n' "$message" | tee cert.pem.error
  fi
  exit 1
}

# Sets `withholder` to a member that has a certificate, and could not give it.
ask_peers() {
  withholder=''
  while is_due && read -r peer address; do
    url=http://$address/.well-known/provisioning/certificate/$domain/$hostname
    case $(fetch --output sealed --write-out '%{http_code}' "$url" || true) in
      200)
        openssl cms -decrypt -binary -inform PEM -in sealed -inkey "$HTTPS/server.pem" -out new.pem || true
        take_new "$peer"
        ;;
      403 | 502) withholder=$peer ;;
    esac
  done <peers
  rm -f sealed
}

is_peer_ordering() {
  while read -r _ address; do
    if fetch --fail --output /dev/null "http://$address/.well-known/provisioning/ordering/$domain"; then
      return 0
    fi
  done <peers
  return 1
}

is_older_than() {
  [ -n "$(find "$2" -mmin "+$1")" ]
}

# has_lasted MINUTES NAME: true if the condition of that name was first met that long ago. A file notes when.
has_lasted() {
  if [ ! -e "$2" ]; then
    touch "$2"
  fi
  is_older_than "$1" "$2"
}

# Tries what the authority will, at each of the domain's addresses. Authorities allow only a few failures an hour.
require_name_points_here() {
  addresses=$(getent ahosts "$domain" | awk '!seen[$1]++ { print $1 }')
  if [ -z "$addresses" ]; then
    give_up 'the name does not resolve'
  fi
  token=check-$(openssl rand -hex 16)
  (umask 022 && printf %s "$token" >"$CHALLENGES/$token")
  for ip in $addresses; do
    url=http://$domain/.well-known/acme-challenge/$token
    if answer=$(fetch --resolve "$domain:80:$ip" "$url"); then
      [ "$answer" = "$token" ] || give_up "the name points to $ip, which does not lead to these servers"
    elif has_lasted 360 unreachable; then
      # Some networks keep a server from reaching its own public address, so now and then the authority may try.
      rm unreachable
      return 0
    else
      give_up "the name points to $ip, where port 80 does not answer"
    fi
  done
  rm -f unreachable
}

# After each refusal it waits twice as long, from five minutes up to five hours.
may_ask_authority() {
  if [ ! -s refusals ]; then
    return 0
  fi
  is_older_than "$(awk '{ minutes = minutes ? 2 * minutes : 5 } END { print (minutes < 300 ? minutes : 300) }' refusals)" refusals
}

order() {
  if [ -n "$(cat trust)" ]; then
    export LEGO_CA_CERTIFICATES="$PWD/trust"
  fi
  mkdir -p "$HTTPS/lego"
  issued=$HTTPS/lego/certificates/$domain
  # lego writes the challenge for answer.sh, which is another user. Its own folder is private all the same.
  if ! (umask 022 && timeout 300 lego --accept-tos --email "$email" --server "$directory" --path "$HTTPS/lego" \
    --domains "$domain" --key-type ec256 --http --http.webroot "$HTTPS/challenges" run) >lego.log 2>&1; then
    cat lego.log
    now >>refusals
    give_up "the authority did not issue one: $(grep . lego.log | tail -n 1 | sed -E 's|^[0-9/]+ [0-9:]+ ||')"
  fi
  { echo "# $directory" && cat "$issued.crt" "$issued.key"; } >new.pem
  rm -f "$issued.crt" "$issued.key" "$issued.json" "$issued.issuer.crt"
  take_new "$directory"
  if is_due; then
    now >>refusals
    give_up 'the authority issued one that cannot be used'
  fi
}

# Exits with 1 if the site is still due.
tend() {
  domain=${PWD##*/}
  { read -r hostname && read -r unit && read -r directory && read -r email; } <settings
  trap 'rm -f ordering "$CHALLENGES"/check-*' EXIT
  activate
  ask_peers
  if is_due; then
    # A member learns of a new one when its own install runs, which is usually at about the same time.
    if [ -n "$withholder" ] && ! has_lasted 2 withheld; then
      if is_older_than 1 withheld; then
        give_up "$withholder has one, and does not know this server yet, or cannot reach its port 80"
      fi
      exit 1
    fi
    may_ask_authority || exit 1
    require_name_points_here
    # Each member marks its order before it looks for others, so of two that begin together at least one steps back.
    (umask 022 && touch ordering)
    if is_peer_ordering; then
      exit 1
    fi
    # Another member may have finished just before that look.
    ask_peers
  fi
  if is_due; then
    order
  fi
  activate
  rm -f cert.pem.error refusals withheld
}

if [ $# = 1 ]; then
  cd "$1"
  tend
  exit 0
fi

# While a site is due, rounds follow each other quickly at first. The random part keeps members out of step.
pause=1
while :; do
  is_any_due=false
  for site in "$HTTPS"/sites/*; do
    if [ -s "$site/settings" ] && ! flock "$HTTPS/lock" sh "$0" "$site"; then
      is_any_due=true
    fi
  done
  if $is_any_due; then
    sleep "$pause.$(shuf --input-range 0-9 --head-count 1)"
    pause=$((pause < 60 ? pause + 1 : 60))
  else
    pause=1
    sleep 60
  fi
done
