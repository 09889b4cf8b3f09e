export function render({ model }) {
  const write = () => history.replaceState(null, "", `?${model.query}`)
  const leave = (seconds) => (document.cookie = `${model.cookie}; max-age=${seconds}; SameSite=Strict`)
  // Cookies are shared by all tabs, so this one exists only between a reload's request and its answer.
  leave(0)
  window.addEventListener("beforeunload", () => void leave(20))
  let pending
  // Browsers limit how often the address may change.
  model.on("query", () => {
    clearTimeout(pending)
    pending = setTimeout(write, 100)
  })
  write()
}
