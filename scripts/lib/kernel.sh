# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# shellcheck shell=bash
# Debian's kernels, and the module built for them. They are unpacked into a
# cache and never installed, which would add them to the boot menu.

: "${top:?source common.sh first}"
kernel_cache=${XDG_CACHE_HOME:-$HOME/.cache}/softhfi/kernels
debug_config=$top/scripts/lib/debug-kernel.config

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

# Debian's source, built with the checks that its binaries leave out.
build_debug_kernel() {
	local root=$1 source=$1/linux-source-6.12 release
	local make=(make -s -j"$(nproc)" -C "$source")

	need_packages debug-kernel
	update_package_lists || true
	echo "Building a kernel in $root, which takes some minutes" >&2
	rm -rf "$root"
	mkdir -p "$root"/{boot,usr/src}
	(cd "$root" && apt-get download -qq -o APT::Sandbox::User=root linux-source-6.12) >&2
	dpkg --fsys-tarfile "$root"/*.deb | tar -xO ./usr/src/linux-source-6.12.tar.xz | tar -xJC "$root"
	rm "$root"/*.deb

	"${make[@]}" KCONFIG_ALLCONFIG="$debug_config" allnoconfig >&2
	"${make[@]}" bzImage modules >&2
	"${make[@]}" INSTALL_MOD_PATH="$root" modules_install >&2
	release=$("${make[@]}" kernelrelease)
	cp "$source/arch/x86/boot/bzImage" "$root/boot/vmlinuz-$release"
	ln -s "$source" "$root/usr/src/linux-headers-$release"
	echo "$release" >"$root/release"
	cp "$debug_config" "$root/config"
}

# Sets kernel_root and kernel_release for a series: 6.1, 6.12 or debug.
use_kernel() {
	kernel_root=$kernel_cache/$1
	mkdir -p "$kernel_cache"
	(
		flock 9
		if [ "$1" = debug ]; then
			cmp -s "$debug_config" "$kernel_root/config" || build_debug_kernel "$kernel_root"
		elif [ ! -e "$kernel_root/release" ]; then
			unpack_kernel "$1" "$kernel_root"
		fi
	) 9>"$kernel_root.lock"
	kernel_release=$(<"$kernel_root/release")
}

# After use_kernel: build_module MAKE_ARGUMENT.... Builds the two modules and the
# tests' own, and sets module_tree.
build_module() {
	local directory

	module_tree=$top/build/module/$kernel_release
	# Kbuild writes beside its sources, so it gets a tree of links to them.
	mkdir -p "$module_tree/tests"
	(
		flock 9
		find "$module_tree" -xtype l -delete
		cp -rsf "$top"/{common,fabric,kernel,kernel-headers,providers} "$module_tree"
		cp -rsf "$top/tests/kernel" "$module_tree/tests"
		for directory in kernel tests/kernel; do
			make -s -j"$(nproc)" -C "$kernel_root/usr/src/linux-headers-$kernel_release" \
				M="$module_tree/$directory" KCFLAGS="-g0 -Wextra -Wno-unused-parameter -Werror" \
				CONFIG_DEBUG_INFO_BTF_MODULES= W=1 "$@" >&2
		done
	) 9>"$module_tree.lock"
}
