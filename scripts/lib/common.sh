# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# shellcheck shell=bash
# Sourced by every script: where things are, and how packages get installed.

set -euo pipefail

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
PATH=$PATH:/usr/sbin:/sbin

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# Runs a command as root, if we are root or sudo will let us be.
as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	elif ! command -v sudo >/dev/null; then
		return 1
	elif [ -t 0 ]; then
		sudo "$@"
	else
		sudo -n "$@" 2>/dev/null
	fi
}

project_version() {
	sed -n 's/^project(softhfi VERSION \([0-9.]*\).*/\1/p' "$top/CMakeLists.txt"
}

update_package_lists() {
	as_root apt-get update -qq >&2
}

# Installs the packages of the named lists in scripts/packages/.
need_packages() {
	local list package status missing=()

	# Elsewhere than on Debian, the build itself says what it lacks.
	command -v dpkg-query >/dev/null || return 0
	for list; do
		while read -r package; do
			status=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) || true
			[[ $status == installed* ]] || missing+=("$package")
		done <"$top/scripts/packages/$list"
	done
	[ ${#missing[@]} != 0 ] || return 0

	echo "Installing ${missing[*]}" >&2
	if ! update_package_lists || ! as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -qq --no-install-recommends "${missing[@]}" >&2; then
		die "these packages are missing, and could not be installed. As root, run:
    apt-get install ${missing[*]}"
	fi
}

# configure_tree DIRECTORY [CMAKE OPTION...]
configure_tree() {
	cmake -S "$top" -B "$1" -G Ninja --log-level=WARNING -DCMAKE_INSTALL_LIBDIR=lib "${@:2}" >/dev/null
}

# build_configured DIRECTORY TARGET
build_configured() {
	NINJA_STATUS="[progress] " cmake --build "$1" --target "$2" |
		{ grep -vE '^(\[progress\] |ninja: no work)' || true; } >&2
}

# Both, for all of it: build_tree DIRECTORY [CMAKE OPTION...]
build_tree() {
	mkdir -p "$1"
	# Two guests may start at once.
	(
		flock 9
		configure_tree "$@"
		build_configured "$1" all
	) 9>"$1/lock"
}
