export function render({ model, el }) {
  const button = (label, onclick) => {
    const made = Object.assign(document.createElement("button"), { title: label, onclick })
    made.setAttribute("aria-label", label)
    return made
  }
  const arrow = (text, label, index) =>
    Object.assign(button(label, () => (model.value = index)), {
      textContent: text,
      className: "arrow",
      disabled: index < 0 || index >= model.total,
    })

  let thumbnails = []
  const mark = () => thumbnails.forEach((each, at) => each.setAttribute("aria-pressed", model.first + at === model.value))
  const draw = () => {
    thumbnails = model.pictures.map(([label, source], at) => {
      const thumbnail = button(label, () => (model.value = model.first + at))
      thumbnail.append(Object.assign(new Image(), { src: source, alt: "" }))
      return thumbnail
    })
    const paged = model.total > thumbnails.length
    const before = paged ? [arrow("‹", "Earlier images", model.first - 1)] : []
    const after = paged ? [arrow("›", "Later images", model.first + thumbnails.length)] : []
    el.replaceChildren(...before, ...thumbnails, ...after)
    mark()
  }
  model.on(["pictures", "first", "total"], draw)
  model.on("value", mark)
  draw()
}
