# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# shellcheck shell=bash
# Builds for an architecture that need not be the machine's, inside a system from debian-root.

: "${top:?source common.sh first}"

# cross_configure DIRECTORY x86_64|aarch64 [CMAKE OPTION...]. Sets triplet and debian_architecture.
cross_configure() {
	local packages

	triplet=$2-linux-gnu
	debian_architecture=$([ "$2" = x86_64 ] && echo amd64 || echo arm64)
	mapfile -t packages < <(sed "/^lib/s/\$/:$debian_architecture/" "$top/scripts/packages/build")
	[ "$2" = "$(uname -m)" ] || packages+=("gcc-${triplet/_/-}" "libc6-dev-$debian_architecture-cross")
	dpkg --add-architecture "$debian_architecture"
	update_package_lists
	apt-get install -qq --no-install-recommends "${packages[@]}" >/dev/null
	PKG_CONFIG_LIBDIR=/usr/lib/$triplet/pkgconfig:/usr/share/pkgconfig configure_tree "$1" \
		-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$2" \
		-DCMAKE_C_COMPILER="$triplet-gcc" "${@:3}"
}
