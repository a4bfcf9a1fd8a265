#!/bin/sh
# On Debian or Ubuntu, install the X libraries that Qt needs, and Xvfb for the tests.
command -v apt-get >/dev/null || exit 0

missing=""
for package in xvfb xauth libgl1 libegl1 libgl1-mesa-dri libglx-mesa0 libdbus-1-3 libfontconfig1 \
    fonts-dejavu-core libxkbcommon-x11-0 libx11-xcb1 libxcb-cursor0 libxcb-icccm4 libxcb-image0 \
    libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-shape0 libxcb-xinerama0; do
    dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q "ok installed" || missing="$missing $package"
done
# Newer releases renamed GLib's package, so look for the library itself.
/sbin/ldconfig -p | grep -q libglib-2.0 || missing="$missing libglib2.0-0"
[ -n "$missing" ] || exit 0

if [ "$(id -u)" = 0 ]; then
    sudo=""
elif sudo -n true 2>/dev/null; then
    sudo="sudo"
else
    echo "Some system packages are missing. Run this line, then try again:" >&2
    echo "sudo apt-get update && sudo apt-get install -y$missing" >&2
    exit 1
fi
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
