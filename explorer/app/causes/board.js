export function render({ model, el }) {
  let dragged = null
  let cursor = 0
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
    cursor = Math.min(cursor, Math.max(cells().length - 1, 0))
    cells().forEach((cell, patch) => {
      cell.toggleAttribute("data-chosen", chosen.has(patch))
      const [row, column] = place(patch)
      const ariaLabel = `Patch in row ${row + 1}, column ${column + 1}: ${cell.dataset.effect}`
      Object.assign(cell, { role: "checkbox", ariaChecked: chosen.has(patch), ariaLabel, tabIndex: patch == cursor ? 0 : -1 })
    })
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
  el.addEventListener("keydown", (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -model.columns, ArrowDown: model.columns }[event.key]
    if (move === undefined && event.key != " " && event.key != "Enter") return
    event.preventDefault()
    cursor = Number(event.target.dataset.patch)
    if (move === undefined) {
      model.chosen = model.chosen.includes(cursor) ? model.chosen.filter((patch) => patch != cursor) : [...model.chosen, cursor]
    } else if (cells()[cursor + move]) {
      cursor += move
      mark()
      cells()[cursor].focus()
    }
  })
  const draw = () => {
    const hadFocus = el.contains(el.getRootNode().activeElement)
    el.innerHTML = model.markup
    mark()
    if (hadFocus) cells()[cursor]?.focus()
  }
  model.on("markup", draw)
  model.on(["chosen", "columns"], mark)
  draw()
}
