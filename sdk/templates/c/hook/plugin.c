#include <strings.h>

#include "tersely_sdk.h"

void exports_about_describe(exports_about_manifest_t *manifest) {
    *manifest = tersely_manifest("my-plugin", "my-plugin", "0.1.0");
}

// Pins each message that starts with "Remember", so that every later summary quotes it.
bool exports_hook_session_before_compact(tersely_plan_t *plan, exports_hook_decision_t *decision,
                                         tersely_error_t *error) {
    tersely_list_string_t pins = {calloc(plan->entries.len, sizeof(tersely_string_t)), 0};
    for (size_t at = 0; at < plan->entries.len; at++) {
        tersely_entry_t *entry = &plan->entries.ptr[at];
        bool wanted = entry->text.len >= 8 && strncasecmp((char *)entry->text.ptr, "remember", 8) == 0;
        if (wanted && entry->origin == TERSELY_ORIGIN_PERSON) pins.ptr[pins.len++] = tersely_copy(entry->id);
    }
    *decision = (exports_hook_decision_t){EXPORTS_HOOK_DECISION_PROCEED, {.proceed = {.pins = pins}}};
    return true;
}
