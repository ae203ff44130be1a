//! Tells a table's data from its titles, its header and its index column.

use super::number::{is_number, is_word};
use super::rows::Row;
use crate::inputs::file::Target;
use crate::inputs::options::List;
use crate::inputs::shape;
use anyhow::{Result, bail, ensure};

/// What writers call a column of row numbers, in lower case.
const INDEX_NAMES: [&str; 3] = ["", "unnamed: 0", "index"];

pub struct Table<'a> {
    pub header: Option<&'a Row>,
    pub rows: &'a [Row],
    /// Those that hold data, counted from zero.
    pub columns: Vec<usize>,
}

impl<'a> Table<'a> {
    pub fn find(rows: &'a [Row], target: &Target) -> Result<Self> {
        let stated = target.options.table.header_rows;
        let start = stated.unwrap_or_else(|| count_headings(rows));
        let table = Self::new(rows, start, target)?;
        // pandas names columns 0, 1, 2 and so on unless it is told otherwise.
        let first = &table.rows[0];
        let is_numbered = first
            .filled()
            .enumerate()
            .all(|(index, cell)| cell == index.to_string());
        if stated.is_some() || table.header.is_some() || !is_numbered || table.rows.len() == 1 {
            return Ok(table);
        }
        let below = Self::new(rows, start + 1, target)?;
        match [&table, &below].map(|reading| !reading.shapes(target).is_empty()) {
            _ if first.cell(0).is_empty() && !below.rows[0].cell(0).is_empty() => Ok(below),
            [true, true] => bail!(
                "line {} could be data or the numbers of the columns; pass --header-rows 0 or 1",
                first.line
            ),
            [false, true] => Ok(below),
            _ => Ok(table),
        }
    }

    /// The table whose data begins at the row `start`.
    fn new(rows: &'a [Row], start: usize, target: &Target) -> Result<Self> {
        ensure!(start < rows.len(), "there are no rows of numbers");
        let (header, rows) = (rows[..start].last(), &rows[start..]);
        let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let margin = (0..width).take_while(|&column| {
            rows.iter()
                .chain(header)
                .all(|row| row.cell(column).is_empty())
        });
        let mut table = Self {
            header,
            rows,
            columns: (margin.count()..width).collect(),
        };
        if let Some(List(chosen)) = target.option(&target.options.table.columns) {
            let columns = chosen.iter().map(|choice| table.choose(choice, width));
            table.columns = columns.collect::<Result<Vec<_>>>()?.concat();
        } else {
            table.drop_text(target);
            if table.has_index(target) {
                table.columns.remove(0);
            }
        }
        Ok(table)
    }

    /// Leaves out columns of dates or labels, if the others are just as many as a row needs.
    fn drop_text(&mut self, target: &Target) {
        let is_text = |cell: &str| !cell.is_empty() && !is_number(cell);
        let mut kept = self.columns.clone();
        kept.retain(|&column| !self.rows.iter().all(|row| is_text(row.cell(column))));
        let is_whole_row = target
            .shape()
            .last()
            .is_some_and(|size| *size == kept.len());
        if is_whole_row && !kept.is_empty() && (self.header.is_some() || self.rows.len() > 1) {
            self.columns = kept;
        }
    }

    /// In a lone column a missing value is a blank line, which only a fixed length would reveal.
    pub fn check_gaps(&self, target: &Target) -> Result<()> {
        let is_open = target.shape().iter().any(|size| size.fixed().is_none());
        let steps = || {
            self.rows
                .windows(2)
                .map(|pair| (pair[1].line - pair[0].line, pair[0].line + 1))
        };
        match steps().min().zip(steps().max()) {
            Some(((least, _), (most, line)))
                if least < most && is_open && self.columns.len() == 1 =>
            {
                bail!("line {line}: a value seems to be missing; fill the line in or delete it")
            }
            _ => Ok(()),
        }
    }

    /// Whether the first column only labels the rows: it is named so, or it counts and is one too many.
    fn has_index(&self, target: &Target) -> bool {
        let [first, _, ..] = self.columns[..] else {
            return false;
        };
        let is_named = self.header.is_some_and(|header| {
            INDEX_NAMES.contains(&header.cell(first).to_lowercase().as_str())
                && self.columns[1..]
                    .iter()
                    .all(|&column| !header.cell(column).is_empty())
        });
        let counts_from = |origin: usize| {
            (origin..)
                .zip(self.rows)
                .all(|(number, row)| row.cell(first) == number.to_string())
        };
        let counts = self.rows.len() > 2 && (counts_from(0) || counts_from(1));
        is_named || counts && self.shapes(target).is_empty()
    }

    /// The columns that one item of `--columns` means.
    fn choose(&self, choice: &str, width: usize) -> Result<Vec<usize>> {
        let names = self.header.map_or(&[][..], |header| &header.cells);
        let (first, last) = choice.split_once('-').unwrap_or((choice, choice));
        let last = if last.is_empty() {
            Ok(width)
        } else {
            last.parse()
        };
        if let (Ok(first), Ok(last)) = (first.parse::<usize>(), last) {
            ensure!(
                1 <= first && first <= last && last <= width,
                "--columns has {choice}, but the columns are 1 to {width}"
            );
            return Ok((first - 1..last).collect());
        }
        let named = Vec::from_iter((0..names.len()).filter(|&column| names[column] == choice));
        ensure!(
            named.len() == 1,
            "{} columns are named {choice:?}; the names are {names:?}",
            named.len()
        );
        Ok(named)
    }

    pub fn shapes(&self, target: &Target) -> Vec<shape::Shape> {
        shape::with_table(self.rows.len(), self.columns.len(), target.shape())
    }

    /// The data, row by row.
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.rows
            .iter()
            .flat_map(|row| self.columns.iter().map(|&column| row.cell(column)))
    }

    /// Where the cell with this index is in the file.
    pub fn place(&self, index: usize) -> String {
        let (row, column) = (
            index / self.columns.len(),
            self.columns[index % self.columns.len()],
        );
        format!("line {}, column {}", self.rows[row].line, column + 1)
    }
}

/// The rows above the data: up to the last row of words that follows only titles and captions.
fn count_headings(rows: &[Row]) -> usize {
    let widest = rows
        .iter()
        .map(|row| row.filled().count())
        .max()
        .unwrap_or(0);
    let is_words = |row: &Row| row.filled().any(is_word) && !row.filled().any(is_number);
    let is_caption = |row: &Row| row.filled().count() < widest && row.filled().take(1).all(is_word);
    let above = rows
        .iter()
        .take_while(|row| is_words(row) || is_caption(row))
        .count();
    rows[..above]
        .iter()
        .rposition(is_words)
        .map_or(0, |last| last + 1)
}
