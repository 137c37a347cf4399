// Submitting one form discards the edits in the page's other forms, so the first such submission only shows a warning.
// The warning is inline because a sandboxed LMS iframe blocks confirm().
{
  const warning = Object.assign(document.createElement("p"), { className: "notice warn", role: "alert" });
  warning.textContent = document.currentScript.dataset.warning;
  warning.style.marginTop = "0.5rem";
  const editedForms = new Set();

  addEventListener("input", ({ target }) => {
    if (target.form?.method === "post") editedForms.add(target.form);
    warning.remove();
  });

  addEventListener("submit", (event) => {
    const form = event.target;
    if (warning.previousElementSibling === form || [...editedForms].every((edited) => edited === form)) return;
    event.preventDefault();
    form.after(warning);
    warning.scrollIntoView({ block: "nearest" });
  });
}
