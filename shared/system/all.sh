# Loads the helpers of this folder. Add `include: [shared/system]` to package.yaml, then
#   . ./shared/system/all.sh
# They rely on `set -e`, so do not call one that changes something as the condition of an `if`.

. ./shared/system/base.sh
. ./shared/system/files.sh
. ./shared/system/systemd.sh
# This is the only file that knows a family of systems. Another family needs one in its place.
. ./shared/system/apt.sh
