// Gets the token: from this tab's storage, by the code that `tersely console` put in the address, or by asking.

import { get, post, token } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { explain } from "../lib/notices.js";
import { link, setTitle } from "../lib/routes.js";

/** Trades a code in the address, if there is one, and takes it out of the history. */
export async function redeemCode() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (!code) return;
  history.replaceState(null, "", link(""));
  token.set((await post("/v1/sign-in", { code })).token);
}

export function signOut() {
  token.forget();
  location.reload();
}

/** Resolves once there is a token. */
export async function signIn() {
  const refusal = h("div", { role: "alert" });
  /** @param {Error} error */
  const refuse = (error) => fill(refusal, explain(error));
  await redeemCode().catch(refuse);
  if (token.get()) return;

  const { promise, resolve } = Promise.withResolvers();
  const field = h("input", { id: "token", type: "password", autocomplete: "off", required: true });
  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    token.set(field.value.trim());
    get("/v1/status").then(resolve, (error) => {
      token.forget();
      refuse(error.code === "unauthorized" ? new Error("that is not this daemon's token") : error);
    });
  };
  setTitle("Sign in");
  fill(
    document.body,
    h(
      "main",
      "sign-in",
      h("img", { src: "/console/icon.svg", alt: "", width: 40, height: 40 }),
      h("h1", {}, "Sign in to Tersely"),
      h("p", {}, "Run this on the daemon's machine. It opens the console, signed in."),
      h("pre", "command", "tersely console"),
      h(
        "form",
        { submit },
        h("label", { for: "token" }, "Or paste the text of ", h("code", {}, "~/.tersely/token")),
        h("div", "field-row", field, h("button", "primary", "Sign in")),
      ),
      refusal,
    ),
  );
  field.focus();
  // A link that is pasted into this tab changes only the fragment.
  const redeem = () => redeemCode().then(() => token.get() && resolve(undefined), refuse);
  addEventListener("hashchange", redeem);
  await promise;
  removeEventListener("hashchange", redeem);
}
