#include <assert.h>

#include "tersely_testing.h"

int main(void) {
    tersely_entry_t entries[] = {tersely_test_user("e1", "Fix the build"), tersely_test_assistant("e2", "Fixed.")};
    tersely_plan_t plan = tersely_test_plan(entries, 2);
    tersely_summary_t summary;
    tersely_error_t error;
    assert(exports_provider_summarize(&plan, &summary, &error));
    assert(tersely_test_equal(summary.text, "- user: Fix the build\n- assistant: Fixed.\n"));
    puts("ok");
}
