//! What spreadsheets and dumps do to an id, and the apostrophe that keeps one text.

use std::borrow::Cow;

pub fn is_no_value(text: &str) -> bool {
    matches!(
        text,
        "NULL" | "null" | "None" | "\\N" | "NaN" | "<NA>" | "#N/A" | "#REF!" | "#NAME?" | "#VALUE!"
    )
}

/// Why the text is probably not the id that was meant, if it is not.
pub fn damage(text: &str) -> Option<&'static str> {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let (number, exponent) = text.split_once("E+").or_else(|| text.split_once("e+")).unzip();
    let number = number.unwrap_or(text);
    let (whole, decimals) =
        number.strip_prefix('-').unwrap_or(number).split_once(['.', ',']).unwrap_or((number, ""));
    match exponent {
        _ if is_no_value(text) => Some("stands for no value"),
        _ if !is_digits(whole) => None,
        Some(exponent) if is_digits(exponent) && (decimals.is_empty() || is_digits(decimals)) => {
            Some("is a number that a spreadsheet has rounded")
        }
        None if matches!(decimals, "0" | "00") => Some("is a whole number that was saved with decimals"),
        _ => None,
    }
}

fn needs_apostrophe(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    // A reader drops a byte-order mark at the start of a line.
    (text.starts_with(['=', '+', '-', '@', '\u{feff}'])
        && (text.starts_with('+') || text.parse::<i64>().is_err()))
        || damage(text).is_some()
}

/// Text that a spreadsheet will not run, and that an import will not take for damage.
pub fn protect(text: &str) -> Cow<'_, str> {
    if needs_apostrophe(text) { format!("'{text}").into() } else { text.into() }
}

/// The text that [`protect`] was given, if it changed it into this.
pub fn unprotect(cell: &str) -> Option<&str> {
    cell.strip_prefix('\'').filter(|text| needs_apostrophe(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_protected_id_comes_back_as_it_was() {
        for id in ["=1+1", "@ann", "+49", "NULL", "1.2E+17", "17.0", "'=x"] {
            assert_eq!(unprotect(&protect(id)), Some(id));
        }
        for id in ["ann", "-17", "1.5", "'quoted"] {
            assert_eq!((&*protect(id), unprotect(id)), (id, None));
        }
    }
}
