// What the sheet and the routes share. Every text comes from data.json, and stays text.

#let data = json("data.json")
#let quiet = luma(85)
#let colour(key) = rgb(data.colours.at(key, default: key))

// The page's style. All lengths follow the size of the text, so that A3 is A4 made larger.
#let styled(paper: "a4", flipped: false, body) = {
  let size = if paper == "a3" { 12pt } else { 8.5pt }
  set document(title: data.title, author: data.author)
  set text(
    size: size,
    lang: data.lang,
    font: ("Noto Sans", "Arial", "Liberation Sans", "DejaVu Sans"),
    hyphenate: false,
    top-edge: 0.9em,
    bottom-edge: -0.25em,
  )
  set par(leading: 0.15em, spacing: 0.6em)
  set page(
    paper: paper,
    flipped: flipped,
    margin: (x: 4 * size, top: 3.5 * size, bottom: 4 * size),
    footer: context align(end, text(0.8em, quiet)[#data.made · #counter(page).display()]),
  )
  show heading: set text(size: 1.25 * size)
  show heading: set block(above: 1.2em, below: 0.4em)
  // A very long word may break anywhere.
  show regex("\\S{26,}"): word => word.text.clusters().join(sym.zws)
  body
}

// Sets the text smaller, until it fits the space that is left.
#let fitted(body) = layout(space => {
  let share = 1
  let sized(share) = text(share * 1em, block(width: space.width, body))
  while share > 0.3 and measure(sized(share)).height > space.height { share *= 0.94 }
  sized(share)
})

#let header(title, subtitle) = grid(
  columns: (1fr, auto),
  column-gutter: 1em,
  {
    let size = if title.clusters().len() > 70 { 1.3em } else { 2em }
    text(size, weight: "bold", title)
    parbreak()
    text(quiet, subtitle)
  },
  if data.logo.len() > 0 { image(bytes(data.logo), width: 12em, height: 4em, fit: "contain") },
)

#let warnings = for each in data.critical {
  par(text(colour("destroyed"), weight: "bold", each))
}

#let swatch(key) = box(width: 0.8em, height: 0.8em, radius: 0.15em, fill: colour(key), stroke: 0.2pt + quiet)

#let keys(entries) = par(text(0.85em, entries.map(((key, label)) => box[#swatch(key) #label]).join([#h(0.8em)#sym.zws])))

// One panel. Its labels are placed already, in shares of its width and height.
#let panel(figure, width) = box(width: width, height: width / figure.aspect, stroke: 0.4pt + quiet, {
  let height = width / figure.aspect
  place(top + left, image(bytes(figure.svg), format: "svg", width: width, height: height))
  for each in figure.labels {
    let weight = if each.kind == "tag" { "bold" } else { "regular" }
    let written(size) = box(fill: rgb("#ffffffc8"), outset: (x: 0.1 * size), text(size, weight: weight, dir: ltr, each.text))
    context {
      let size = figure.letter * width * if each.kind == "edge" { 0.8 } else { 1 }
      let wanted = measure(written(size)).width
      let label = written(size * calc.min(1, 0.96 * each.width * width / calc.max(wanted, 1pt)))
      let (width: across, height: down) = measure(label)
      place(top + left, dx: each.x * width - across / 2, dy: each.y * height - down / 2, box(width: across + 0.1pt, label))
    }
  }
})

// A map of one or several panels, with its title and its keys.
#let map(drawn, width) = block(width: width, breakable: false, {
  if drawn.title != "" { par(strong(drawn.title)) }
  let height = width / drawn.aspect
  block(width: width, height: height, spacing: 0.4em, for each in drawn.panels {
    let (x, y, across, _) = each.box
    place(top + left, dx: x * width, dy: y * height, panel(each, across * width))
  })
  keys(drawn.keys)
  par(text(0.8em, quiet, drawn.note))
})

// A map that is as large as the space allows, beside its `spare` lines of text.
#let filling(drawn, spare) = layout(space => {
  map(drawn, calc.min(space.width, (space.height - spare.to-absolute()) * drawn.aspect))
})

#let listing(header, rows, widths, texts: 1) = table(
  columns: widths.map(each => each * 1fr),
  align: (column, _) => if column < texts { start } else { end },
  stroke: (_, row) => (bottom: if row == 0 { 0.6pt } else { 0.3pt + luma(200) }),
  inset: (x: 0.35em, y: 0.22em),
  table.header(..header.map(each => text(0.85em, weight: "bold", each))),
  ..rows.flatten().map(each => table.cell(breakable: false, each)),
)
