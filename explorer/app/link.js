// Without its server, the page could only move its controls over old results.
function watchTheConnection() {
  const notice = document.body.appendChild(document.createElement("dialog"))
  notice.setAttribute("role", "alertdialog")
  notice.style.cssText = "max-width:420px;padding:18px;border:0;border-radius:8px;font:15px/1.45 system-ui;color:#1b1f24;background:white"
  notice.innerHTML = `<p style="margin:0 0 12px"><b>The connection to the server is lost.</b> What is on screen no longer
    follows the controls. Once the server is running, reload the page to come back to this view.</p>
    <button style="font:inherit;padding:4px 16px">Reload</button>`
  notice.querySelector("button").onclick = () => location.reload()
  notice.oncancel = (event) => event.preventDefault()
  for (const each of Bokeh.documents) each.on_event("connection_lost", () => notice.open || notice.showModal())
}

export function render({ model }) {
  const write = () => history.replaceState(null, "", `?${model.query}`)
  const leave = (seconds) => (document.cookie = `${model.cookie}; max-age=${seconds}; SameSite=Strict`)
  const tell = () => (document.documentElement.dataset.busy = model.is_busy)
  // Cookies are shared by all tabs, so this one exists only between a reload's request and its answer.
  leave(0)
  window.addEventListener("beforeunload", () => {
    write()
    leave(20)
  })
  let pending
  // Browsers limit how often the address may change.
  model.on("query", () => {
    clearTimeout(pending)
    pending = setTimeout(write, 100)
  })
  model.on("is_busy", tell)
  write()
  tell()
  watchTheConnection()
}
