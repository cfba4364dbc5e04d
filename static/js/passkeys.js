// allauth only logs a failed passkey prompt. Say it on the page instead.
document.addEventListener("allauth.error", (event) => {
  event.preventDefault();
  const badAddress = !window.isSecureContext || event.detail.exception?.name === "SecurityError";
  const notice = document.getElementById("passkey-problem");
  notice.textContent = badAddress
    ? "Passkeys need an https address with a host name, or localhost. They do not work on an IP address."
    : "The passkey was not used. Try again.";
  notice.hidden = false;
});

// The name field is alone in its form, so Enter would send the form without asking the device.
document.getElementById("passkey-add")?.form.addEventListener("submit", (event) => {
  event.preventDefault();
  document.getElementById("passkey-add").click();
});
