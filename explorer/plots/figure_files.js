// Draws Bokeh figures off screen, each under its caption, and returns one SVG or PNG as a data URL.
async function figureFile(figures, format) {
  const [WIDTH, LINE, PNG_SCALE] = [900, 20, 2]
  const make = (tag, attributes) => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag)
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value)
    return element
  }
  const sheet = make("svg", { style: "image-rendering:pixelated" })
  sheet.append(make("rect", { width: "100%", height: "100%", fill: "white" }))
  let [width, height] = [0, 0]
  for (const { caption, item } of figures) {
    const stage = document.body.appendChild(document.createElement("div"))
    stage.style.cssText = `position:fixed;left:-${3 * WIDTH}px;top:0;width:${WIDTH}px`
    const [view] = (await Bokeh.embed.embed_item(item, stage)).roots
    // The layout settles over a few frames.
    for (let frame = 0; frame < 5; frame++) await new Promise(requestAnimationFrame)
    await view.ready
    const drawn = new DOMParser().parseFromString(view.export("svg").ctx.get_serialized_svg(true), "image/svg+xml").documentElement
    for (const line of caption.split("\n")) {
      const text = make("text", { x: 8, y: (height += LINE), "font-family": "Helvetica, Arial, sans-serif", "font-size": 14 })
      sheet.append(Object.assign(text, { textContent: line }))
      width = Math.max(width, 16 + 7.5 * line.length)
    }
    drawn.setAttribute("y", height + 8)
    sheet.append(drawn)
    width = Math.max(width, view.bbox.width)
    height += 8 + view.bbox.height
    view.remove()
    stage.remove()
  }
  sheet.setAttribute("width", Math.ceil(width))
  sheet.setAttribute("height", Math.ceil(height))
  const svg = "data:image/svg+xml;charset=utf-8," + encodeURIComponent(new XMLSerializer().serializeToString(sheet))
  if (format == "svg") return svg
  const picture = Object.assign(new Image(), { src: svg })
  await picture.decode()
  const canvas = Object.assign(document.createElement("canvas"), { width: PNG_SCALE * width, height: PNG_SCALE * height })
  canvas.getContext("2d").drawImage(picture, 0, 0, canvas.width, canvas.height)
  return canvas.toDataURL("image/png")
}
