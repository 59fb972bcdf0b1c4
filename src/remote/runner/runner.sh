# The server's half of provisioning. One `sh` reads this file and then the requests, which are calls of these
# functions, from standard input. Replies go to standard output and events to standard error, both marked by $p_nonce.
#
# Every name starts with p_, so that no inherited variable changes on its way to a script. A process costs about a
# millisecond, so the usual path keeps to builtins. Whole-line comments and indentation are not sent.
#
# shellcheck disable=SC2154,SC2034

exec 3>&2
p_mine='' p_own_run=''
trap p_leave EXIT
trap 'exit 1' HUP PIPE TERM

p_reply() { printf '\n%s %s\n' "$p_nonce" "$1"; }
p_event() { printf '\n%s %s\n' "$p_nonce" "$*" >&3; }

# STATE_DIR INFRA HOSTNAME
p_open() {
  p_state=$1 p_home=$1/$2/$3 p_runs=$1/$2/.runs/$3 p_boot=
  p_umask=$(umask)
  umask 077
  if [ -r /proc/self/stat ]; then
    p_proc=1
    # A container shares its machine's boot id, so the start time of its first process counts too.
    read -r p_boot </proc/sys/kernel/random/boot_id
    p_started 1
    p_boot=$p_boot.$p_start
  else
    p_proc=
    p_boot=$(sysctl -n kern.boottime | cut -d, -f1 | tr -cd 0-9)
  fi 2>/dev/null
  p_setsid=
  if command -v setsid >/dev/null; then p_setsid=setsid; fi
  for p_path in "$1" "$1/$2" "$p_home"; do
    if [ -d "$p_path" ] && [ ! -x "$p_path" ]; then
      printf '%s cannot be read by this user' "$p_path"
      return 1
    fi
  done
  printf 'boot %s\nhome %s\nruns %s\n' "${p_boot:=unknown}" "$p_home" "$p_runs"
}

# FOLDER. Reports this server's folder in the other default state_dir, if it exists.
p_elsewhere() {
  if [ "$1" != "$p_home" ] && [ -d "$1" ]; then printf 'elsewhere %s\n' "$1"; fi
}

p_cloud_init() {
  if [ -e /run/cloud-init/result.json ] || ! command -v cloud-init >/dev/null; then return 0; fi
  case $(cloud-init status 2>&1) in
    *'status: running'*) echo 'booting cloud-init' ;;
    *'status: not '*) if [ -e /run/cloud-init/enabled ]; then echo 'booting cloud-init'; fi ;;
  esac
}

