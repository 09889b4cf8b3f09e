// Lines for all that the browser holds: visible text, pictures, marks and the data behind each chart.
() => {
  const lines = []
  const hash = (text) => [...text].reduce((sum, each) => (31 * sum + each.charCodeAt(0)) % 1000000007, 0)
  const visit = (node, scrolls) => {
    if (node.nodeType == Node.TEXT_NODE && node.textContent.trim()) lines.push(node.textContent.trim())
    if (node.nodeType != Node.ELEMENT_NODE || ["STYLE", "SCRIPT", "LEGEND"].includes(node.tagName)) return
    const style = getComputedStyle(node)
    if (style.display == "none" || node.role == "tooltip") return
    const box = node.getBoundingClientRect()
    if (box.width > 2 && box.height > 2 && box.right > innerWidth + 1 && !scrolls && !node.closest(".MuiSlider-root")) {
      lines.push(`OUTSIDE the window: ${node.tagName} ${node.className}`)
    }
    if (node.classList.contains("bk-Figure")) return lines.push(...chart(views.get(node).model))
    if (node.classList.contains("rx-stale") && box.height > 20) lines.push("DIMMED")
    if (node.tagName == "IMG") lines.push(`picture ${hash(node.src)}`)
    if (node.tagName == "INPUT" && node.type != "file") lines.push(`input ${node.type == "checkbox" ? node.checked : Number(node.value) ? +Number(node.value).toFixed(6) : node.value}`)
    if (node.ariaPressed == "true" || node.ariaSelected == "true" || node.hasAttribute("data-chosen")) lines.push("chosen")
    if (node.disabled) lines.push("disabled")
    if (node.dataset.effect) lines.push(`patch ${node.dataset.effect}`)
    const inner = scrolls || node.classList.contains("rx-scroll")
    for (const each of [...(node.shadowRoot?.childNodes ?? []), ...node.childNodes]) visit(each, inner)
  }

  const plain = (value) =>
    typeof value == "number" ? +value.toPrecision(5) : value && typeof value == "object" ? Array.from(value, plain) : value
  const chart = (figure) => {
    const title = figure.title?.text ?? figure.title
    const axes = [...figure.left, ...figure.below].map((each) => [each.axis_label, each.ticker?.ticks, [...(each.major_label_overrides ?? [])]])
    const ranges = [figure.x_range, figure.y_range].map((each) => plain([each.start, each.end]))
    const layers = figure.renderers.filter((each) => each.data_source).map((each) => {
      const columns = Object.entries(each.data_source.data).sort().map(([name, values]) => [name, values.length, hash(JSON.stringify(plain(values)))])
      return [each.glyph.type, each.glyph.line_color, columns]
    })
    return [[title, ranges], axes, ...layers].map((each) => `chart ${JSON.stringify(each)}`)
  }
  // The document also keeps the models of charts that have left the screen.
  const views = new Map([...Bokeh.index.all_views()].map((each) => [each.el, each]))
  visit(document.body, false)
  return lines
}
