// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "sgl.h"

static inline bool move(void *memory, char *flat, uint32_t length,
			enum shfi_sgl_action action, enum shfi_copy_mode mode)
{
	if (likely(memory != &shfi_null_memory))
		return action == SHFI_SGL_GATHER ?
			       shfi_copy(flat, memory, length, mode) :
			       shfi_copy(memory, flat, length, mode);
	if (action == SHFI_SGL_GATHER)
		memset(flat, 0, length);
	return true;
}

SHFI_SIDE_PATH bool shfi_sgl_walk(struct shfi_sgl list, uint32_t offset,
				  char *flat, uint32_t length,
				  enum shfi_sgl_action action,
				  enum shfi_copy_mode mode)
{
	const struct ibv_sge *sge = list.sge;

	for (uint32_t done = 0; done < length; sge++) {
		uint32_t piece;
		void *memory;

		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}
		piece = MIN(length - done, sge->length - offset);
		memory = shfi_key_translate(list.domain, sge->lkey,
					    sge->addr + offset, piece,
					    list.access);
		if (!memory ||
		    (action != SHFI_SGL_CHECK &&
		     !move(memory, flat + done, piece, action, mode)))
			return false;
		if (piece % SHFI_CACHE_LINE)
			mode = SHFI_COPY_PLAIN;
		done += piece;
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
