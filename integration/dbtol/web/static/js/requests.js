// Asking the server.

/** A fetch that gives null if a later call overtook it, or if the server does not answer. */
export function latestOnly(accept = "text/html") {
  let latest = 0;
  return async (url) => {
    const mine = ++latest;
    try {
      const response = await fetch(url, { headers: { accept } });
      const text = await response.text();
      if (response.status === 401 || response.redirected) location.reload(); // The session has ended.
      else if (mine === latest) return { ok: response.ok, text };
    } catch {
      document.getElementById("offline").hidden = false;
    }
    return null;
  };
}

/** A form's fields as a query, without the empty ones. */
export function queryOf(form) {
  return new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ""));
}

export function debounced(action, milliseconds) {
  let timer;
  return (...values) => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds, ...values);
  };
}

/** Not a click that asks for a new tab or window. */
export function isPlainClick(event) {
  return !(event.defaultPrevented || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
}
