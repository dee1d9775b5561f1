// Draws the nodes that flow.py makes. They arrive as JSON, so no text is ever read as markup.

#let data = json(bytes(sys.inputs.data))
#let pictures = range(data.pictures).map(index => bytes(sys.inputs.at("picture" + str(index))))
#let paint(color) = if color != none { rgb(color) }
#let side(name) = if name in (none, "justify") { start } else { (left: left, center: center, right: right).at(name) }
#let direction(leftwards) = if leftwards { rtl } else { ltr }

// As in CSS, a line is a box of the line height, with the text in its middle.
#let styles = data.styles.map(((family, size, fill, bold, italic, height)) => (
  font: (family, ..data.fallbacks),
  size: size * 1pt,
  fill: rgb(fill),
  weight: if bold { 700 } else { 400 },
  style: if italic { "italic" } else { "normal" },
  top-edge: (height / 2 + 0.33) * 1em,
  bottom-edge: (0.33 - height / 2) * 1em,
))

// A word in the user's own font: invisible text as wide as the word, under its outlines.
#let outlined(word) = context {
  let width = word.advance * text.size
  let unseen = text(fill: text.fill.transparentize(99.5%), word.text)
  let stretch = width / calc.max(measure(unseen).width, 0.1pt) * 100%
  box(width: width, {
    box(width: width, box(width: 1000em, align(left, scale(x: stretch, origin: left, unseen))))
    let size = (width: width + 2em, height: 3em)
    place(top + left, dx: -1em, dy: text.top-edge - 2em, pdf.artifact(image(bytes(word.svg), ..size)))
  })
}

#let inline(run) = if type(run) == str { run } else if type(run) == array {
  // An empty box lets the line break, and unlike a zero-width space it is not copied with the text.
  let joint = if run.all(piece => type(piece) == str) { box() }
  [#run.map(piece => if type(piece) == str { piece } else { outlined(piece) }).join(joint)]
} else {
  let body = inline(run.words)
  if "underline" in run { body = underline(offset: 0.14em, stroke: 0.04em, body) }
  if "strike" in run { body = strike(body) }
  if "link" in run { body = link(run.link, body) }
  text(..styles.at(run.style), body)
}

#let picture(node) = image(
  pictures.at(node.index), width: node.size.at(0) * 1pt, height: node.size.at(1) * 1pt, fit: "stretch", alt: node.alt,
)

#let shape(node, kerning: true) = {
  let at(x, y, body) = place(top + left, dx: x * 1pt, dy: y * 1pt, body)
  if node.is == "label" {
    let line = text(
      ..styles.at(node.style), top-edge: 0em, bottom-edge: 0em, dir: direction(node.rtl), kerning: kerning,
      box(width: node.room * 1pt, align(side(node.align), inline(node.words))),
    )
    let shift = -node.room * (left: 0, center: 0.5, right: 1).at(node.align)
    if node.angle == 0 { at(node.x + shift, node.y, line) } else {
      at(node.x, node.y, rotate(-node.angle * 1deg, box(width: 0pt, height: 0pt, at(shift, 0, line))))
    }
  } else if node.is == "picture" {
    at(node.x, node.y, picture(node))
  } else if node.is == "dot" {
    at(node.x - node.radius, node.y - node.radius, circle(radius: node.radius * 1pt, fill: rgb(node.fill)))
  } else {
    let (first, ..rest) = node.points.map(((x, y)) => (x * 1pt, y * 1pt))
    let stroke = if node.stroke != none { (paint: rgb(node.stroke), thickness: node.thickness * 1pt, join: "round") }
    let close = if node.is == "shape" { (curve.close(mode: "straight"),) }
    let fill = paint(node.at("fill", default: none))
    at(0, 0, curve(fill: fill, stroke: stroke, curve.move(first), ..rest.map(curve.line), ..close))
  }
}

#let together(body) = layout(area => block(
  breakable: measure(body, width: area.width).height > area.height / 3, width: 100%, body,
))

#let looks(node) = {
  let (top, right, bottom, left) = node.padding.map(length => length * 1pt)
  let stroke = (rest: if node.border != none { 0.6pt + rgb(node.border) })
  if node.bar != none { stroke.insert(node.bar.at(0), 3pt + rgb(node.bar.at(1))) }
  (fill: paint(node.fill), stroke: stroke, inset: (top: top, right: right, bottom: bottom, left: left))
}

