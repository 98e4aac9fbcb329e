#include "tersely_sdk.h"

void exports_about_describe(exports_about_manifest_t *manifest) {
    *manifest = tersely_manifest("my-plugin", "my-plugin", "0.1.0");
}

// Puts `line` in front of the summary, if there is room for it.
static bool prepend(tersely_string_t *summary, tersely_string_t line, uint32_t *room) {
    uint32_t cost = tersely_host_count_tokens(&line);
    if (cost > *room) return false;
    *room -= cost;
    tersely_append(&line, *summary);
    free(summary->ptr);
    *summary = line;
    return true;
}

// Gives a line to each thing said, and drops the oldest when room runs out.
bool exports_provider_summarize(tersely_plan_t *plan, tersely_summary_t *summary, tersely_error_t *error) {
    *summary = (tersely_summary_t){0};
    uint32_t room = plan->token_budget;
    bool fits = true;
    for (size_t at = plan->entries.len; fits && at-- > 0;) {
        tersely_entry_t *entry = &plan->entries.ptr[at];
        bool typed = entry->origin == TERSELY_ORIGIN_PERSON;
        if (entry->text.len == 0 || (!typed && entry->origin != TERSELY_ORIGIN_MODEL)) continue;
        tersely_string_t line = tersely_copy(tersely_view(typed ? "- user: " : "- assistant: "));
        tersely_append(&line, tersely_head(entry->text, 200));
        tersely_append(&line, tersely_view("\n"));
        fits = prepend(&summary->text, line, &room);
    }
    tersely_string_t earlier = plan->previous_summary.is_some ? plan->previous_summary.val : (tersely_string_t){0};
    for (size_t end = earlier.len; fits && end > 0;) {
        size_t start = end;
        while (start > 0 && earlier.ptr[start - 1] != '\n') start--;
        tersely_string_t line = tersely_copy((tersely_string_t){earlier.ptr + start, end - start});
        tersely_append(&line, tersely_view("\n"));
        fits = prepend(&summary->text, line, &room);
        end = start > 0 ? start - 1 : 0;
    }
    if (summary->text.len > 0) return true;
    *error = (tersely_error_t){TERSELY_ERROR_DECLINED, {tersely_copy(tersely_view("nothing that was said fits"))}};
    return false;
}
