# Judges the containers that the last install made, which EXPECTED lists.

EXPECTED=$STATE/containers

# was_stopped ID: true if somebody stopped it. Docker's API does not tell that from a program that has ended by itself.
was_stopped() {
  grep -qs '"HasBeenManuallyStopped":true' "/var/lib/docker/containers/$1/config.v2.json"
}

# verdict CONTAINER: prints `ok`, `wait`, `idle` or `bad`, the container, and its state in words.
verdict() (
  format='{{.ID}} {{.State.Status}} {{.State.ExitCode}} {{if .State.Health}}{{.State.Health.Status}}{{else}}none{{end}}'
  format="$format {{len .HostConfig.PortBindings}} {{.State.StartedAt}} {{.HostConfig.RestartPolicy.Name}}"
  read -r id status code health ports started policy <<END
$(docker inspect --type container --format "$format" "$1" 2>/dev/null)
END
  case $status/$health in
    /) echo "bad $1 is missing" ;;
    running/none | running/healthy) echo "ok $1 runs since $started" ;;
    running/starting) echo "wait $1 has not passed its healthcheck yet" ;;
    running/*) echo "bad $1 fails its healthcheck" ;;
    restarting/*) echo "wait $1 keeps restarting, last with status $code" ;;
    created/*) echo "idle $1 has not started" ;;
    exited/*)
      if was_stopped "$id"; then
        echo "bad $1 was stopped"
      elif [ "$code/$ports" = 0/0 ] && [ "$policy" != always ] && [ "$policy" != unless-stopped ]; then
        echo "ok $1 has finished"
      else
        echo "bad $1 has exited with status $code"
      fi
      ;;
    *) echo "bad $1 is $status" ;;
  esac
)

verdicts() (
  while read -r container; do
    verdict "$container"
  done <"$EXPECTED"
)

# show_last_lines CONTAINER
show_last_lines() {
  echo "The last lines of $1:"
  docker logs --tail 12 "$1" 2>&1 || true
  docker inspect --type container --format '{{with .State.Health}}{{range .Log}}{{.Output}}{{end}}{{end}}' "$1" |
    sed '/^$/d; s/^/healthcheck: /' | tail -n 2
}

# fail_with_last_lines MESSAGE: shows the containers that have failed, or else those that the others are waiting for.
fail_with_last_lines() {
  verdicts >staged/verdicts
  for kind in '^bad ' '^wait ' '^ok .* runs since '; do
    if grep "$kind" staged/verdicts >staged/culprits; then
      break
    fi
  done
  head -n 3 staged/culprits | while read -r _ container _; do
    show_last_lines "$container" >&2
  done
  culprits=$(sed 's/^[a-z]* //; s/ runs since .*/ has not finished, or keeps restarting/' staged/culprits | paste -sd ';')
  fail "$1${culprits:+: }$(echo "$culprits" | sed 's/;/; /g')"
}

# Starts the containers, and waits until all have been well for three looks in a row with no restart between them. That
# catches a service with no healthcheck that crashes as it starts.
start_and_wait() {
  containers | sort | put_file_unwatched - "$EXPECTED" >/dev/null
  deadline=$(($(date +%s) + VAR_HEALTH_TIMEOUT))
  too_slow="The project is not healthy after $VAR_HEALTH_TIMEOUT seconds"
  # Compose waits without end for what a service depends on.
  status=0
  timeout --kill-after 5 "$VAR_HEALTH_TIMEOUT" "$ROOT/compose" --ansi never up --detach --no-build --no-recreate \
    >staged/up.log 2>&1 || status=$?
  case $status in
    0) ;;
    124 | 137) fail_with_last_lines "$too_slow" ;;
    *)
      if verdicts | grep -q '^bad .* \(exited\|fails\)'; then
        fail_with_last_lines 'The project does not start'
      fi
      fail "The project does not start: $(tail -n 1 staged/up.log)"
      ;;
  esac
  looks=0 before=''
  while [ "$looks" -lt 3 ]; do
    now=$(verdicts)
    if echo "$now" | grep -q '^bad '; then
      fail_with_last_lines 'The project is not healthy'
    elif ! echo "$now" | grep -qv '^ok ' && [ "$now" = "${before:-$now}" ]; then
      looks=$((looks + 1))
    elif [ "$(date +%s)" -ge "$deadline" ]; then
      fail_with_last_lines "$too_slow"
    else
      looks=0
    fi
    before=$now
    if [ "$looks" -lt 3 ]; then
      sleep 1
    fi
  done
}
