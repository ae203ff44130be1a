//! Splits text into rows of cells.

use super::number::is_number;
use crate::inputs::options::DecimalMark;
use anyhow::{Result, ensure};
use csv::{ReaderBuilder, Trim};

/// In order of preference: a comma may also be a decimal mark.
const DELIMITERS: [u8; 5] = *b"\t;| ,";
/// The lines that the choice of a delimiter looks at.
const SAMPLE: usize = 64;

pub struct Row {
    /// Counted from one.
    pub line: usize,
    /// Trimmed, and without the empty ones at the end.
    pub cells: Vec<String>,
}

/// The rows that are not blank, and the delimiter under which the text has most numbers.
pub fn split(bytes: &[u8], mark: Option<DecimalMark>) -> Result<(Vec<Row>, u8)> {
    // A byte-order mark selects UTF-16. Only names can suffer from any other encoding.
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    ensure!(
        !text.contains('\0'),
        "this is not text in UTF-8, or in UTF-16 with a byte-order mark"
    );
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let score = |&delimiter: &u8| -> usize {
        let numbers = |row: Row| match row.cells.iter().filter(|cell| is_number(cell)).count() {
            // Spaces inside dates and names separate nothing.
            count if delimiter == b' ' && count < row.cells.len() => 0,
            count => count,
        };
        rows(&text, delimiter)
            .flatten()
            .take(SAMPLE)
            .map(numbers)
            .sum()
    };
    let is_free = |&delimiter: &u8| {
        delimiter != b',' || mark != Some(DecimalMark::Comma) || text.contains("\",")
    };
    let delimiter = DELIMITERS
        .into_iter()
        .rev()
        .filter(is_free)
        .max_by_key(score)
        .unwrap_or(b',');
    Ok((rows(&text, delimiter).collect::<Result<_, _>>()?, delimiter))
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = csv::Result<Row>> {
    let mut builder = ReaderBuilder::new();
    builder
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .delimiter(delimiter);
    let row = move |record: csv::StringRecord| {
        let cells = record
            .iter()
            .filter(|cell| delimiter != b' ' || !cell.is_empty());
        let mut cells = Vec::from_iter(cells.map(str::to_owned));
        cells.truncate(
            cells
                .iter()
                .rposition(|cell| !cell.is_empty())
                .map_or(0, |last| last + 1),
        );
        // A record's position is that of the blank lines before it.
        let (line, byte) = record
            .position()
            .map_or((1, 0), |at| (at.line() as usize, at.byte() as usize));
        let line = line
            + text
                .bytes()
                .skip(byte)
                .take_while(|&byte| byte == b'\n')
                .count();
        Row { line, cells }
    };
    let records = builder.from_reader(text.as_bytes()).into_records();
    records
        .map(move |record| record.map(row))
        .filter(|row| !row.as_ref().is_ok_and(Row::is_void))
}

impl Row {
    /// Blank, or a comment. A spreadsheet's `#N/A` and `#DIV/0!` are faulty cells, not comments.
    fn is_void(&self) -> bool {
        self.cells.first().is_none_or(|first| {
            first.starts_with('#') && first != "#N/A" && !first.ends_with(['!', '?'])
        })
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells
            .iter()
            .map(String::as_str)
            .filter(|cell| !cell.is_empty())
    }

    /// A cell, counted from zero.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}
