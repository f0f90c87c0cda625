//! Paragraphs and tables, as plain text or as Markdown.

use comfy_table::{CellAlignment, Table, presets};

use crate::report::text::{self, WIDTH};

pub(super) struct Page {
    markdown: bool,
    blocks: Vec<String>,
}

/// A table's column. One without a cell is left out.
pub(super) struct Column {
    title: String,
    cells: Vec<Option<String>>,
    alignment: CellAlignment,
    /// Repeated in each part of a table that is too wide for one.
    is_key: bool,
}

impl Column {
    /// Right-aligned figures. The title may have two lines.
    pub fn figures(
        title: impl Into<String>,
        cells: impl IntoIterator<Item = Option<String>>,
    ) -> Self {
        Self {
            title: title.into(),
            cells: cells.into_iter().collect(),
            alignment: CellAlignment::Right,
            is_key: false,
        }
    }

    pub fn words(
        title: impl Into<String>,
        cells: impl IntoIterator<Item = Option<String>>,
    ) -> Self {
        Self { alignment: CellAlignment::Left, ..Self::figures(title, cells) }
    }

    /// Something that tells the rows apart.
    pub fn key(title: impl Into<String>, cells: impl IntoIterator<Item = Option<String>>) -> Self {
        Self { is_key: true, ..Self::figures(title, cells) }
    }

    fn width(&self) -> usize {
        let lines = self.title.lines().chain(self.cells.iter().flatten().map(String::as_str));
        lines.map(|line| line.chars().count()).max().unwrap_or(0) + 2
    }
}

impl Page {
    pub fn new(markdown: bool) -> Self {
        Self { markdown, blocks: vec![] }
    }

    pub fn finish(self) -> String {
        self.blocks.into_iter().map(|block| block + "\n").collect()
    }

    fn escape(&self, text: &str) -> String {
        let escape = |character: char| {
            (self.markdown && "\\`*_[]<>|&#".contains(character))
                .then_some('\\')
                .into_iter()
                .chain([character])
        };
        text::printable(text).chars().flat_map(escape).collect()
    }

    pub fn paragraph(&mut self, text: &str) {
        self.blocks.push(text::paragraph(&self.escape(text)));
    }

    pub fn verbatim(&mut self, text: &str) {
        let indent = if self.markdown { "    " } else { "" };
        self.blocks.push(textwrap::indent(text, indent));
    }

    /// A title with labelled lines under it.
    pub fn heading(&mut self, title: &str, lines: Vec<[String; 2]>) {
        self.blocks.push(match self.markdown {
            true => {
                let items = lines.iter().map(|[label, text]| {
                    format!("- **{}**: {}\n", self.escape(label), self.escape(text))
                });
                format!("## {}\n\n{}", self.escape(title), items.collect::<String>())
            }
            false => {
                text::paragraph(title)
                    + &text::columns(
                        lines.into_iter().map(|[label, text]| [format!("  {label}"), text]),
                        1,
                    )
            }
        });
    }

    /// Columns that do not fit the width go on in another table, beside the keys again.
    pub fn table(&mut self, mut columns: Vec<Column>) {
        columns.retain(|column| column.cells.iter().any(Option::is_some));
        let (keys, others): (Vec<_>, Vec<_>) = columns.iter().partition(|column| column.is_key);
        let room = if self.markdown { usize::MAX } else { usize::from(WIDTH) + 2 };
        let mut others = others.into_iter().peekable();
        while let Some(first) = others.next() {
            let mut part: Vec<_> = keys.iter().copied().chain([first]).collect();
            let mut width: usize = part.iter().map(|column| column.width()).sum();
            part.extend(std::iter::from_fn(|| {
                others.next_if(|next| {
                    width += next.width();
                    width <= room
                })
            }));
            self.blocks.push(self.render(&part));
        }
    }

    fn render(&self, columns: &[&Column]) -> String {
        let mut table = Table::new();
        table.load_style(if self.markdown { presets::ASCII_MARKDOWN } else { presets::NOTHING });
        let is_tall = columns.iter().any(|column| column.title.contains('\n'));
        table.set_header(columns.iter().map(|column| {
            let lines: Vec<_> = column.title.lines().map(|line| self.escape(line)).collect();
            // Titles stand on the last line, beside the units of the taller ones.
            let lead = if is_tall && lines.len() < 2 && !self.markdown { "\n" } else { "" };
            lead.to_owned() + &lines.join(if self.markdown { " " } else { "\n" })
        }));
        let cell = |column: &Column, row: usize| match (&column.cells[row], column.alignment) {
            (Some(text), _) => self.escape(text),
            (None, CellAlignment::Left) => String::new(),
            (None, _) => "-".into(),
        };
        table.add_rows(
            (0..columns[0].cells.len())
                .map(|row| columns.iter().map(move |column| cell(column, row))),
        );
        for (rendered, column) in table.column_iter_mut().zip(columns) {
            rendered.set_cell_alignment(column.alignment);
            rendered.set_padding(if self.markdown { (1, 1) } else { (0, 2) });
        }
        table.trim_fmt() + "\n"
    }
}
