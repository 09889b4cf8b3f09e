export function render({ model, el }) {
  let dragged = null
  const cells = () => [...el.querySelectorAll("[data-patch]")]
  const place = (patch) => [Math.floor(patch / model.columns), patch % model.columns]
  const boxed = () => {
    const [[top, left], [bottom, right]] = dragged.map(place)
    const between = (value, a, b) => Math.min(a, b) <= value && value <= Math.max(a, b)
    return cells().map((_, patch) => patch).filter((patch) => between(place(patch)[0], top, bottom) && between(place(patch)[1], left, right))
  }
  // A drag that starts on a chosen patch takes patches out.
  const pending = () => {
    if (!dragged) return model.chosen
    const box = boxed()
    const others = model.chosen.filter((patch) => !box.includes(patch))
    return model.chosen.includes(dragged[0]) ? others : [...others, ...box]
  }
  const mark = () => {
    const chosen = new Set(pending())
    cells().forEach((cell, patch) => cell.toggleAttribute("data-chosen", chosen.has(patch)))
  }
  const patchAt = (event) => el.getRootNode().elementFromPoint(event.clientX, event.clientY)?.dataset.patch

  el.style.touchAction = "none"
  el.addEventListener("pointerdown", (event) => {
    const patch = patchAt(event)
    if (patch === undefined) return
    event.preventDefault()
    dragged = [Number(patch), Number(patch)]
    mark()
    const release = () => {
      const chosen = pending()
      dragged = null
      model.chosen = chosen
    }
    window.addEventListener("pointerup", release, { once: true })
  })
  el.addEventListener("pointermove", (event) => {
    const patch = dragged ? patchAt(event) : undefined
    if (patch === undefined) return
    dragged[1] = Number(patch)
    mark()
  })
  const draw = () => {
    el.innerHTML = model.markup
    mark()
  }
  model.on("markup", draw)
  model.on("chosen", mark)
  draw()
}