# Sets p_start to the start time of a live process, which tells it from a later one with the same id.
p_started() {
  p_start=0
  if [ -z "$p_proc" ]; then
    kill -0 "$1" 2>/dev/null
    return
  fi
  read -r p_line 2>/dev/null <"/proc/$1/stat" || return 1
  # shellcheck disable=SC2086
  set -- ${p_line##*) }
  p_start=${20}
  [ "$1" != Z ]
}

# BOOT PID START
p_alive() { [ "$1" = "$p_boot" ] && p_started "$2" && [ "$p_start" = "$3" ]; }

p_clock() {
  if [ -n "$p_proc" ]; then read -r p_now p_line </proc/uptime; else p_now=$(date +%s); fi
  p_now=${p_now%.*}
}

# [FOLDER]. Prints the workers that an earlier session left running, the names of the files that hold records, outputs
# and rosters, and then the numbered lines of those files. With FOLDER, it prints only the files in that one.
p_observe() {
  for p_file in "$p_runs"/worker.*; do
    case $p_file in "$p_runs/worker.$p_mine".*) continue ;; esac
    if p_working "$p_file"; then printf 'worker %s %s\n' "$p_worker" "$p_task"; fi
  done
  [ $# != 0 ] || set -- "$p_home"/* "$p_runs"/job.*
  for p_path; do
    shift
    for p_file in "$p_path/record" "$p_path/outputs" "$p_path/roster"; do
      if [ -s "$p_file" ]; then
        printf 'file %s %s\n' "${p_path##*/}" "${p_file##*/}"
        set -- "$@" "$p_file"
      fi
    done
  done
  # Another run may remove a job's folder meanwhile, which is no fault.
  [ $# = 0 ] || LC_ALL=C grep -ahns '' "$@" || for p_file; do
    [ ! -e "$p_file" ] || [ -r "$p_file" ] || return 1
  done
}

p_working() {
  [ -s "$1" ] && read -r p_was p_worker p_since p_task p_child p_child_since <"$1" || return 1
  p_alive "$p_was" "$p_worker" "$p_since" || p_alive "$p_was" "${p_child:-0}" "${p_child_since:-none}"
}

# Stops what earlier sessions left running, also a script whose worker is gone.
p_stop_workers() {
  for p_file in "$p_runs"/worker.*; do
    p_working "$p_file" || continue
    if p_alive "$p_was" "$p_worker" "$p_since"; then kill -TERM "$p_worker"; else kill -TERM "-$p_child"; fi
  done
}

# FILE OFFSET LENGTH. dd seeks, where the tail of busybox would read all that comes before.
p_read() {
  [ -s "$1" ] || return 0
  {
    [ "$2" = 0 ] || dd bs=1 skip=$(($2 - 1)) count=1 >/dev/null
    head -c "$3"
  } 2>/dev/null <"$1"
}

# FILE LENGTH FOLDER. Raw bytes follow the event. After a failure the rest of them would be read as requests, so it exits.
p_receive() {
  p_event send
  head -c "$2" >>"$1" || {
    p_space
    p_drop "$3"
    p_reply 1
    exit 1
  }
}

# Removes a folder of files that no job came to use, and the folders above it if they hold nothing else.
p_drop() {
  rm -rf "$1"
  rmdir "${1%/*}/fetch" "${1%/*}" "$p_home" 2>/dev/null
}

# Fails, and says why a write may have failed.
p_space() {
  if [ -d "$p_runs" ] && true >"$p_runs/probe"; then rm -f "$p_runs/probe"; fi
  df -Pk "$p_state" 2>/dev/null | {
    read -r p_line
    read -r p_line p_line p_line p_free p_line && [ "$p_free" -lt 1024 ] && echo 'the disk is full'
  }
  return 1
}

# --- The lock ---
# Each holder creates the next numbered file, which only one can. The highest number is the lock, so taking over
# from a dead holder needs no removal, and cannot race. It reads: held EXPIRY BOOT PID START RUN HOLDER

p_newest() {
  p_top=0
  for p_file in "$p_runs"/lock.*; do
    p_file=${p_file##*.}
    if [ "$p_file" != '*' ] && [ "$p_file" -gt "$p_top" ]; then p_top=$p_file; fi
  done
}

p_held() {
  # Read twice, since a read during a renewal may mix the digits of the old and the new expiry.
  for p_try in 1 2; do
    read -r p_word p_until p_was p_owner p_since p_run p_who <"$p_runs/lock.$1" && [ "$p_word" = held ] || return 1
    p_clock
    if [ "$p_now" -le "$p_until" ]; then
      p_alive "$p_was" "$p_owner" "$p_since"
      return
    fi
  done
  return 1
}

p_stamp() {
  p_clock
  printf 'held %s %s\n' "$((p_now + p_lease))" "$p_holder" 1<>"$p_runs/lock.$p_mine"
}

# SECONDS RUN HOLDER. Fails with 4, and prints the holder, if another run has it.
p_lock() {
  if [ ! -d "$p_runs" ]; then
    # Let other users see that these folders exist, but not read them, so that a run without root notices the records.
    if [ "$p_state" = /var/lib/provisioning ]; then (umask 066 && mkdir -p "${p_home%/*}"); fi
    mkdir -p "$p_runs" || p_space || return
  fi
  p_started $$
  p_lease=$1 p_own_run=$2 p_holder="$p_boot $$ $p_start $2 $3"
  while :; do
    p_newest
    if [ "$p_top" != 0 ]; then
      # An empty file is either being written just now, or was left by a crash.
      [ -s "$p_runs/lock.$p_top" ] || sleep 1
      if p_held "$p_top" 2>/dev/null && [ "$p_run" != "$2" ]; then
        printf %s "$p_who"
        return 4
      fi
    fi
    p_next=$((p_top + 1))
    set -C
    if true 2>/dev/null >"$p_runs/lock.$p_next"; then p_mine=$p_next; fi
    set +C
    if [ -z "$p_mine" ]; then
      [ -e "$p_runs/lock.$p_next" ] || p_space || return
    elif ! p_stamp; then
      rm -f "$p_runs/lock.$p_mine"
      p_mine=
      p_space || return
    else
      p_newest
      if [ "$p_top" = "$p_mine" ]; then break; fi
      p_mine=
    fi
  done
  if [ $((p_mine % 16)) = 0 ]; then p_tidy; fi
  p_sweep
}

p_any_worker() {
  for p_file in "$p_runs"/worker.*; do
    if p_working "$p_file"; then return 0; fi
  done
  return 1
}

# Removes the job folders that other runs left behind, since those may hold secrets. The caller has the lock.
# job.RUN.ID was made under the lock, so its run is over. Any other may still be in use: one with 12 characters by a
# health check or a shell, and a longer one by a workflow that is yet to be resumed.
p_sweep() {
  for p_path in "$p_runs"/job.*; do
    if [ ! -d "$p_path" ] || p_any_worker; then break; fi
    case ${p_path##*/} in
      "job.$p_own_run".*) ;;
      job.*.*) rm -rf "$p_path" ;;
      job.????????????) find "$p_path" -prune -mtime +0 -exec rm -rf {} + ;;
      *) find "$p_path" -prune -mtime +6 -exec rm -rf {} + ;;
    esac
  done
  return 0
}

