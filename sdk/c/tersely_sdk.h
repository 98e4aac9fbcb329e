// Helpers over `tersely.h`, the bindings that `tersely plugin build` generates beside this file.
//
// Strings are UTF-8 with a length and no final NUL. What an export returns is freed afterwards, so it must
// come from malloc, as the strings made here do. Each call gets a fresh instance: nothing else needs freeing.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "tersely.h"

// A view of a C string.
static inline tersely_string_t tersely_view(const char *text) {
    return (tersely_string_t){(uint8_t *)text, strlen(text)};
}

// Appends to a string that is empty or came from malloc.
static inline void tersely_append(tersely_string_t *to, tersely_string_t more) {
    if (more.len == 0) return;
    to->ptr = realloc(to->len ? to->ptr : NULL, to->len + more.len);
    if (!to->ptr) abort();
    memcpy(to->ptr + to->len, more.ptr, more.len);
    to->len += more.len;
}

// A copy that an export can return.
static inline tersely_string_t tersely_copy(tersely_string_t text) {
    tersely_string_t copy = {0};
    tersely_append(&copy, text);
    return copy;
}

// A view of the first `bytes` or fewer. It never splits a character, which would fail the call.
static inline tersely_string_t tersely_head(tersely_string_t text, size_t bytes) {
    if (bytes >= text.len) return text;
    while (bytes > 0 && (text.ptr[bytes] & 0xc0) == 0x80) bytes--;
    return (tersely_string_t){text.ptr, bytes};
}

// The answer to `exports_about_describe`, for a plugin that needs no grants.
static inline exports_about_manifest_t tersely_manifest(const char *id, const char *label, const char *version) {
    return (exports_about_manifest_t){
        .id = tersely_copy(tersely_view(id)),
        .label = tersely_copy(tersely_view(label)),
        .version = tersely_copy(tersely_view(version)),
    };
}