#let paragraph(node) = {
  let style = styles.at(node.style)
  set text(..style, dir: direction(node.rtl))
  set align(side(node.align))
  let body = node.runs.map(inline).join()
  if node.tail != none {
    let (leader, style) = node.tail
    let dots = if leader != "" { pdf.artifact(repeat(gap: 2pt, text(..styles.at(style), leader))) }
    body += [ ] + box(width: 1fr, dots) + [ ] + box(inline(node.tail.run))
  }
  if node.level > 0 { heading(level: node.level, text(..style, [#body])) } else {
    par(justify: node.align == "justify", [#body])
  }
}

#let tabulate(node) = {
  let cell(content) = if type(content) == str { content } else {
    let style = if content.style != none { styles.at(content.style) }
    text(..style, dir: direction(content.rtl), [#content.runs.map(inline).join()])
  }
  let (thickness, color) = node.border
  let line = if thickness > 0 { thickness * 1pt + rgb(color) }
  let fills = node.fills.map(paint)
  set text(..styles.at(node.style), dir: direction(node.rtl))
  set table.cell(breakable: node.breakable)
  align(side(node.align), table(
    columns: node.widths.map(width => width * 1pt),
    align: node.aligns.map(name => if name != none { side(name) } else if node.rtl { right } else { left }),
    inset: (x: node.inset.at(0) * 1pt, y: node.inset.at(1) * 1pt),
    fill: (column, row) => if column == 0 and node.keys != none { rgb(node.keys) } else { fills.at(row) },
    stroke: (bottom: line, rest: none),
    ..node.heavy.map(row => table.hline(y: row, stroke: 0.9pt + rgb(node.strong))),
    ..if node.header != none { (table.header(..node.header.map(cell)),) },
    ..node.cells.map(cell),
  ))
}

#let element(node) = if node.is == "space" { v(node.height * 1pt) } else {
  let elements(nodes) = [#nodes.map(element).join()]
  let body = if node.is == "text" { paragraph(node) } else if node.is == "table" {
    if node.keep { together(tabulate(node)) } else { tabulate(node) }
  } else if node.is == "list" {
    set text(dir: direction(node.rtl), ..styles.at(node.style))
    let marker(sign) = box(width: node.indent * 1pt, align(start, sign))
    let (items, spacing) = (node.items.map(elements), (spacing: node.gap * 1pt, body-indent: 0pt))
    if node.start == none { list(marker: marker(inline(node.bullet)), ..spacing, ..items) } else {
      enum(start: node.start, numbering: number => marker(str(number) + "."), ..spacing, ..items)
    }
  } else if node.is == "box" {
    let body = elements(node.children)
    let panel = block.with(width: node.width * 1pt, ..looks(node))
    if node.height != none { panel(height: node.height * 1pt, align(bottom, body)) } else {
      if node.keep { together(panel(body)) } else { panel(body) }
    }
  } else if node.is == "columns" {
    let row = grid.with(columns: node.widths.map(width => width * 1pt), column-gutter: node.gap * 1pt)
    // Cards that stand side by side are equally tall.
    let card((box,)) = grid.cell(..looks(box), elements(box.children))
    if node.cards { together(row(..node.cols.map(card))) } else { row(..node.cols.map(elements)) }
  } else if node.is == "picture" {
    align(side(node.align), picture(node))
  } else if node.is == "chart" {
    for (height, shapes) in node.parts {
      block(width: node.width * 1pt, height: height * 1pt, breakable: false, below: 12pt, shapes.map(shape).join())
    }
  } else {
    block(width: node.width * 1pt, height: node.thickness * 1pt, fill: rgb(node.color), breakable: false)
  }
  // Were it laid out where no row fits below its heading, a table would be laid out again on the next page.
  if "needs" in node {
    block(height: node.needs * 1pt, above: node.above * 1pt, below: 0pt, breakable: false, sticky: true)
    v(-node.needs * 1pt)
  }
  block(above: if "needs" in node { 0pt } else { node.above * 1pt }, below: node.below * 1pt, sticky: node.sticky, width: 100%, body)
}

#let mark(call) = place(context [#metadata((call, here().page(), here().position().y.pt())) <mark>])

#let flow(node) = {
  if node.center { v(1fr) }
  if node.marked { mark(node.call) }
  let body = node.elements.map(element).join()
  if node.left == 0 and node.right == 0 { body } else {
    let spacing = (above: node.elements.first().above * 1pt, below: node.elements.last().below * 1pt)
    block(inset: (left: node.left * 1pt, right: node.right * 1pt), width: 100%, ..spacing, body)
  }
  if node.marked { mark(node.call) }
  if node.center { v(1fr) }
}

#let stamps(section) = context {
  let number = here().page()
  for slot in section.footers {
    let shown = slot.parts.filter(part => number > part.skip).map(part => text(
      ..styles.at(part.style),
      if part.words == none { str(number - part.skip - 1 + part.start) } else { inline(part.words) },
    ))
    let body = text(..styles.at(slot.parts.first().style), [#shown.join("  ·  ")])
    let line = box(width: slot.width * 1pt, align(side(slot.align), body))
    place(bottom + left, dx: slot.x * 1pt, dy: -slot.y * 1pt, line)
  }
  for watermark in section.watermarks.filter(watermark => number > watermark.skip) { shape(watermark) }
}

#set document(title: data.title, author: data.author, description: data.subject, date: none)
#set par(leading: 0pt, spacing: 0pt)
#set text(overhang: false, hyphenate: false)
#show heading: it => it.body

#for section in data.sections {
  let margin = section.margin.pairs().map(((name, length)) => (name, length * 1pt)).to-dict()
  page(
    width: section.width * 1pt, height: section.height * 1pt, margin: margin, fill: paint(section.fill),
    foreground: if section.footers.len() + section.watermarks.len() > 0 { stamps(section) },
    [#for part in section.parts {
      if part.is == "flow" { flow(part) } else {
        // Without kerning, text is exactly as wide as measureText says.
        place(top + left, dx: -margin.left, dy: -margin.top, box(width: 0pt, height: 0pt, shape(part, kerning: false)))
      }
    }#if data.marked { place(context [#metadata(here().page()) <end>]) }],
  )
}