p_tidy() {
  set --
  for p_path in "$p_runs"/lock.* "$p_runs"/worker.*; do
    case $p_path in
      "$p_runs"/lock.*) [ "${p_path##*.}" -lt "$p_mine" ] || continue ;;
      *) if p_working "$p_path"; then continue; fi ;;
    esac
    set -- "$@" "$p_path"
  done
  rm -f "$@"
  return 0
}

# Fails with 4 if the lock is no longer ours.
p_renew() {
  p_newest
  [ "$p_top" = "$p_mine" ] && p_stamp || return 4
}

p_owns() {
  p_newest
  [ "$p_top" = "$p_mine" ] && p_held "$p_mine"
}

# As p_owns, for a worker that has read the lock once. The shell reads a byte at a time, so the lock is read again only
# when the expiry that it had has passed, or p_unlock has made the empty file worker.LOCK.0.
p_still_owns() {
  p_clock
  if [ "$p_now" -le "$p_sure_until" ] && [ ! -e "$p_runs/worker.$p_mine.0" ] && kill -0 $$; then
    p_newest
    [ "$p_top" = "$p_mine" ]
  else
    p_owns && p_sure_until=$p_until
  fi
}

# Frees the lock, and tells the workers that are running so with the file worker.LOCK.0. A worker that starts later
# reads the lock itself, and finds it free.
p_unlock() {
  if [ -n "$p_mine" ]; then
    printf free 1<>"$p_runs/lock.$p_mine"
    for p_file in "$p_runs/worker.$p_mine".*; do
      if [ -s "$p_file" ]; then true >"$p_runs/worker.$p_mine.0"; fi
    done
  fi 2>/dev/null
  p_mine=
}

# Runs when the connection ends. If this run still has job folders, a background process removes them later.
p_leave() {
  p_unlock
  set -- "$p_runs/job.$p_own_run".*
  if [ -d "$1" ]; then p_reap "$@" </dev/null >/dev/null 2>&1 3>&- & fi
}

# FOLDER... Waits until their scripts have ended and the run has had ten leases to reconnect.
p_reap() {
  trap '' HUP
  while [ -d "$1" ] && sleep $((p_lease * 10)); do
    p_newest
    if p_any_worker || p_held "$p_top"; then continue; fi
    rm -rf "$@"
  done
}

# --- Workers ---
# A worker is a background shell that runs a chain of jobs in order. It outlives the connection, but starts nothing
# once the lease is gone. It names itself in a file before it looks at the lock, and a successor takes the lock before
# it looks at those files, so one of the two always sees the other.

# CHAIN LOCKED
p_work() {
  p_chain=$1 p_marker=${2:+$p_runs/worker.$p_mine.$1} p_stop='' p_pid='' p_begun=0 p_sure_until=-1
  trap : HUP PIPE
  trap 'p_halt cancelled' TERM
  trap 'p_halt timeout' ALRM
  if [ -n "$p_proc" ]; then read -r p_self p_line </proc/self/stat; else p_self=$(exec sh -c 'echo $PPID'); fi
  p_started "$p_self"
  p_identity="$p_boot $p_self $p_start"
  # Where there is no setsid, job control gives each script its process group.
  if [ -z "$p_setsid" ]; then set -m; fi
}

# Takes the folders that the chain's jobs were sent, and removes those that no job came to use.
p_over() {
  shift "$p_begun"
  for p_path; do
    if [ -n "$p_path" ]; then p_drop "$p_path"; fi
  done
  if [ -n "$p_marker" ]; then true >"$p_marker"; fi
  p_event over "$p_chain"
}

# CHAIN PID. Sends the event `over` for a worker that has died without sending it.
p_watch() { p_started "$2" || p_event over "$1"; }

