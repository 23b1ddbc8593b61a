//! Blocks as one page. All text passes through [`escape`], and the page's policy forbids scripts.

use super::blocks::{Block, Table};

pub(super) fn render(blocks: &[Block]) -> String {
    let body = blocks.iter().map(|block| match block {
        Block::Heading(title) => format!("<h2>{}</h2>\n", escape(title)),
        Block::Paragraph(text) => format!("<p>{}</p>\n", escape(text)),
        Block::List(items) => {
            format!(
                "<ul>\n{}</ul>\n",
                items
                    .iter()
                    .map(|item| format!("<li>{}</li>\n", escape(item)))
                    .collect::<String>()
            )
        }
        Block::Table(it) => table(it),
        Block::Charts(charts) => format!("<div class=\"charts\">\n{}</div>\n", charts.concat()),
    });
    include_str!("page.html").replace("<!-- report -->\n", &body.collect::<String>())
}

fn table(table: &Table) -> String {
    let class = |column: usize| {
        if column < table.labels {
            "label"
        } else {
            "figure"
        }
    };
    let mut html = String::from("<div class=\"table\"><table>\n<thead><tr>");
    for (column, title) in table.header.iter().enumerate() {
        html += &format!("<th class=\"{}\">{title}</th>", class(column));
    }
    html += "</tr></thead>\n<tbody>\n";
    for row in &table.rows {
        html += if row[0].text.is_empty() {
            "<tr>"
        } else {
            "<tr class=\"first\">"
        };
        for (column, cell) in row.iter().enumerate() {
            let loss = if cell.is_loss { " loss" } else { "" };
            html += &format!(
                "<td class=\"{}{loss}\">{}</td>",
                class(column),
                escape(&cell.text)
            );
        }
        html += "</tr>\n";
    }
    html + "</tbody></table></div>\n"
}

/// Safe as the text of an HTML or SVG element. XML has no way to write most control characters.
pub(super) fn escape(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
