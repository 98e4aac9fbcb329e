// Runs a plugin's logic natively: builders for its input, and stand-ins for the `host` imports.
// Include it in one file of a test. A plugin that uses other imports defines its own stand-ins for them.
#pragma once

#include <stdio.h>

#include "tersely_sdk.h"

static const char *tersely_test_settings = "{}";
static tersely_string_t tersely_test_state;

void tersely_host_log(tersely_host_level_t level, tersely_string_t *message) {
    (void)level;
    fprintf(stderr, "%.*s\n", (int)message->len, (char *)message->ptr);
}

void tersely_host_settings(tersely_string_t *ret) { *ret = tersely_copy(tersely_view(tersely_test_settings)); }

// Near Tersely's estimate for English, but not equal to it.
uint32_t tersely_host_count_tokens(tersely_string_t *text) { return (text->len + 2) / 3; }

bool tersely_host_get_state(tersely_string_t *ret) {
    *ret = tersely_copy(tersely_test_state);
    return ret->len > 0;
}

void tersely_host_set_state(tersely_string_t *json) { tersely_test_state = tersely_copy(*json); }

// What a person typed.
static inline tersely_entry_t tersely_test_user(const char *id, const char *text) {
    return (tersely_entry_t){
        .id = tersely_view(id), .role = TERSELY_ROLE_USER, .origin = TERSELY_ORIGIN_PERSON, .text = tersely_view(text)};
}

static inline tersely_entry_t tersely_test_assistant(const char *id, const char *text) {
    tersely_entry_t entry = tersely_test_user(id, text);
    entry.role = TERSELY_ROLE_ASSISTANT;
    entry.origin = TERSELY_ORIGIN_MODEL;
    return entry;
}

// A manual compaction of these entries.
static inline tersely_plan_t tersely_test_plan(tersely_entry_t *entries, size_t count) {
    return (tersely_plan_t){.entries = {entries, count}, .token_budget = 2000, .context_budget = 24000};
}

static inline bool tersely_test_equal(tersely_string_t text, const char *expected) {
    return text.len == strlen(expected) && (text.len == 0 || memcmp(text.ptr, expected, text.len) == 0);
}
