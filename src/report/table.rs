//! Text tables.

use comfy_table::presets::NOTHING;

use super::escape::escape_text;
use super::text::{Line, Tone};

/// Renders aligned columns with no borders and one line per row, for use with `grep` and `awk`.
pub fn render_table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = (Tone, [String; N])>,
) -> Vec<Line> {
    let mut table = comfy_table::Table::new();
    let mut tones = vec![Tone::Bold];
    table.load_style(NOTHING).set_header(header);
    for (tone, cells) in rows {
        tones.push(tone);
        table.add_row(cells.map(|cell| escape_text(&cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    tones
        .into_iter()
        .zip(table.lines())
        .map(|(tone, row)| Line::new(tone, row.trim_end()))
        .collect()
}
