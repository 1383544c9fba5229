# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
%{!?_unitdir:%global _unitdir %{_prefix}/lib/systemd/system}

Name:           softhfi
Version:        0.10.1
Release:        1%{?dist}
Summary:        RDMA adapter in software
License:        GPL-2.0-only OR BSD-3-Clause
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  cmake >= 3.18
BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconfig(jansson)
BuildRequires:  libdeflate-devel
BuildRequires:  pkgconfig(libdw)
BuildRequires:  pkgconfig(libpcap)
BuildRequires:  pkgconfig(libevent_core)
BuildRequires:  pkgconfig(libmnl)
BuildRequires:  rdma-core-devel >= 33
BuildRequires:  systemd-rpm-macros
BuildRequires:  valgrind-devel
Recommends:     libibverbs-utils

# Plugins, which nothing links to.
%global __provides_exclude_from ^%{_libdir}/softhfi/

%description
softhfi is a provider for libibverbs whose data path works on rings in shared
memory. It lets programs for RDMA be written, tested and run with no adapter.

This package has the provider, the softhfi command, and the embedded back end,
which needs neither root nor a kernel module.

%package dkms
Summary:        Kernel module of the softhfi RDMA adapter
BuildArch:      noarch
Requires:       %{name} = %{version}-%{release}
Requires:       iproute
Requires:       kmod
Requires(post): dkms
Requires(preun): dkms

%description dkms
This package builds the module that gives the softhfi device to every program.
It is not loaded until the administrator runs "systemctl enable --now softhfi".

%prep
%autosetup

# Without the cmake macros, which differ from one distribution to the next.
%build
%{?set_build_flags}
cmake -S . -B build -DCMAKE_INSTALL_PREFIX=%{_prefix} -DCMAKE_INSTALL_LIBDIR=%{_lib}
cmake --build build %{?_smp_mflags}

%install
DESTDIR=%{buildroot} cmake --install build

%post dkms
%{?systemd_post:%systemd_post softhfi.service}
# It fails where the running kernel has no headers, which must not fail the package.
dkms add -m %{name} -v %{version} --rpm_safe_upgrade || :
dkms install -m %{name} -v %{version} || :

%preun dkms
%{?systemd_preun:%systemd_preun softhfi.service}
dkms remove -m %{name} -v %{version} --all --rpm_safe_upgrade || :

%postun dkms
%{?systemd_postun:%systemd_postun softhfi.service}

%files
%license LICENSE LICENSES/*
%{_bindir}/softhfi
%{_libdir}/softhfi
%config %{_sysconfdir}/libibverbs.d/softhfi.driver
%dir %{_datadir}/bash-completion
%dir %{_datadir}/bash-completion/completions
%{_datadir}/bash-completion/completions/softhfi
%doc %{_datadir}/doc/softhfi
%{_mandir}/man1/softhfi.1*
%{_mandir}/man7/softhfi.7*

%files dkms
%config(noreplace) %{_sysconfdir}/modules-load.d/softhfi.conf
%{_prefix}/lib/modprobe.d/softhfi.conf
%{_prefix}/lib/udev/rules.d/70-softhfi.rules
%{_unitdir}/softhfi.service
%{_unitdir}/softhfi-holder@.service
%{_prefix}/src/softhfi-%{version}

%changelog
* Mon Jan 04 2027 The softhfi authors <softhfi@example.org> - 0.10.1-1
- See CHANGELOG.md.

* Mon Jan 04 2027 The softhfi authors <softhfi@example.org> - 0.10.0-1
- See CHANGELOG.md.

* Mon Jan 04 2027 The softhfi authors <softhfi@example.org> - 0.9.0-1
- See CHANGELOG.md.

* Sun Jan 03 2027 The softhfi authors <softhfi@example.org> - 0.8.0-1
- See CHANGELOG.md.

* Sat Jan 02 2027 The softhfi authors <softhfi@example.org> - 0.7.0-1
- See CHANGELOG.md.

* Sat Jan 02 2027 The softhfi authors <softhfi@example.org> - 0.6.0-1
- See CHANGELOG.md.

* Sat Jan 02 2027 The softhfi authors <softhfi@example.org> - 0.5.0-1
- See CHANGELOG.md.

* Sat Jan 02 2027 The softhfi authors <softhfi@example.org> - 0.4.0-1
- See CHANGELOG.md.

* Sat Jan 02 2027 The softhfi authors <softhfi@example.org> - 0.3.0-1
- See CHANGELOG.md.

* Thu Dec 31 2026 The softhfi authors <softhfi@example.org> - 0.2.0-1
- See CHANGELOG.md.
