// A team's route. Each page has one map, and the stops that it shows.

#import "parts.typ": *
#show: styled

#for leg in data.legs {
  page(fitted({
    header(leg.title, leg.subtitle)
    warnings
    layout(space => map(leg.map, space.width))
    listing(data.header, leg.rows, (0.7, 1, 2.2, 3.4, 2.2), texts: 5)
    par(text(0.9em, quiet, data.findings))
  }))
}
