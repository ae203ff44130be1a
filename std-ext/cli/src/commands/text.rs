//! How numbers and tables look in a terminal.

use comfy_table::{CellAlignment, Table, presets};

/// A table whose columns from `first_number` on are aligned to the right.
pub fn table(
    header: &[&str],
    first_number: usize,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header)
        .add_rows(rows);
    table
        .column_iter_mut()
        .skip(first_number)
        .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.trim_fmt()
}

/// A count with its thousands separated.
pub fn count(number: impl TryInto<u64>) -> String {
    indicatif::HumanCount(number.try_into().unwrap_or(u64::MAX)).to_string()
}

/// A time in its natural unit.
pub fn seconds(seconds: f64) -> String {
    format!("{:.2?}", std::time::Duration::from_secs_f64(seconds))
}

/// A node's name, with the middle of a long one left out.
pub fn shortened(name: &str) -> String {
    const KEPT: usize = 24;
    let characters: Vec<char> = name.chars().collect();
    if characters.len() <= 2 * KEPT + 1 {
        return name.to_owned();
    }
    characters[..KEPT]
        .iter()
        .chain(&['…'])
        .chain(&characters[characters.len() - KEPT..])
        .collect()
}