# CHAIN PID. The wait is in the background, so that this shell still frees the lock at once if the connection ends.
p_cancel() {
  kill -TERM "$2" 2>/dev/null
  {
    while p_started "$2"; do sleep 0.05 || sleep 1; done
    p_event over "$1"
  } >/dev/null 2>&1 &
}

p_halt() {
  if [ -z "$p_pid" ] && [ "$1" = timeout ]; then return; fi
  if [ "$p_stop" != cancelled ]; then p_stop=$1; fi
  if [ -z "$p_pid" ]; then return; fi
  kill -TERM "-$p_pid" || kill -TERM "$p_pid"
  p_grace=50
  while [ "$p_grace" -gt 0 ] && kill -0 "-$p_pid"; do
    sleep 0.1 || { sleep 1 && p_grace=$((p_grace - 9)); }
    p_grace=$((p_grace - 1))
  done
  kill -KILL "-$p_pid"
}

# NUMBER FOLDER FILES EXPORTS PIPED
p_job() {
  p_number=$1 p_dir=$2 p_files=$3 p_exports=$4 p_piped=$5 p_out=$2/log p_watch_file=$2/watch p_just_guarded=
  case ${2##*/} in job.* | hook.*) p_watch_file=/dev/null ;; esac
  p_guard && p_just_guarded=1
}

# The lock is not looked at again when no process has run since.
p_guard() {
  if [ -n "$p_just_guarded" ]; then
    p_just_guarded=
  elif [ -n "$p_marker" ]; then
    p_mark || p_end unwritable || return
    p_still_owns || p_end stopped || return
  fi
  [ -z "$p_stop" ] || p_end stopped
}

p_mark() { printf '%s %s %s\n' "$p_identity" "${p_dir##*/}" "$*" 1<>"$p_marker"; }

p_end() {
  p_logged=
  if [ -s "$p_dir/log" ]; then p_logged=logged; fi
  p_event end "$p_number" "$1" "$p_logged"
  [ "$1" = finished ]
}

# A record is a JSON line and later patches to it. A line that was torn by a crash does not parse, and is ignored.
p_append() { printf '\n%s\n' "$2" >>"$1/record"; }
p_note() { p_append "$p_dir" "$1" || p_end unwritable; }

# RECORD KEEP FOLDERS. With KEEP, the log, outputs and watched paths of the attempt before are continued.
# FOLDERS names those of earlier installs that stay, for a rollback.
p_begin() {
  if [ -e "$p_dir/record" ]; then
    p_just_guarded=
    { printf '%s\n' "$1" >"$p_dir/record.new" && mv -f "$p_dir/record.new" "$p_dir/record"; } || p_end unwritable || return
    # Remove the files rather than empty them, since a daemon of the last install may still write to its log.
    [ -n "$2" ] || { rm -rf "$p_dir/log" "$p_dir/outputs" "$p_dir/fetch" "$p_dir"/watch* && mkdir "$p_dir/fetch"; }
  elif ! printf '%s\n' "$1" >"$p_dir/record"; then
    rm -f "$p_dir/record"
    p_end unwritable || return
  fi
  for p_path in "$p_dir"/files.*; do
    case " $3 ${p_files##*/} " in
      *" ${p_path##*/} "*) ;;
      *) p_just_guarded='' && rm -rf "$p_path" ;;
    esac
  done
  p_resume
}

p_resume() {
  p_begun=$((p_begun + 1))
  true >>"$p_dir/outputs" || p_end unwritable
}

# SECONDS SOURCE PROGRAM...; sets p_status.
p_spawn() {
  p_seconds=$1 p_source=$2 p_timer=
  shift 2
  (
    cd "$p_files/$p_source" || exit
    # shellcheck disable=SC1091
    . "$p_files/env"
    eval "$p_exports"
    export PROVISIONING_SOURCE="$p_source" PROVISIONING_OUTPUT="$p_dir/outputs"
    export PROVISIONING_FETCH="$p_dir/fetch" PROVISIONING_REBOOT="$p_dir/reboot" PROVISIONING_WATCH="$p_watch_file"
    umask "$p_umask"
    # shellcheck disable=SC2086
    exec $p_setsid "$@"
  ) </dev/null >>"$p_out" 2>&1 3>&- &
  p_pid=$!
  if [ -n "$p_marker" ] && p_started "$p_pid"; then p_mark "$p_pid" "$p_start"; fi
  if [ "$p_seconds" != 0 ]; then
    # shellcheck disable=SC2016
    $p_setsid sh -c 'sleep "$1" && kill -ALRM "$2"' sh "$p_seconds" "$p_self" 3>&- &
    p_timer=$!
  fi
  if [ -n "$p_stop" ]; then p_halt "$p_stop"; fi
  # A write to a closed channel, or a hang-up, interrupts the wait without ending the script.
  while
    wait "$p_pid"
    p_status=$?
    [ "$p_status" -gt 128 ] && kill -0 "$p_pid"
  do :; done
  p_pid=
  if [ -n "$p_timer" ]; then
    kill -KILL "$p_timer"
    kill -KILL "-$p_timer"
  fi
  if [ -n "$p_stop" ]; then p_status=$p_stop; fi
}

