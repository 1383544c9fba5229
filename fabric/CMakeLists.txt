# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
add_library(fabric STATIC context.c control.c device.c endpoint.c link.c mad.c
  multicast.c numbers.c port.c quota.c report.c steering.c subnet.c table.c udp.c xrc.c)
target_link_libraries(fabric PUBLIC PkgConfig::DEFLATE)
