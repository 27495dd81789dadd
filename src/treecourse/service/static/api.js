// Calls to the server. The token lives in this module alone, so a reload asks for it again.

import { byId } from "./dom.js";

let token = null;
let asking = null;
let columns = [];

/** From now on, errors speak of these columns by their labels, as the rest of the screen does. */
export const useLabels = (own) => (columns = own);

function labelled(message, field) {
  if (field?.startsWith("options.limits.")) return message.replace(`${field}: `, "The limit ");
  const column = columns.find(({ name }) => [`applicant.${name}`, `changes.${name}`].includes(field));
  return column && message.startsWith(`${column.name} `) ? column.label + message.slice(column.name.length) : message;
}

export class Failure extends Error {
  /** `isPassing`: the same request may well succeed later. */
  constructor(message, { field = null, isPassing = false } = {}) {
    super(message);
    Object.assign(this, { field, isPassing });
  }
}

export const call = async (...request) => JSON.parse((await callForText(...request)).text);

export async function callForText(route, body, signal) {
  const sent = token;
  let response, text;
  try {
    response = await fetch(`v1/${route}`, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(sent && { Authorization: `Bearer ${sent}` }) },
      body: JSON.stringify(body),
      cache: "no-store",
      signal,
    });
    text = await response.text();
  } catch {
    throw new Failure("The server cannot be reached.", { isPassing: true });
  }
  if (response.ok) return { text, headers: response.headers };
  if (response.status === 401) {
    if (token === sent) await (asking ??= askForToken());
    return callForText(route, body, signal);
  }
  // A proxy's own error page is not JSON.
  const error = response.headers.get("Content-Type")?.includes("json") && JSON.parse(text).error;
  const message = error?.message ?? `The server answered with status ${response.status}.`;
  throw new Failure(labelled(message, error?.field), { field: error?.field, isPassing: response.status >= 500 });
}

async function askForToken() {
  const dialog = byId("sign-in");
  dialog.showModal();
  byId("token-error").textContent = token ? "That token was not accepted." : "";
  await new Promise((resolve) => (dialog.onclose = resolve));
  token = byId("token").value.replace(/[^!-~]/g, "");
  byId("token").value = "";
  asking = null;
}
