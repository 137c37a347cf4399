// A saved site report: the Print button, and a reload once the background job has ended.
const POLL_INTERVAL_MS = 3000;

const printButton = document.getElementById("print-report");
if (printButton) {
  printButton.hidden = false;
  printButton.addEventListener("click", () => print());
}

async function reloadWhenFinished() {
  const html = await fetch(location.href).then((response) => response.text(), () => null);
  if (html === null || html.includes('id="pending-report"')) setTimeout(reloadWhenFinished, POLL_INTERVAL_MS);
  else location.reload();
}

if (document.getElementById("pending-report")) setTimeout(reloadWhenFinished, POLL_INTERVAL_MS);
