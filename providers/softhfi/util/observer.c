// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "observer.h"

struct shfi_modes shfi_modes;
const struct shfi_observer *shfi_observer;
