// Progressive enhancement: every page works without this script.

for (const control of document.querySelectorAll("[data-scripted]")) control.hidden = false;

document.querySelector("[data-print]")?.addEventListener("click", () => window.print());

// Browsers print the page URL and keep links in a PDF. Both contain the session token, so remove them while printing.
addEventListener("beforeprint", () => {
  const pageUrl = location.href;
  const links = [...document.links].map((link) => [link, link.getAttribute("href")]);
  history.replaceState(null, "", "/");
  for (const [link] of links) link.removeAttribute("href");
  const restoreUrls = () => {
    history.replaceState(null, "", pageUrl);
    for (const [link, href] of links) link.setAttribute("href", href);
  };
  addEventListener("afterprint", restoreUrls, { once: true });
});

for (const form of document.querySelectorAll("[data-choose]")) {
  const selectAll = form.querySelector("[data-all]");
  const checkboxes = [...form.querySelectorAll("[name=student]")];
  form.addEventListener("change", ({ target }) => {
    if (target === selectAll) for (const checkbox of checkboxes) checkbox.checked = selectAll.checked;
    selectAll.checked = checkboxes.every((checkbox) => checkbox.checked);
    selectAll.indeterminate = !selectAll.checked && checkboxes.some((checkbox) => checkbox.checked);
  });
}

// The server checks a draft first, so that a rejected message never reaches the clipboard or the mail app.
for (const draft of document.querySelectorAll("[data-write] .draft:has([data-copy])")) {
  const getField = (name) => draft.elements[`${draft.dataset.student}-${name}`];
  const messages = draft.form.dataset;
  let isPending = false;
  let uncopiedMessage = null; // passed the check, but the click's user activation expired before it could be copied

  function showStatus(text, isError = true) {
    const status = draft.querySelector("[role=status]");
    status.textContent = text;
    status.classList.toggle("error", isError);
  }

  function postDraft(action, fields) {
    const body = new URLSearchParams({ ...fields, [getField("include").name]: "y", action });
    return fetch(location.href, { method: "POST", body, redirect: "manual" }).catch(() => null);
  }

  function readFields() {
    const inputs = [...draft.elements].filter((input) => input.name);
    return Object.fromEntries(inputs.map((input) => [input.name, input.value]));
  }

  // Returns the message with its placeholders filled in, or null if it is rejected.
  async function checkDraft() {
    const response = await postDraft("check", readFields());
    const result = (await response?.json().catch(() => null)) ?? { error: messages.failed };
    if (result.seen) getField("seen").value = result.seen;
    if (result.error) showStatus(result.error);
    return result.error ? null : result;
  }

  // `exportMessage` returns whether the message has left the page.
  async function exportDraft(exportMessage, checkedMessage = null) {
    if (isPending) return;
    isPending = true;
    showStatus("", false);
    try {
      const message = checkedMessage ?? (await checkDraft());
      if (!message) return;
      getField("subject").value = message.subject;
      getField("body").value = message.body;
      if (!exportMessage(message)) return;
      const isRecorded = (await postDraft("record", readFields()))?.type === "opaqueredirect";
      showStatus(isRecorded ? messages.recorded : messages.failed, !isRecorded);
      getField("include").checked = !isRecorded;
    } finally {
      isPending = false;
    }
  }

  draft.addEventListener("input", () => {
    uncopiedMessage = null;
    showStatus("", false);
  });

  // Uses the deprecated execCommand, because an LMS iframe has no permission for the Clipboard API.
  draft.querySelector("[data-copy]")?.addEventListener("click", ({ target }) => {
    const copyMessage = (message) => {
      getField("body").select();
      const isCopied = document.execCommand("copy");
      target.focus();
      uncopiedMessage = isCopied ? null : message;
      if (!isCopied) showStatus(messages.uncopied);
      return isCopied;
    };
    exportDraft(copyMessage, uncopiedMessage);
  });

  draft.querySelector("[data-mailto]")?.addEventListener("click", (event) => {
    const link = event.target;
    event.preventDefault();
    exportDraft(({ subject, body }) => {
      const query = `subject=${encodeURIComponent(subject)}&body=${encodeURIComponent(body.replaceAll("\n", "\r\n"))}`;
      link.href = `${link.href.split("?")[0]}?${query}`;
      const clone = document.body.appendChild(link.cloneNode()); // has no listener
      clone.click();
      clone.remove();
      return true;
    });
  });
}
