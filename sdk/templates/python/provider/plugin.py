from tersely_sdk import Declined, Plan, Plugin, clip

plugin = Plugin("my-plugin")


@plugin.provider
def summarize(plan: Plan) -> str:
    """Gives a line to each thing said, and drops the oldest when room runs out."""
    said = [entry for entry in plan.entries if entry.origin in ("person", "model") and entry.text.strip()]
    lines = [plan.previous_summary] if plan.previous_summary else []
    lines += [f"- {entry.role}: {' '.join(entry.text[:200].split())}" for entry in said]
    if not lines:
        raise Declined("nothing was said")
    return clip("\n".join(lines), plan.token_budget, keep="end")
