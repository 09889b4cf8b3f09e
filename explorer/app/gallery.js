export function render({ model, el }) {
  const mark = () => {
    for (const each of el.querySelectorAll("button")) each.setAttribute("aria-pressed", each.value == model.selected)
  }
  const draw = () => {
    el.innerHTML = model.markup
    mark()
  }
  el.addEventListener("click", (event) => {
    const button = event.target.closest("button")
    if (button) model.send_msg(Number(button.value))
  })
  model.on("markup", draw)
  model.on("selected", mark)
  draw()
}
