//! Finding a file's separator, title and header from its first lines. No I/O.

use std::collections::BTreeMap;

use anyhow::bail;

use super::cells::{Cells, Separator};
use super::columns::{Chosen, Column, is_known_name};
use super::lines::Line;
use super::options::{FormatOptions, SourceOptions};
use super::time;

/// How many rows of title may stand above the header or the data.
const MAX_TITLE_ROWS: usize = 20;

pub struct Layout {
    pub separator: Separator,
    /// The first line of data. Above it are the title and the header.
    pub start: u64,
    pub header: Option<Vec<String>>,
    pub columns: Vec<Column>,
    pub title_lines: Vec<u64>,
    /// The first line of several cells that was passed over only because it holds no number or time.
    guessed_line: Option<u64>,
}

impl Layout {
    pub fn find(sample: &[Line], source: &SourceOptions, format: &FormatOptions) -> anyhow::Result<Self> {
        let is_row = |line: &&Line| {
            !line.is_comment() || (format.ids_as_is && !line.text.trim_start().starts_with("# "))
        };
        let lines = join_quoted(sample.iter().filter(is_row));
        let separator = format.separator.map_or_else(|| find_separator(&lines), Ok)?;
        for line in &lines {
            line.text.lines().skip(1).try_for_each(|more| separator.check_continues(line.number, more))?;
        }
        let rows: Vec<(u64, Cells)> =
            lines.iter().filter_map(|line| Some((line.number, separator.split(&line.text)?))).collect();
        let given = [&source.actor, &source.target, &format.time];
        let names_in = |cells: &Cells| {
            let is_given =
                |cell: &str| given.iter().copied().flatten().any(|name| Column::is_same_name(name, cell));
            let names = cells.iter().filter(|cell| is_known_name(cell) || is_given(cell));
            if cells.iter().any(|cell| is_value(cell)) { 0 } else { names.count() }
        };
        let is_header = |cells: &Cells| names_in(cells) >= 2;

        // The data starts with the first row that holds a number or a time, if nearly all rows do.
        let has_value =
            |(_, cells): &(u64, Cells)| filled(cells) >= 2 && cells.iter().any(|cell| is_value(cell));
        let usual_width = most_common(rows.iter().map(|(_, cells)| cells.len()));
        let first_wide =
            rows.iter().take(MAX_TITLE_ROWS).position(|(_, cells)| filled(cells) >= 2).unwrap_or(0);
        let first_value = rows.iter().take(MAX_TITLE_ROWS).position(has_value).filter(|&first| {
            rows[first..].iter().filter(|row| has_value(row)).count() * 10 >= (rows.len() - first) * 9
        });
        let could_head = |index: &usize| *index >= first_wide && rows[*index].1.len() >= usual_width;
        let header = match () {
            () if format.no_header || rows.is_empty() => None,
            () if format.header => Some(first_wide),
            () => (0..rows.len().min(MAX_TITLE_ROWS))
                .filter(could_head)
                .take_while(|&index| {
                    index <= first_wide + 1
                        || first_value.is_none_or(|first| index < first)
                        || !has_value(&rows[index - 1])
                })
                .find(|&index| is_header(&rows[index].1))
                .or_else(|| first_value?.checked_sub(1).filter(could_head)),
        };
        let first =
            header.unwrap_or(if format.no_header { first_wide } else { first_value.unwrap_or(first_wide) });
        let data = &rows[first + usize::from(header.is_some())..];
        let is_guess =
            !(format.header || format.no_header || header.is_some_and(|row| is_header(&rows[row].1)));
        let guessed_line =
            rows[..rows.len() - data.len()].get(first_wide).filter(|_| is_guess).map(|row| row.0);
        if let Some((number, _)) =
            data.iter().take(2).find(|(_, cells)| is_guess && header.is_none() && names_in(cells) > 0)
        {
            bail!(unclear(*number));
        }
        let start = match header {
            Some(header) => rows[header].0 + 1,
            None if first == 0 => 0,
            None => rows[first - 1].0 + 1,
        };

        let names = header.map(|header| rows[header].1.clone()).or_else(|| {
            let above =
                sample.iter().take_while(|line| data.first().is_none_or(|row| line.number < row.0)).last()?;
            let cells =
                separator.split(above.text.trim_start().strip_prefix('#')?.trim_start_matches(' '))?;
            (cells.len() == usual_width && is_header(&cells) && !format.no_header).then_some(cells)
        });
        let header: Option<Vec<String>> = names.map(|cells| cells.into_iter().map(Into::into).collect());
        let width = header.as_ref().map_or_else(|| widest_common(data), Vec::len);
        let column = |index: usize| {
            let values = data.iter().filter_map(|(_, cells)| cells.get(index).map(|cell| &**cell));
            Column::new(header.as_ref().map(|names| names[index].as_str()), values)
        };
        let title_lines = rows[..first].iter().map(|(number, _)| *number).collect();
        Ok(Self {
            separator,
            start,
            columns: (0..width).map(column).collect(),
            header,
            title_lines,
            guessed_line,
        })
    }

