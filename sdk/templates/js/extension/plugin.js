import { definePlugin, setState, state } from "tersely-sdk";

export default definePlugin({
  id: "my-plugin",

  // Tells the agent that the files it read have left its context.
  onAfterCompaction() {
    const count = state(0) + 1;
    setState(count);
    return [{ text: `Compaction ${count} is done. Read a file again before you edit it.` }];
  },
});
