// Every page works without this.
for (const all of document.querySelectorAll("[data-all]")) {
  all.addEventListener("change", () => {
    for (const box of all.form.querySelectorAll("[name=case]:enabled")) box.checked = all.checked;
  });
}

// A command waits for the channel, and a second click would send it twice.
document.addEventListener("submit", (event) => {
  if (event.target.method === "post" && event.submitter) event.submitter.disabled = true;
});
window.addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll("button:disabled")) button.disabled = false;
});
