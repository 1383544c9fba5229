// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "sgl.h"

#include <string.h>

enum action {
	CHECK,
	GATHER,
	SCATTER
};

static inline bool move(void *memory, char *flat, uint32_t length,
			enum action action, enum shfi_copy_mode mode)
{
	if (likely(memory != &shfi_null_memory))
		return action == GATHER ?
			       shfi_copy(flat, memory, length, mode) :
			       shfi_copy(memory, flat, length, mode);
	if (action == GATHER)
		memset(flat, 0, length);
	return true;
}

static inline __attribute__((always_inline)) bool
walk(const struct shfi_sgl *list, uint32_t offset, char *flat, uint32_t length,
     enum action action, enum shfi_copy_mode mode)
{
	for (const struct ibv_sge *sge = list->sge; length; sge++) {
		uint32_t piece;
		void *memory;

		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}
		piece = MIN(length, sge->length - offset);
		memory = shfi_key_translate(list->domain, sge->lkey,
					    sge->addr + offset, piece,
					    list->access);
		if (!memory)
			return false;
		if (action != CHECK && !move(memory, flat, piece, action, mode))
			return false;
		if (action != CHECK)
			flat += piece;
		if (piece % SHFI_CACHE_LINE)
			mode = SHFI_COPY_PLAIN;
		length -= piece;
		offset = 0;
	}
	return true;
}

void *shfi_sgl_piece(const struct shfi_sgl *list, uint32_t offset,
		     uint32_t most, struct ibv_sge *piece)
{
	const struct ibv_sge *sge = list->sge;

	for (; offset >= sge->length; sge++)
		offset -= sge->length;
	*piece = (struct ibv_sge){ sge->addr + offset,
				   MIN(most, sge->length - offset), sge->lkey };
	return shfi_key_translate_quickly(list->domain, piece->lkey,
					  piece->addr, piece->length,
					  list->access);
}

SHFI_SIDE_PATH bool shfi_sgl_fetch(const struct shfi_sgl *list, uint32_t offset,
				   struct shfi_source *from, uint32_t length)
{
	struct ibv_sge piece;

	for (uint32_t done = 0; done < length; done += piece.length) {
		void *to = shfi_sgl_piece(list, offset + done, length - done,
					  &piece);

		if (!to ||
		    !from->fetch(from, to, done, piece.length, SHFI_COPY_PLAIN))
			return false;
	}
	return true;
}

bool shfi_sgl_check(const struct shfi_sgl *list, uint32_t length)
{
	return walk(list, 0, NULL, length, CHECK, SHFI_COPY_PLAIN);
}

bool shfi_sgl_gather(const struct shfi_sgl *list, uint32_t offset, void *to,
		     uint32_t length, enum shfi_copy_mode mode)
{
	return walk(list, offset, to, length, GATHER, mode);
}

bool shfi_sgl_scatter(const struct shfi_sgl *list, uint32_t offset,
		      const void *from, uint32_t length)
{
	return walk(list, offset, (char *)from, length, SCATTER,
		    SHFI_COPY_PLAIN);
}
