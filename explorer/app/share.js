function save(name, href) {
  Object.assign(document.createElement("a"), { download: name, href }).click()
}

function blobOf(base64) {
  const text = atob(base64)
  const bytes = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at))
  return URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }))
}

// The text is shown as well, since browsers open the clipboard only to localhost and HTTPS.
async function copy(text) {
  const dialog = document.body.appendChild(document.createElement("dialog"))
  dialog.style.cssText = "width:min(760px,90vw);padding:18px;border:0;border-radius:8px;font:15px system-ui;color:#1b1f24;background:white"
  dialog.innerHTML = `<p style="margin:0 0 10px">Press Ctrl+C or ⌘C to copy.</p>
    <textarea readonly aria-label="Text to copy" style="box-sizing:border-box;width:100%;padding:8px;font:13px/1.5 monospace"></textarea>
    <form method="dialog" style="margin:10px 0 0;text-align:right"><button style="font:inherit;padding:4px 16px">Close</button></form>`
  const area = Object.assign(dialog.querySelector("textarea"), { value: text, rows: text.split("\n").length + 3 })
  dialog.addEventListener("close", () => dialog.remove())
  dialog.showModal()
  area.select()
  navigator.clipboard?.writeText(text).then(() => (dialog.firstChild.textContent = "Copied."), () => {})
}

export function render({ model }) {
  model.on("msg:custom", async (message) => {
    if (message.link) copy(location.href)
    else if (message.text) copy(message.text)
    else if (message.base64) save(message.name, blobOf(message.base64))
    else save(message.name, await figureFile(JSON.parse(message.figures), message.format))
  })
}
