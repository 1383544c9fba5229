# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# shellcheck shell=bash
# Builds for an architecture that need not be the machine's, inside a system from debian-root.

: "${top:?source common.sh first}"

# cross_install x86_64|aarch64 [PACKAGE...], with what the build needs. Sets processor and triplet.
cross_install() {
	local architecture=arm64 packages

	processor=$1
	triplet=$1-linux-gnu
	[ "$1" != x86_64 ] || architecture=amd64
	mapfile -t packages < <(printf '%s\n' "${@:2}" | cat - "$top/scripts/packages/build" |
		sed "/^$/d; /^li/s/\$/:$architecture/")
	[ "$1" = "$(uname -m)" ] || packages+=("gcc-${triplet/_/-}" "libc6-dev-$architecture-cross")
	dpkg --add-architecture $architecture
	update_package_lists
	apt-get install -qq --no-install-recommends "${packages[@]}" >/dev/null
}

# After cross_install: cross_configure DIRECTORY [CMAKE OPTION...]
cross_configure() {
	PKG_CONFIG_LIBDIR=/usr/lib/$triplet/pkgconfig:/usr/share/pkgconfig configure_tree "$1" \
		-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$processor" \
		-DCMAKE_C_COMPILER="$triplet-gcc" "${@:2}"
}
