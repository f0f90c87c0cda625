//! Paragraphs and tables, as plain text or as Markdown.

use comfy_table::{CellAlignment, Table, presets};

use crate::text::{self, WIDTH};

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
    /// Right-aligned figures, one for each of `rows`. The title may have several lines.
    pub fn figures<R>(title: &str, rows: &[R], cell: impl Fn(&R) -> Option<String>) -> Self {
        let cells = rows.iter().map(cell).collect();
        Self { title: title.into(), cells, alignment: CellAlignment::Right, is_key: false }
    }

    pub fn words<R>(title: &str, rows: &[R], cell: impl Fn(&R) -> Option<String>) -> Self {
        let cell = |row: &R| cell(row).filter(|words| !words.is_empty());
        Self { alignment: CellAlignment::Left, ..Self::figures(title, rows, cell) }
    }

    /// Something that tells the rows apart.
    pub fn key<R>(title: &str, rows: &[R], cell: impl Fn(&R) -> Option<String>) -> Self {
        Self { is_key: true, ..Self::figures(title, rows, cell) }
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
        let is_markup = |character| self.markdown && "\\`*_[]<>|&#".contains(character);
        let escape =
            |character| is_markup(character).then_some('\\').into_iter().chain([character]);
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
        self.blocks.push(if self.markdown {
            let lines = lines.into_iter().map(|line| line.map(|text| self.escape(&text)));
            let items = lines.map(|[label, text]| format!("- **{label}**: {text}\n"));
            format!("## {}\n\n{}", self.escape(title), items.collect::<String>())
        } else {
            let indented = lines.into_iter().map(|[label, text]| [format!("  {label}"), text]);
            text::paragraph(title) + &text::columns(indented, 1)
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
        let height = columns.iter().map(|column| column.title.lines().count()).max().unwrap_or(0);
        table.set_header(columns.iter().map(|column| {
            let lines: Vec<_> = column.title.lines().map(|line| self.escape(line)).collect();
            // Titles stand on the last line, beside the units of the taller ones.
            let lead = "\n".repeat(height - lines.len());
            if self.markdown { lines.join(" ") } else { lead + &lines.join("\n") }
        }));
        let cell = |column: &Column, row: usize| match (&column.cells[row], column.alignment) {
            (Some(text), _) => self.escape(text),
            (None, CellAlignment::Left) => String::new(),
            (None, _) => "-".into(),
        };
        for row in 0..columns[0].cells.len() {
            table.add_row(columns.iter().map(|column| cell(column, row)));
        }
        for (rendered, column) in table.column_iter_mut().zip(columns) {
            rendered.set_cell_alignment(column.alignment);
            rendered.set_padding(if self.markdown { (1, 1) } else { (0, 2) });
        }
        table.trim_fmt() + "\n"
    }
}
