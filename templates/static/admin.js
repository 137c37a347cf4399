// Progressive enhancements for the console: every page works without JavaScript.

document.addEventListener("submit", (event) => {
  const message = event.target.dataset.confirm;
  if (message && !confirm(message)) event.preventDefault();
});

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.dataset.copy);
    button.firstChild.textContent = "Copied";
  });
}

for (const toggle of document.querySelectorAll("[data-select-all]")) {
  toggle.closest("label").hidden = false;
  toggle.addEventListener("change", () => {
    const checkboxes = toggle.form.querySelectorAll(`[name="${toggle.dataset.selectAll}"]`);
    for (const checkbox of checkboxes) checkbox.checked = toggle.checked;
  });
}

// Refreshes each [data-live] region for as long as one of them has the value "on".
const LIVE_REFRESH_INTERVAL_MS = 5000;

async function refreshLiveRegions() {
  if (document.hidden || !document.querySelector('[data-live="on"]')) return;
  const response = await fetch(location.href).catch(() => null);
  if (!response?.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const region of document.querySelectorAll("[data-live]")) {
    const replacement = page.getElementById(region.id);
    if (!replacement) region.dataset.live = "off"; // the session has ended
    else if (!region.contains(document.activeElement)) region.replaceWith(replacement);
  }
}

setInterval(refreshLiveRegions, LIVE_REFRESH_INTERVAL_MS);
