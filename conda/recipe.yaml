# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# Repackages this machine's archive, as softhfi's libraries are not all in conda-forge:
#     scripts/dist && rattler-build build --recipe conda -c conda-forge
context:
  version: "0.10.1"
  machine: ${{ "aarch64" if aarch64 else "x86_64" }}

package:
  name: softhfi
  version: ${{ version }}

source:
  path: ../build/dist/softhfi-${{ version }}-${{ machine }}.tar.gz

build:
  skip: not linux
  script:
    - cp -a bin lib share "$PREFIX"
    # With the module, the environment's libibverbs finds the provider by this file.
    - mkdir -p "$PREFIX/etc/libibverbs.d"
    - echo "driver $PREFIX/lib/softhfi/libsofthfi" >"$PREFIX/etc/libibverbs.d/softhfi.driver"
  dynamic_linking:
    binary_relocation: false

requirements:
  run:
    - __glibc >=2.28
    - rdma-core

tests:
  - script:
      - softhfi doctor
      - softhfi run ibv_devinfo -d softhfi0

about:
  summary: An RDMA adapter in software
  license: GPL-2.0-only OR BSD-3-Clause
