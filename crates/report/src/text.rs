//! Text for a terminal, at most [`WIDTH`] columns wide.

use comfy_table::{ColumnConstraint, ContentArrangement, Table, presets};

pub const WIDTH: u16 = 100;

/// `text` on one line, without the control characters that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Rows in columns without borders. The columns from `first_wrapped` on wrap to fit.
pub fn columns<const N: usize>(
    rows: impl IntoIterator<Item = [String; N]>,
    first_wrapped: usize,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_width(WIDTH).add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if index < first_wrapped {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }
    table.trim_fmt() + "\n"
}

/// A sentence, wrapped to fit.
pub fn paragraph(text: &str) -> String {
    columns([[text.to_owned()]], 0)
}
