// The map sheet: one page for the event, all that follows from it, and one page for each area.

#import "parts.typ": *
#show: styled.with(paper: data.paper, flipped: true)

#let figures(front) = {
  par(text(1.7em, weight: "bold", front.headline))
  par(front.out_of)
  warnings
  let keys = ("destroyed", "damaged", "possibly_damaged")
  block(above: 1em, below: 1em, grid(
    columns: (auto, 1fr, auto),
    gutter: 0.5em,
    align: (horizon, horizon + start, horizon + end),
    ..keys.zip(front.grades).map(((key, (name, count))) => (swatch(key), text(1.15em, name), text(1.3em, weight: "bold", count))).flatten(),
  ))
  for each in front.texts + (front.worst_hit,) { par(text(1.05em, each)) }
  par(text(0.9em, quiet, front.grounds))
  block(above: 1.2em, strong(front.legend_title))
  grid(
    columns: (auto, 1fr, auto),
    gutter: 0.4em,
    align: (horizon, start, end),
    ..front.legend.map(((key, label, count)) => (if not front.is_by_area { swatch(key) }, label, count)).flatten(),
    ..front.reasons.map(((label, count)) => ([], pad(x: 1em, text(0.9em, quiet, label)), text(0.9em, quiet, count))).flatten(),
  )
}

#let front-page(front) = page(grid(
  rows: (auto, 1fr, auto),
  row-gutter: 0.8em,
  if front.name == none { header(data.title, data.subtitle) } else { header(front.name, data.title) },
  grid(
    columns: (1fr, 2fr),
    rows: 1fr,
    column-gutter: 2em,
    fitted(figures(front)),
    filling(front.map, 6.5em),
  ),
  text(0.72em, quiet, front.small_print),
))

#front-page(data.front)

#if data.rest != none {
  let rest = data.rest
  for each in rest.tables {
    heading(each.title)
    if each.note != "" { block(sticky: true, text(0.9em, quiet, each.note)) }
    text(0.9em, listing(each.header, each.rows, each.widths, texts: each.texts))
  }
  if rest.map != none { block(above: 1.5em, layout(space => map(rest.map, space.width))) }
  if rest.close_ups != () {
    heading(rest.close_ups_title)
    grid(columns: (1fr,) * 3, gutter: 1em, ..rest.close_ups.map(each => layout(space => map(each, space.width))))
  }
  for (title, lines) in rest.texts {
    heading(title)
    lines.map(par).join()
  }
}

#data.areas.map(front-page).join()