# As p_spawn. Opening /dev/stdout or /dev/stderr would empty a log that is a file, so this script writes to a pipe.
p_spawn_piped() {
  rm -f "$p_dir/pipe"
  if ! mkfifo "$p_dir/pipe"; then
    p_spawn "$@"
    return
  fi
  cat <"$p_dir/pipe" >>"$p_dir/log" 3>&- &
  p_copier=$! p_out=$p_dir/pipe
  p_spawn "$@"
  # Wait at most a second for the rest of the output, since a daemon may keep the pipe open for good.
  p_grace=100
  while [ "$p_grace" -gt 0 ] && p_started "$p_copier"; do
    sleep 0.01 || { sleep 1 && p_grace=0; }
    p_grace=$((p_grace - 1))
  done
  rm -f "$p_dir/pipe"
  p_out=$p_dir/log
}

p_fail() {
  p_note "{\"running\":null,\"failed\":{\"script\":\"$1\",\"status\":\"$p_status\"}}" && p_end stopped
}

# Whether the server is shutting down: a script that ends with `reboot` exits with 0 all the same.
# A status above 128 counts too, since the shutdown may kill systemctl.
p_going_down() {
  [ -d /run/systemd/system ] || return 1
  p_line=$(systemctl is-system-running 2>/dev/null)
  [ "$?" -gt 128 ] || [ "$p_line" = stopping ]
}

# KEY SECONDS SOURCE PROGRAM...
p_script() {
  p_key=$1
  shift
  p_guard && p_note "{\"running\":\"$p_key\",\"failed\":null}" || return
  if [ -e "$p_dir/reboot" ]; then rm -f "$p_dir/reboot"; fi
  p_event run "$p_number" "$p_key"
  if [ -n "$p_piped" ]; then p_spawn_piped "$@"; else p_spawn "$@"; fi
  if [ -s "$p_dir/outputs" ] && [ "$(wc -c <"$p_dir/outputs")" -gt "$p_output_limit" ]; then
    true >"$p_dir/outputs"
    p_status=overflow
  fi
  if [ "$p_status" = 0 ] && [ ! -e "$p_dir/reboot" ] && p_going_down; then p_status=shutdown; fi
  if [ "$p_status" != 0 ]; then
    p_fail "$p_key"
  elif [ -e "$p_dir/reboot" ]; then
    p_note "{\"running\":null,\"ran:$p_key\":true,\"reboot\":\"$p_boot\"}" && p_end stopped
  else
    p_note "{\"running\":null,\"ran:$p_key\":true}"
  fi
}

# Stops the job if it has outputs, since provisioning must read them before the install counts as done.
p_pause_for_outputs() { [ ! -s "$p_dir/outputs" ] || p_end stopped; }

# KEY SECONDS SOURCE COMMAND INTERVAL. Without an interval it tries once. Only the last attempt is logged.
# Its text is moved into place, since the timeout may come between emptying a file and writing it.
p_check() {
  p_guard || return
  p_event run "$p_number" "$1"
  true >"$p_dir/check"
  p_watch_file=/dev/null
  # shellcheck disable=SC2016
  p_spawn "$2" "$3" sh -c 'until said=$(sh -ec "$1" 2>&1); do
printf "%s\n" "$said" >"$3.new"; mv -f "$3.new" "$3"
[ -n "$2" ] || exit 1; sleep "$2" 2>/dev/null || sleep 1; done' sh "$4" "$5" "$p_dir/check"
  if [ "$p_status" = 0 ]; then return; fi
  cat "$p_dir/check" >>"$p_dir/log"
  p_fail "$1"
}

# `current` tells the server's own timers where the files of a package with backup scripts are.
p_done() {
  if [ -e "$p_files/backup.sh" ] && [ "${p_files%/*}" = "$p_dir" ]; then
    printf '%s\n' "${p_files##*/}" 1<>"$p_dir/current" || p_end unwritable || return
  fi
  p_note '{"state":"done"}' && p_end finished
}
