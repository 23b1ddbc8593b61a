//! The parts that a report is made of.

pub(super) enum Block {
    Heading(String),
    Paragraph(String),
    List(Vec<String>),
    Table(Table),
    /// SVG markup, already escaped.
    Charts(Vec<String>),
}

pub(super) struct Table {
    pub(super) header: Vec<&'static str>,
    /// How many columns hold words, before those that hold figures.
    pub(super) labels: usize,
    pub(super) rows: Vec<Vec<Cell>>,
}

pub(super) struct Cell {
    pub(super) text: String,
    pub(super) is_loss: bool,
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self {
            text: text.into(),
            is_loss: false,
        }
    }
}
