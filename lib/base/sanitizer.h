// What a build under AddressSanitizer does differently.
#pragma once

#if defined(__SANITIZE_ADDRESS__)
#define UNDER_ASAN 1
#elif defined(__has_feature)
#define UNDER_ASAN __has_feature(address_sanitizer)
#else
#define UNDER_ASAN 0
#endif

// These show it the bounds within memory that XRT shares out itself.
#if UNDER_ASAN
#include <sanitizer/asan_interface.h>
#define sanitizer_forbid(memory, size) __asan_poison_memory_region(memory, size)
#define sanitizer_allow(memory, size) __asan_unpoison_memory_region(memory, size)
#else
#define sanitizer_forbid(memory, size) ((void)0)
#define sanitizer_allow(memory, size) ((void)0)
#endif
