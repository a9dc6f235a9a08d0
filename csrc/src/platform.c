#define _DEFAULT_SOURCE /* for madvise */
#include "platform.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

/* AddressSanitizer would otherwise miss an overrun into the alignment padding. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(address, size) (void)0
#endif

/* Huge pages reduce the page faults and TLB misses of large tables. */
static void request_huge_pages(unsigned char *memory, size_t size) {
#ifdef MADV_HUGEPAGE
    const size_t huge_page = (size_t)2 << 20;
    size_t offset = huge_page - (uintptr_t)memory % huge_page;
    if (size >= offset + huge_page)
        (void)madvise(memory + offset, (size - offset) / huge_page * huge_page, MADV_HUGEPAGE);
#else
    (void)memory, (void)size;
#endif
}

/* Uses calloc because it maps large blocks lazily, and because Windows lacks aligned_alloc. The
 * byte before the returned address stores the alignment offset. */
static void *allocate_aligned(size_t count, size_t size, bool is_zeroed) {
    if (size && count > (SIZE_MAX / 2) / size)
        return NULL;
    size_t byte_count = count * size + BM_CACHE_LINE;
    unsigned char *raw = is_zeroed ? calloc(byte_count, 1) : malloc(byte_count);
    if (!raw)
        return NULL;
    request_huge_pages(raw, count * size);
    size_t shift = BM_CACHE_LINE - (uintptr_t)raw % BM_CACHE_LINE;
    raw[shift - 1] = (unsigned char)shift;
    ASAN_POISON_MEMORY_REGION(raw, shift);
    ASAN_POISON_MEMORY_REGION(raw + shift + count * size, BM_CACHE_LINE - shift);
    return raw + shift;
}

void *bm_allocate(size_t count, size_t size) { return allocate_aligned(count, size, true); }

void *bm_allocate_uninitialized(size_t count, size_t size) {
    return allocate_aligned(count, size, false);
}

void bm_free(void *memory) {
    unsigned char *aligned = memory;
    if (!aligned)
        return;
    ASAN_UNPOISON_MEMORY_REGION(aligned - 1, 1);
    free(aligned - aligned[-1]);
}
