//! Blocks as plain text.

use super::blocks::{Block, Table};

const WIDTH: usize = 110;

pub(super) fn render(blocks: &[Block]) -> String {
    let rendered = blocks.iter().filter_map(|block| match block {
        Block::Heading(title) => Some(format!("== {}\n", one_line(title))),
        Block::Paragraph(text) => Some(wrap(text, "", "")),
        Block::List(items) if items.is_empty() => None,
        Block::List(items) => Some(items.iter().map(|item| wrap(item, "- ", "  ")).collect()),
        Block::Table(table) => Some(columns(table)),
        Block::Charts(_) => None,
    });
    rendered.collect::<Vec<String>>().join("\n")
}

/// A name from a file must not be able to add a row of its own.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn wrap(text: &str, first: &str, indent: &str) -> String {
    let (mut wrapped, mut line) = (String::new(), first.to_owned());
    for word in one_line(text).split_whitespace() {
        if line.len() > indent.len() && line.chars().count() + word.chars().count() > WIDTH {
            wrapped += &format!("{}\n", line.trim_end());
            line = indent.into();
        }
        line += &format!("{word} ");
    }
    wrapped + line.trim_end() + "\n"
}

fn columns(table: &Table) -> String {
    let header = table.header.iter().map(|title| title.to_string()).collect();
    let body = table
        .rows
        .iter()
        .map(|row| row.iter().map(|cell| one_line(&cell.text)).collect());
    let rows: Vec<Vec<String>> = std::iter::once(header).chain(body).collect();
    let widest = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..table.header.len()).map(widest).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate();
        let cells = cells.map(|(column, (text, width))| {
            if column < table.labels {
                format!("{text:width$}")
            } else {
                format!("{text:>width$}")
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
