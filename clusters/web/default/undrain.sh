# shellcheck source-path=SCRIPTDIR
. ./lib/web.sh

if [ -e "$DRAINING" ]; then
  rm "$DRAINING"
  # Waits until the balancers have noticed, since the next backend may drain as soon as this ends.
  sleep 1.5
fi
