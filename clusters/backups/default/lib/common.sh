# What every script of this package loads. It runs in the folder of an install or a job.
# shellcheck source-path=SCRIPTDIR/..
. ./shared/system/all.sh
. ./shared/backup.sh
# shellcheck source=/dev/null
. ./settings.sh
unset VAR_REPOSITORY VAR_PASSWORD VAR_ENV VAR_PING

# The folder with this server's records, one folder for each install.
RECORDS=$(cd ../../.. && pwd)
# The timer reaches this install through this link.
LINK=/var/lib/provisioning-backups

. ./lib/restic.sh

owns_timer() {
  case $(readlink "$LINK") in
    */"$INFRA"/*/cluster.backups/files.*) ;;
    *) return 1 ;;
  esac
}

now() {
  date +%s
}

# Prints the shortest and the longest time between two runs of the schedule, in seconds.
schedule_gaps() {
  TZ=UTC systemd-analyze calendar --iterations=3000 -- "$SCHEDULE" |
    sed -En 's/^ *(Next elapse|Iter[a-z.]* #[0-9]+): (.* UTC)$/\2/p' | date --file - +%s |
    awk 'NR > 1 { gap = $1 - last; if (!least || gap < least) least = gap; if (gap > most) most = gap }
      { last = $1 } END { print least + 0, most + 0 }'
}

# Prints the seconds after which a backup is too old, or 0 for never. By default a run may be late by a quarter, or an hour.
max_age() (
  if [ "$MAX_AGE" != 0 ] || [ "$HAS_TIMER" = false ]; then
    echo "$MAX_AGE"
    exit 0
  fi
  gap=$(cut -d' ' -f2 gaps)
  echo $((gap + (gap > 14400 ? gap / 4 : 3600)))
)
