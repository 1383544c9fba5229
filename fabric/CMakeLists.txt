# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
add_library(fabric STATIC context.c control.c endpoint.c link.c multicast.c
  numbers.c report.c subnet.c table.c xrc.c)
