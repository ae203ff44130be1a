//! Numbers as people and spreadsheets write them.

use crate::inputs::options::DecimalMark;
use tensorplan::Scalar;

/// What may stand between groups of three digits, whatever the decimal mark.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// The number in a cell. Integers stay exact.
pub fn parse(cell: &str, mark: DecimalMark) -> Option<Scalar> {
    if let Some(truth) = ["false", "true"]
        .iter()
        .position(|word| cell.eq_ignore_ascii_case(word))
    {
        return Some((truth == 1).into());
    }
    let (point, grouping) = match mark {
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
    let cell = cell.replace('−', "-");
    let (whole, fraction) = cell.split_at(cell.find(point).unwrap_or(cell.len()));
    let groups =
        Vec::from_iter(whole.split(|symbol| symbol == grouping || SPACERS.contains(&symbol)));
    if let [first, rest @ ..] = &groups[..]
        && !rest.is_empty()
    {
        let first = first.trim_start_matches(['-', '+']);
        let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
        let is_regular = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && rest
                .iter()
                .all(|group| group.len() == 3 && is_digits(group));
        if !is_regular {
            return None;
        }
    }
    let plain = groups.concat() + &fraction.replacen(point, ".", 1);
    let signed = plain.parse().map(Scalar::Signed).ok();
    let unsigned = || plain.parse().map(Scalar::Unsigned).ok();
    signed
        .or_else(unsigned)
        .or_else(|| plain.parse().map(Scalar::Real).ok())
}

/// Whether a cell is a number with either decimal mark.
pub fn is_number(cell: &str) -> bool {
    parse(cell, DecimalMark::Point)
        .or_else(|| parse(cell, DecimalMark::Comma))
        .is_some()
}

/// Whether a cell could be a title or a column's name, rather than a faulty or missing number.
pub fn is_word(cell: &str) -> bool {
    let is_missing = ["na", "n/a", "null", "none", "?", "-"]
        .iter()
        .any(|word| cell.eq_ignore_ascii_case(word));
    let start = cell.trim_start_matches(['-', '+', '−', '.', '$', '€', '£', '(']);
    !is_missing
        && !cell.starts_with('#')
        && !is_number(cell)
        && !start.starts_with(char::is_numeric)
        && !cell
            .split(' ')
            .any(|part| part.contains('.') && is_number(part))
}
