//! The framer's benchmark results as a bar chart: a group for each corpus, a bar for each chunk size.

use std::fmt::Write;

use anyhow::{Result, bail, ensure};

const COLOURS: [&str; 4] = ["#9ecae1", "#4292c6", "#08519c", "#e6873c"];
const BAR: f64 = 22.0;
const GROUP: f64 = 108.0;
const LEFT: f64 = 44.0;
const TOP: f64 = 76.0;
const BOTTOM: f64 = 316.0;

struct Cell<'a> {
    corpus: &'a str,
    chunk_size: &'a str,
    ratio: f64,
}

/// Draws lines of corpus, chunk size and ratio, separated by tabs.
pub(super) fn draw(table: &str) -> Result<String> {
    let cells = table.lines().map(parse).collect::<Result<Vec<_>>>()?;
    ensure!(!cells.is_empty(), "the benchmark wrote no cells");
    let groups: Vec<_> = cells
        .chunk_by(|left, right| left.corpus == right.corpus)
        .collect();
    let highest = cells
        .iter()
        .map(|cell| cell.ratio)
        .fold(1.0, f64::max)
        .ceil();
    let y_of = |ratio: f64| BOTTOM - (BOTTOM - TOP) * ratio / highest;
    let right = LEFT + GROUP * f64::from(u32::try_from(groups.len())?);
    let mean = (cells.iter().map(|cell| cell.ratio.ln()).sum::<f64>()
        / f64::from(u32::try_from(cells.len())?))
    .exp();

    let mut svg = String::new();
    writeln!(
        svg,
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {} 348" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="{LEFT}" y="26" font-size="16">sse-wire's speed over the best peer of each cell (geometric mean {mean:.2}×)</text>"##,
        right + 12.0
    )?;
    for ((cell, colour), x) in groups[0].iter().zip(COLOURS).zip(steps(LEFT, 130.0)) {
        writeln!(
            svg,
            r#"<rect x="{x}" y="40" width="12" height="12" fill="{colour}"/>"#
        )?;
        writeln!(
            svg,
            r#"<text x="{}" y="51">{} chunks</text>"#,
            x + 17.0,
            cell.chunk_size
        )?;
    }
    for ratio in steps(0.0, 1.0).take_while(|&ratio| ratio <= highest) {
        let y = y_of(ratio);
        writeln!(svg, r##"<path d="M{LEFT} {y:.1}H{right}" stroke="#ddd"/>"##)?;
        writeln!(
            svg,
            r#"<text x="{}" y="{:.1}" text-anchor="end">{ratio}×</text>"#,
            LEFT - 6.0,
            y + 4.0
        )?;
    }
    for (group, left) in groups.iter().zip(steps(LEFT + 10.0, GROUP)) {
        for ((cell, colour), x) in group.iter().zip(COLOURS).zip(steps(left, BAR)) {
            let y = y_of(cell.ratio);
            writeln!(
                svg,
                r#"<path d="M{x} {BOTTOM}V{y:.1}h{}V{BOTTOM}z" fill="{colour}"/>"#,
                BAR - 2.0
            )?;
            writeln!(
                svg,
                r#"<text x="{}" y="{:.1}" font-size="11" text-anchor="middle">{:.1}</text>"#,
                x + BAR / 2.0 - 1.0,
                y - 4.0,
                cell.ratio
            )?;
        }
        writeln!(
            svg,
            r#"<text x="{}" y="336" text-anchor="middle">{}</text>"#,
            left + 2.0 * BAR,
            group[0].corpus
        )?;
    }
    writeln!(
        svg,
        r##"<path d="M{LEFT} {:.1}H{right}" stroke="#222" stroke-dasharray="4"/>"##,
        y_of(1.0)
    )?;
    Ok(svg + "</svg>\n")
}

fn parse(line: &str) -> Result<Cell<'_>> {
    let [corpus, chunk_size, ratio] = line.split('\t').collect::<Vec<_>>()[..] else {
        bail!("`{line}` is not a cell")
    };
    Ok(Cell {
        corpus,
        chunk_size,
        ratio: ratio.parse()?,
    })
}

fn steps(first: f64, step: f64) -> impl Iterator<Item = f64> {
    std::iter::successors(Some(first), move |last| Some(last + step))
}
