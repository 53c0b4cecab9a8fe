// Calls the admin API, and turns each way of failing into one sentence that names the cause.

const TOKEN_KEY = "modalgate.token";

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number | null} status null if the API itself gave no answer
   */
  constructor(message, status = null) {
    super(message);
    this.status = status;
  }
}

/** @type {string | null} */
let token = null;
try {
  token = sessionStorage.getItem(TOKEN_KEY);
} catch {
  // A browser that blocks storage asks for the token after each reload.
}

export function hasToken() {
  return token !== null;
}

/** @param {string | null} value */
export function setToken(value) {
  token = value;
  try {
    if (value === null) sessionStorage.removeItem(TOKEN_KEY);
    else sessionStorage.setItem(TOKEN_KEY, value);
  } catch {
    // As above.
  }
}

/**
 * @typedef {object} Options
 * @property {string} [method]
 * @property {unknown} [body] sent as JSON
 * @property {number} [seconds] how long the proxy may stay silent
 * @property {AbortSignal} [signal]
 * @property {string} [token] in place of the saved one
 */

/**
 * @param {string} path under api/v1
 * @param {Options} options
 */
export async function request(path, options = {}) {
  const { response, body } = await exchange(path, options);
  const answer = await parse(body);
  if (!response.ok || answer === null) throw refusal(response, answer);
  return answer;
}

/**
 * The whole of a file, or an error: never a part that passes for the whole.
 * @param {string} path under api/v1
 */
export async function download(path) {
  const { response, body } = await exchange(path, {});
  const isFile = response.ok && !response.headers.get("content-type")?.startsWith("text/html");
  if (!isFile) throw refusal(response, await parse(body));
  return body;
}

/**
 * @param {string} path
 * @param {Options} options
 */
async function exchange(path, { method, body, seconds = 30, signal, token: given }) {
  const headers = new Headers();
  if (given ?? token) headers.set("authorization", `Bearer ${given ?? token}`);
  const json = JSON.stringify(body);
  if (json) headers.set("content-type", "application/json");

  // Only silence counts, since a large export may rightly take long.
  const silence = new AbortController();
  let timer = 0;
  const wait = () => {
    clearTimeout(timer);
    timer = setTimeout(() => silence.abort(), seconds * 1000);
  };
  let response;
  try {
    wait();
    response = await fetch(`api/v1/${path}`, {
      method,
      headers,
      body: json,
      cache: "no-store",
      signal: signal ? AbortSignal.any([signal, silence.signal]) : silence.signal,
    });
    const chunks = [];
    for (const reader = response.body?.getReader(); reader; wait()) {
      const { done, value } = await reader.read();
      if (done) break;
      chunks.push(value);
    }
    return { response, body: new Blob(chunks) };
  } catch {
    if (silence.signal.aborted) {
      throw new ApiError(`The proxy does not answer: a request timed out after ${seconds} s.`);
    }
    if (response) throw new ApiError("The proxy's answer broke off.");
    throw new ApiError("The proxy cannot be reached: it has stopped, or the network is down.");
  } finally {
    clearTimeout(timer);
  }
}

/** @param {Blob} body */
async function parse(body) {
  try {
    return JSON.parse(await body.text());
  } catch {
    return null;
  }
}

/**
 * @param {Response} response
 * @param {{ error?: unknown } | null} answer
 */
function refusal({ status, statusText }, answer) {
  if (typeof answer?.error === "string") return new ApiError(answer.error, status);
  const what = `HTTP ${status} ${statusText}`.trim();
  return new ApiError(`A server in front of the proxy answered in its place, with ${what}.`);
}
