// The start page's uploads are gone when the server restarts, so it says that and starts afresh.

import { element, pause } from "./page.js";

const POLL_MS = 1500;

export async function watchForRestart() {
  const notice = element("p", {
    id: "restart-notice",
    className: "verdict mind",
    hidden: !sessionStorage.restarted,
  });
  notice.textContent = "The server was started again. Choose your files once more.";
  delete sessionStorage.restarted;
  document.getElementById("start").prepend(notice);
  for (let known; ; await pause(POLL_MS)) {
    const id = await fetch("/server-id").then(
      (response) => response.text(),
      () => null,
    );
    known ??= id;
    if (!id)
      Object.assign(notice, {
        hidden: false,
        textContent: "The server does not answer. Start it again.",
      });
    else if (id !== known) {
      sessionStorage.restarted = "yes";
      return location.reload();
    } else if (notice.textContent.includes("does not answer")) notice.hidden = true;
  }
}
