// Platform side of an LTI launch. In Canvas mode it also handles lti.frameResize and platform storage messages.
document.querySelector("form[data-auto-submit]")?.submit();

const storage = new Map();

window.addEventListener("message", ({ data, origin, source }) => {
  const { frameResize, platformStorage } = document.body.dataset;
  if (frameResize !== undefined && data.subject === "lti.frameResize") {
    document.querySelector("iframe[name=tool]").style.cssText = `flex: none; height: ${Number(data.height)}px`;
  }
  if (platformStorage !== undefined && ["lti.put_data", "lti.get_data"].includes(data.subject)) {
    const key = `${origin} ${data.key}`;
    if (data.subject === "lti.put_data") storage.set(key, data.value);
    source.postMessage({ ...data, subject: `${data.subject}.response`, value: storage.get(key) ?? null }, origin);
  }
});
