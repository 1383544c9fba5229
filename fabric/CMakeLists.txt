# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# The part that concerns one context alone, which the preload has too.
add_library(fabric-context OBJECT numbers.c resources.c table.c)

add_library(fabric STATIC blocks.c context.c control.c device.c endpoint.c link.c mad.c
  multicast.c port.c quota.c report.c steering.c subnet.c udp.c xrc.c
  $<TARGET_OBJECTS:fabric-context>)
target_link_libraries(fabric PUBLIC deflate)