    /// Where ids are words too, a line of words may well be a row.
    pub fn check_no_row_is_skipped(&self, chosen: Chosen) -> anyhow::Result<()> {
        let has_numbers =
            [chosen.actor, chosen.target].iter().any(|&index| self.columns[index].holds_numbers);
        self.guessed_line.filter(|_| !has_numbers).map_or(Ok(()), |number| bail!(unclear(number)))
    }
}

fn unclear(line: u64) -> String {
    format!(
        "cannot tell whether line {line} is a header; pass --header or --no-header, and start a title with #"
    )
}

/// Puts a row back together whose quoted cell holds line breaks, whatever the separator turns out to be.
fn join_quoted<'a>(lines: impl Iterator<Item = &'a Line>) -> Vec<Line> {
    let (mut rows, mut is_open) = (Vec::<Line>::new(), false);
    for line in lines {
        let has_odd_quotes = line.text.matches('"').count() % 2 == 1;
        if let Some(row) = rows.last_mut().filter(|_| is_open) {
            row.text.extend(["\n", &line.text]);
            is_open = !has_odd_quotes;
        } else {
            is_open = has_odd_quotes && Separator::MARKS.iter().any(|mark| mark.split(&line.text).is_none());
            rows.push(line.clone());
        }
    }
    rows
}

fn filled(cells: &Cells) -> usize {
    cells.iter().filter(|cell| !cell.is_empty()).count()
}

/// Whether a cell is clearly data, and no word of a header.
fn is_value(cell: &str) -> bool {
    cell.parse::<i128>().is_ok() || time::looks_like_one(cell)
}

fn most_common(numbers: impl Iterator<Item = usize>) -> usize {
    let mut counts = BTreeMap::<usize, usize>::new();
    numbers.for_each(|number| *counts.entry(number).or_default() += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(number, _)| number)
}

/// With no header, a last column may be filled in only some rows, if it holds times.
fn widest_common(data: &[(u64, Cells)]) -> usize {
    let usual = most_common(data.iter().map(|(_, cells)| cells.len()));
    usual
        + usize::from(
            data.iter().any(|(_, cells)| cells.get(usual).is_some_and(|cell| time::looks_like_one(cell))),
        )
}

fn find_separator(lines: &[Line]) -> anyhow::Result<Separator> {
    let fit = |separator: Separator| {
        let widths = || {
            lines
                .iter()
                .filter_map(|line| separator.split(&line.text))
                .map(|cells| cells.len())
                .filter(|&width| width >= 2)
        };
        (widths().count(), most_common(widths()))
    };
    let mut fits = Separator::MARKS.map(|separator| (fit(separator), separator));
    fits.sort_by_key(|&(fit, _)| std::cmp::Reverse(fit));
    let [(best, separator), (second, _), ..] = fits;
    if best.0 * 2 <= fit(Separator::Spaces).0 {
        return Ok(Separator::Spaces);
    }
    if best == second && separator != Separator::Tab {
        bail!("more than one separator fits every line; pass --separator");
    }
    Ok(separator)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::super::lines::Lines;
    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        source: SourceOptions,
        #[command(flatten)]
        format: FormatOptions,
    }

    /// The columns of the actor, the target and the time, and the first line that may be data.
    fn read(file: &str) -> anyhow::Result<(usize, usize, Option<usize>, u64)> {
        let Flags { source, format } = Flags::parse_from(["import"]);
        let layout = Layout::find(&Lines::new(file.as_bytes()).sample()?, &source, &format)?;
        let chosen = Chosen::find(&layout.columns, &source, &format)?;
        layout.check_no_row_is_skipped(chosen)?;
        Ok((chosen.actor, chosen.target, chosen.time, layout.start))
    }

    #[test]
    fn the_columns_are_found_below_a_title_and_with_any_separator() {
        for separator in [",", ";", "\t", "|"] {
            let file = "Likes\r\n\r\nid,Post ID,User ID,created_at\r\n1,17,5,2020-04-03 10:00:00\r\n";
            assert_eq!(read(&file.replace(',', separator)).unwrap(), (2, 1, Some(3), 4));
        }
        assert_eq!(read("5 17\n6 17\n").unwrap(), (0, 1, None, 0));
    }

    #[test]
    fn what_would_be_a_guess_names_the_flag_that_settles_it() {
        for (file, flag) in
            [("7,8,9\n4,5,6\n", "--actor"), ("user_id,post_id,deleted_at\n5,17,\n", "--target")]
        {
            let message = read(file).unwrap_err().to_string();
            assert!(message.contains(flag), "{message}");
        }
    }
}
