# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# shellcheck shell=bash
# Debian's kernels, and the module built for them. They are unpacked into a
# cache and never installed, which would add them to the boot menu.

: "${top:?source common.sh first}"
kernel_cache=${XDG_CACHE_HOME:-$HOME/.cache}/softhfi/kernels

# The dependencies of a package whose names match a pattern.
dependencies_of() {
	apt-cache depends "$1" 2>/dev/null | awk '/Depends:/ { print $2 }' | grep -E "$2"
}

unpack_kernel() {
	local series=$1 root=$2 flavour=amd64 headers release package

	[ "$series" = 6.1 ] || flavour=$series-amd64
	update_package_lists || true
	headers=$(dependencies_of "linux-headers-$flavour" '^linux-headers-') ||
		die "apt knows no package linux-headers-$flavour"
	release=${headers#linux-headers-}

	echo "Fetching Linux $release into $kernel_cache" >&2
	rm -rf "$root"
	mkdir -p "$root/debs"
	{
		printf '%s\n' "$headers" "linux-image-$release"
		dependencies_of "$headers" '^linux-(headers-.*-common|kbuild-.*)$'
	} | (cd "$root/debs" && xargs apt-get download -qq -o APT::Sandbox::User=root) >&2
	for package in "$root"/debs/*.deb; do
		dpkg -x "$package" "$root"
	done
	rm -r "$root/debs"

	sed -i "s| /usr/src/| $root/usr/src/|" "$root/usr/src/$headers/Makefile"
	depmod -b "$root" "$release"
	echo "$release" >"$root/release"
}

# Sets kernel_root and kernel_release for a series, 6.1 or 6.12.
use_kernel() {
	kernel_root=$kernel_cache/$1
	mkdir -p "$kernel_cache"
	(
		flock 9
		[ -e "$kernel_root/release" ] || unpack_kernel "$1" "$kernel_root"
	) 9>"$kernel_root.lock"
	kernel_release=$(<"$kernel_root/release")
}

# After use_kernel: build_module MAKE_ARGUMENT.... Sets module.
build_module() {
	local tree=$top/build/module/$kernel_release

	# Kbuild writes beside its sources, so it gets a tree of links to them.
	mkdir -p "$tree"
	module=$tree/kernel/softhfi.ko
	(
		flock 9
		find "$tree" -xtype l -delete
		cp -rsf "$top/kernel" "$top/fabric" "$top/kernel-headers" "$tree"
		make -s -j"$(nproc)" -C "$kernel_root/usr/src/linux-headers-$kernel_release" \
			M="$tree/kernel" KCFLAGS="-Wextra -Wno-unused-parameter -Werror" \
			CONFIG_DEBUG_INFO_BTF_MODULES= W=1 "$@" >&2
	) 9>"$tree.lock"
	[ -e "$module" ]
}
