// Tells the LMS that Dynamic Registration is over, once the administrator has read the next steps.
document.getElementById("finish")?.addEventListener("click", () => {
  (window.opener ?? window.parent).postMessage({ subject: "org.imsglobal.lti.close" }, "*");
});
