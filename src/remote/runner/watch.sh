# The part of the runner that records and looks at what an install watches. It is sent after runner.sh.
#
# Scripts append lines to PLACE/watch: a path, `unit NAME`, `command LABEL: COMMAND` or `certificate PATH`. When the
# install is done, PLACE/watched gets that list, the state of all that it names, and a copy of the small files.
#
# shellcheck disable=SC2154,SC2034

p_newline='
'

# Succeeds for a plain file: a regular one that can be read and has an ASCII name. An unreadable file would stop the
# awk that reads them all, and the ls of busybox prints other characters as `?`.
p_is_plain() {
  case $1 in *[!\ -~]*) return 1 ;; esac
  [ -f "$1" ] && [ ! -L "$1" ] && [ -r "$1" ]
}

# LIST FOLDER [WITHOUT_PLAIN]. Prints the state of what the list names. Commands run in FOLDER, with the install's
# environment.
p_describe() (
  p_list=$1 p_folder=$2 p_without=${3:-} p_count=0
  set --
  while IFS= read -r p_line; do
    case $p_line in
      /*) { [ -n "$p_without" ] && p_is_plain "$p_line"; } || set -- "$@" "$p_line" ;;
      'unit '*) p_unit "${p_line#unit }" "$(systemctl is-enabled -- "${p_line#unit }")" ;;
      'command '*)
        p_count=$((p_count + 1))
        p_ask "${p_line#*: }" "$p_folder" | head -c 65536 | awk -v n="$p_count" '{ print "said " n " " $0 }'
        ;;
    esac
  done <"$p_list"
  unset QUOTING_STYLE TIME_STYLE
  [ $# = 0 ] || LC_ALL=C find -H "$@" -exec ls -ldn {} + -type f -exec sha256sum {} +
) 2>/dev/null

# UNIT [ENABLED]
p_unit() { printf 'unit %s,%s %s\n' "$(systemctl is-active -- "$1" 2>/dev/null)" "${2:-}" "$1"; }

# COMMAND FOLDER
p_ask() (
  cd "$2" || exit
  # shellcheck disable=SC1091
  . ../env
  set -- sh -c "$1"
  if command -v timeout >/dev/null; then set -- timeout -s KILL 10 "$@"; fi
  "$@" </dev/null 3>&- || printf '\n(exit status %s)\n' "$?"
)

# LIST PREFIX ACTION... Has `find` do ACTION to the files of up to 48 KB that are listed, or listed after PREFIX.
p_small_files() (
  p_list=$1 p_prefix=$2
  shift 2
  set -- -type f -size -97 "$@"
  p_count=$#
  while IFS= read -r p_line; do
    p_line=${p_line#"$p_prefix"}
    case $p_line in /*) set -- "$p_line" "$@" ;; esac
  done <"$p_list"
  [ $# = "$p_count" ] || find -H "$@"
) 2>/dev/null

# SOURCE MOST_LINES. A call of a job, the last before it is done.
p_record() {
  [ -s "$p_dir/watch" ] || return 0
  p_guard || return
  p_status=1
  if grep -vE '^(/|unit [^ ]+$|command [^:]+: |certificate /|$)' "$p_dir/watch" >>"$p_dir/log"; then
    p_fail watch/line
    return
  fi
  p_path=$p_dir/watched
  { mkdir -p "$p_path" && LC_ALL=C sort -u "$p_dir/watch" >"$p_path/list"; } || p_end unwritable || return
  p_describe "$p_path/list" "$p_files/$1" | cat >"$p_path/state" || p_end unwritable || return
  if [ "$(wc -l <"$p_path/state")" -gt "$2" ]; then
    rm -rf "$p_path"
    p_fail watch/size
    return
  fi
  p_small_files "$p_path/list" '' -print | tar -chf "$p_path/copies" -T -
  return 0
}

# NAME PLACE FOLDER UNIT... Prints how an install's services are, and what it watches besides plain files. Those are
# added to p_plain, since it takes few processes to look at the files of all installs together.
p_survey() {
  printf 'place %s\npart now\n' "$1"
  p_others='' p_other_paths='' p_without=without-plain
  # A command line has a limit, so later installs look at their own files.
  if [ "${#p_plain}" -gt 65536 ]; then p_without=; fi
  if [ -s "$2/watched/list" ]; then
    while IFS= read -r p_line; do
      case $p_line in
        /*)
          if [ -n "$p_without" ] && p_is_plain "$p_line"; then
            p_plain=$p_plain$p_line$p_newline
          else
            p_others=1 p_other_paths=1
          fi
          ;;
        'certificate '*) p_other_paths=1 ;;
        ?*) p_others=1 ;;
      esac
    done <"$2/watched/list"
  fi
  if [ -n "$p_others" ]; then
    p_describe "$2/watched/list" "$3" "$p_without"
    # Slow commands must not cost this run its lease.
    [ -z "$p_mine" ] || p_renew
  fi
  echo 'part services'
  shift 3
  for p_path; do p_unit "$p_path"; done
}

# WITH_CERTIFICATES NAME PLACE... Prints what each install watches and how that was, and then how p_plain is now.
p_survey_all() (
  p_with=$1
  shift
  p_count=$#
  while [ "$p_count" -gt 0 ]; do
    if [ -s "$2/watched/list" ] && [ -r "$2/watched/state" ]; then
      set -- "$@" "name=$1" "$2/watched/list" "$2/watched/state"
    fi
    shift 2
    p_count=$((p_count - 2))
  done
  [ $# = 0 ] || awk 'FNR == 1 { print "place " name "\npart " (FILENAME ~ /list$/ ? "list" : "was") } { print }' "$@"
  [ -n "$p_plain" ] || exit 0
  echo 'place all'
  unset QUOTING_STYLE TIME_STYLE
  set -f
  IFS=$p_newline
  export LC_ALL=C
  # shellcheck disable=SC2086
  set -- $p_plain
  if [ -n "$p_with" ]; then
    echo 'part certificates'
    find "$@" -size -97 -exec awk "$p_first_certificate" {} +
  fi
  echo 'part now'
  ls -ldn "$@"
  exec sha256sum "$@"
) 2>/dev/null

# shellcheck disable=SC2016
p_first_certificate='
  FNR == 1 { text = ""; inside = 0; seen = 0 }
  /^-----END CERTIFICATE/ && inside { print text, FILENAME; inside = 0; seen = 1 }
  inside { sub(/\r$/, ""); text = text $0 }
  /^-----BEGIN CERTIFICATE/ && !seen { inside = 1 }'

# PLACE. Follows p_survey, and does nothing if p_plain has all its files. Prints the first certificate in each watched
# file, and the first line of FILE.error for each `certificate FILE`.
p_certificates() {
  [ -n "$p_other_paths" ] || return 0
  echo 'part certificates'
  p_small_files "$1/watched/list" 'certificate ' -exec awk "$p_first_certificate" {} +
  echo 'part errors'
  sed -n 's/^certificate //p' "$1/watched/list" | while IFS= read -r p_path; do
    if [ -s "$p_path.error" ]; then printf 'error %s\n' "$(head -n 1 "$p_path.error" | head -c 1000)"; fi
  done
  return 0
}

# Succeeds if a package has asked for a reboot, or a newer kernel of the running flavour is installed.
p_wants_reboot() {
  [ ! -e /run/reboot-required ] || return 0
  p_line=/boot/vmlinuz-$(uname -r)
  [ -e "$p_line" ] || return 1
  printf '%s\n' /boot/vmlinuz-* | sort -V | awk -v running="$p_line" '
    function flavour(path) { sub(/^[^-]*(-[0-9][^-]*)*/, "", path); return path }
    flavour($0) == flavour(running) { newest = $0 }
    END { exit newest == running }'
}
