//! Reads a table's data as an array.

use super::data::Table;
use super::{number, rows};
use crate::inputs::file::Target;
use crate::inputs::options::DecimalMark;
use crate::inputs::{shape, values};
use anyhow::{Context, Result, bail};
use tensorplan::Array;

/// The most names of columns that a note lists.
const NAMES_SHOWN: usize = 8;

pub fn read(bytes: &[u8], target: &Target) -> Result<Array> {
    let (rows, delimiter) = rows::split(bytes, target.options.table.decimal)?;
    let table = Table::find(&rows, target)?;
    let mark = target
        .options
        .table
        .decimal
        .map_or_else(|| decimal_mark(&table, delimiter), Ok)?;
    let width = table.columns.len();
    let may_be_decimals =
        delimiter == b',' && width == 2 && table.cells().all(|cell| !cell.contains('.'));
    let comma_hint =
        may_be_decimals.then_some("; if the commas are decimal marks, pass --decimal comma");
    let parse = |(index, cell): (usize, &str)| {
        number::parse(cell, mark).with_context(|| match (table.place(index), cell) {
            (place, "") => format!("{place}: a value is missing{}", comma_hint.unwrap_or_default()),
            (place, _) => format!(
                "{place}: {cell:?} is not a number; --columns and --header-rows leave out what is not data"
            ),
        })
    };
    let numbers = table
        .cells()
        .enumerate()
        .map(parse)
        .collect::<Result<Vec<_>>>()?;
    let shape = shape::only(table.shapes(target), target, || {
        let height = table.rows.len();
        let is_turned = !shape::with_table(width, height, target.shape()).is_empty();
        let is_short = table.header.is_some_and(|header| {
            table
                .rows
                .iter()
                .all(|row| row.cells.len() < header.cells.len())
        });
        let hint = match comma_hint {
            Some(hint) => hint,
            None if is_short => "; its last column has a name and no values",
            None if is_turned => "; its rows and columns seem to be swapped",
            None => "; --columns and --header-rows leave out what is not data",
        };
        format!("the table has {height} rows of {width} numbers{hint}")
    })?;
    table.check_gaps(target)?;
    if let Some(header) = table.header {
        let names = Vec::from_iter(
            table
                .columns
                .iter()
                .take(NAMES_SHOWN)
                .map(|&column| header.cell(column)),
        );
        let more = if width > NAMES_SHOWN { " and more" } else { "" };
        target.note(format_args!(
            "read the columns {names:?}{more} from line {}",
            table.rows[0].line
        ));
    } else if table.rows[0].cells.len() > width {
        target.note(format_args!(
            "read {width} columns, from column {}",
            table.columns[0] + 1
        ));
    }
    values::from_text(&numbers, &shape, target, |index| table.place(index))
}

/// The mark of the first number that can be read in one way only.
fn decimal_mark(table: &Table, delimiter: u8) -> Result<DecimalMark> {
    let mut doubtful = None;
    for (index, cell) in table.cells().enumerate() {
        match [DecimalMark::Point, DecimalMark::Comma].map(|mark| number::parse(cell, mark)) {
            [Some(_), None] => return Ok(DecimalMark::Point),
            [None, Some(_)] => return Ok(DecimalMark::Comma),
            // Only where semicolons are usual does a point group thousands.
            [point, comma] if point != comma && (delimiter == b';' || cell.contains(',')) => {
                doubtful.get_or_insert((index, cell));
            }
            _ => {}
        }
    }
    doubtful.map_or(Ok(DecimalMark::Point), |(index, cell)| {
        let place = table.place(index);
        bail!("{place}: {cell:?} could have decimals or thousands; pass --decimal point or comma")
    })
}
