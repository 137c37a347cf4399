// Polls the URL in an element's data-refresh attribute, and replaces the element until the attribute is absent.

const POLL_INTERVAL_MS = 3000;
const REQUEST_TIMEOUT_MS = 15000;

// Returns the response's status and root element. The status is 0 after a network error or a timeout.
async function fetchFragment(url) {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
    const root = new DOMParser().parseFromString(await response.text(), "text/html").body.firstElementChild;
    return { status: response.status, root };
  } catch {
    return { status: 0 };
  }
}

// Keeps the scroll offset, and moves the focus to the same link or, if that is gone, to the nearest container.
function replaceElement(element, replacement) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  const scrollLeft = element.querySelector(".scroll")?.scrollLeft;
  element.replaceWith(replacement);
  const container = replacement.querySelector(".scroll");
  if (container && scrollLeft) container.scrollLeft = scrollLeft;
  if (focused) {
    const link = [...replacement.querySelectorAll("a")].find((candidate) => candidate.href === focused.href);
    (link ?? container ?? replacement).focus({ preventScroll: true });
  }
}

async function refreshElement(element) {
  if (!document.hidden) {
    const { status, root } = await fetchFragment(element.dataset.refresh);
    // Show a warning if the request failed, so that stale content is not mistaken for live data.
    const warning = element.querySelector("[data-stopped]");
    if (warning) warning.hidden = status === 200;
    if (status === 403) return;
    if (status === 200 && !root.isEqualNode(element)) {
      replaceElement(element, root);
      element = root;
    }
  }
  if (element.dataset.refresh) setTimeout(refreshElement, POLL_INTERVAL_MS, element);
}

for (const element of document.querySelectorAll("[data-refresh]")) setTimeout(refreshElement, POLL_INTERVAL_MS, element);
