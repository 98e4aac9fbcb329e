from tersely_sdk import Decision, Plan, Plugin, Proceed

plugin = Plugin("my-plugin")


@plugin.hook
def before_compact(plan: Plan) -> Decision:
    """Pins each message that starts with "Remember", so that every later summary quotes it."""
    typed = [entry for entry in plan.entries if entry.origin == "person"]
    return Proceed(pins=[entry.id for entry in typed if entry.text.lower().startswith("remember")])
