// Runs inside an LMS's iframe. Canvas resizes the frame on lti.frameResize; Moodle ignores it, so the page scrolls.
if (window.parent !== window) {
  const page = document.documentElement;
  const MIN_HEIGHT_PIXELS = 450;
  new ResizeObserver(() => {
    const height = Math.max(MIN_HEIGHT_PIXELS, Math.ceil(page.getBoundingClientRect().height));
    window.parent.postMessage({ subject: "lti.frameResize", height }, "*");
  }).observe(page);
  window.parent.postMessage({ subject: "lti.scrollToTop" }, "*");

  for (const form of document.querySelectorAll("form[data-window-key]")) {
    form.hidden = false;
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      // The key is fetched on submit, so that a saved copy of the page does not contain it.
      const response = await fetch(form.dataset.windowKey, { method: "POST" });
      form.elements.key.value = response.ok ? (await response.json()).key : "";
      form.submit();
      form.elements.key.value = "";
    });
  }
}
