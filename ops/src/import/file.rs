//! Reading a file of separated cells, or of JSON Lines.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, bail};
use flate2::bufread::MultiGzDecoder;
use serde_json::{Map, Value};

use super::columns::{Chosen, Column};
use super::intake::{Intake, Values};
use super::layout::Layout;
use super::lines::{Line, Lines, MAX_LINE_BYTES};
use super::options::SourceOptions;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const NOT_UTF8: &str = "it is not UTF-8; save the file as \"CSV UTF-8\", or convert it with iconv";
const ROWS_PER_PROGRESS: u64 = 4096;
const MAX_FIELDS: usize = 1000;

struct Input {
    lines: Lines<Box<dyn BufRead>>,
    /// To tell how far the reading has got, unless it is a pipe.
    file: Option<File>,
}

pub fn read(path: &Path, source: &SourceOptions, intake: &mut Intake) -> anyhow::Result<()> {
    let file = (path != "-").then(|| File::open(path)).transpose();
    let file = file.with_context(|| format!("cannot open {}", path.display()))?;
    let mut bytes: BufReader<Box<dyn Read>> = BufReader::new(match &file {
        Some(file) => Box::new(file.try_clone()?),
        None => Box::new(std::io::stdin()),
    });
    let is_gzip =
        bytes.fill_buf().with_context(|| format!("cannot read {}", path.display()))?.starts_with(&GZIP_MAGIC);
    let text: Box<dyn BufRead> =
        if is_gzip { Box::new(BufReader::new(MultiGzDecoder::new(bytes))) } else { Box::new(bytes) };
    let mut input = Input { lines: Lines::new(text), file };

    let sample = input.lines.sample()?;
    let first =
        sample.iter().find(|line| !line.is_comment() || intake.format.ids_as_is).map(|line| line.text.trim());
    match first {
        None => Ok(()),
        Some(first) if first == "[" || first == "{" || first.starts_with("[{") => {
            bail!("this is one JSON document; give one object on each line, as `jq -c '.[]'` prints them")
        }
        Some(_) if sample.iter().take(20).any(|line| object(line).is_ok()) => {
            read_objects(&mut input, &sample, source, intake)
        }
        Some(_) => read_cells(&mut input, &sample, source, intake),
    }
}

impl Input {
    fn next(&mut self, intake: &mut Intake) -> anyhow::Result<Option<Line>> {
        if intake.read.is_multiple_of(ROWS_PER_PROGRESS) {
            let extent = self
                .file
                .as_mut()
                .and_then(|file| Some((file.stream_position().ok()?, file.metadata().ok()?.len())));
            match (extent, intake.read) {
                (Some((done, total)), _) => intake.progress.show_bar("Reading", done, total),
                (None, read) => intake.progress.show(|| format!("Read {read} rows")),
            }
        }
        self.lines.next()
    }
}

fn place(line: &Line) -> (String, String) {
    (format!("line {}", line.number), line.text.clone())
}

fn read_cells(
    input: &mut Input,
    sample: &[Line],
    source: &SourceOptions,
    intake: &mut Intake,
) -> anyhow::Result<()> {
    let layout = Layout::find(sample, source, intake.format)?;
    let chosen = Chosen::find(&layout.columns, source, intake.format)?;
    layout.check_no_row_is_skipped(chosen)?;
    for number in &layout.title_lines {
        intake.say(&format!("Line {number} is taken for a title."));
    }
    intake.say(&chosen.describe(&layout.columns));
    while let Some(mut line) = input.next(intake)? {
        // `# note` is a comment, but `#rust,17` may be a row.
        let could_be_row = |line: &Line| {
            !line.text.trim_start().starts_with("# ")
                && layout.separator.split(&line.text).is_some_and(|cells| cells.len() == layout.columns.len())
        };
        let is_doubtful = line.is_comment()
            && (intake.read > 0 || layout.start > 0 || intake.format.ids_as_is)
            && could_be_row(&line);
        if line.number < layout.start || line.is_empty() || (line.is_comment() && !is_doubtful) {
            continue;
        }
        join_quoted_lines(input, &mut line, &layout)?;
        let cells = layout.separator.split(&line.text).unwrap_or_default();
        let is_header = |header: &Vec<String>| {
            header.len() == cells.len()
                && header.iter().zip(&cells).all(|(name, cell)| name.eq_ignore_ascii_case(cell))
        };
        if layout.header.as_ref().is_some_and(is_header) {
            continue;
        }
        let cell = |index: usize| cells.get(index).map_or("", |cell| cell);
        let values = match layout.columns.len() {
            _ if !line.is_utf8 => Err(NOT_UTF8.into()),
            _ if is_doubtful && !intake.format.ids_as_is => {
                Err("it starts with # and looks like a row; pass --ids-as-is if it is one".into())
            }
            width if cells.len() > width => Err(format!(
                "it has {} cells, and other rows have {width}; quote a cell that holds the separator",
                cells.len()
            )),
            _ => Ok(Values {
                actor: cell(chosen.actor),
                target: cell(chosen.target),
                time: chosen.time.map_or("", cell),
                are_cells: true,
            }),
        };
        intake.take(values, || place(&line))?;
    }
    Ok(())
}

/// A quoted cell of another column may hold line breaks.
fn join_quoted_lines(input: &mut Input, line: &mut Line, layout: &Layout) -> anyhow::Result<()> {
    let mut is_open = line.text.contains('"') && layout.separator.split(&line.text).is_none();
    while is_open {
        let Some(next) = input.lines.next()?.filter(|_| line.text.len() < MAX_LINE_BYTES) else {
            bail!("line {} opens a quote that is not closed within 1 MiB", line.number);
        };
        layout.separator.check_continues(line.number, &next.text)?;
        is_open = layout.separator.split(&format!("\"{}", next.text)).is_none();
        line.text.extend(["\n", &next.text]);
        line.is_utf8 &= next.is_utf8;
    }
    Ok(())
}

fn object(line: &Line) -> Result<Map<String, Value>, String> {
    match serde_json::from_str(&line.text) {
        _ if !line.is_utf8 => Err(NOT_UTF8.into()),
        Ok(object) => Ok(object),
        Err(error) => Err(format!("it is not a JSON object, from character {} on", error.column())),
    }
}

fn read_objects(
    input: &mut Input,
    sample: &[Line],
    source: &SourceOptions,
    intake: &mut Intake,
) -> anyhow::Result<()> {
    let objects: Vec<_> = sample.iter().filter_map(|line| object(line).ok()).collect();
    let mut names: Vec<&String> = objects.iter().flat_map(Map::keys).collect();
    names.sort();
    names.dedup();
    if names.len() > MAX_FIELDS {
        bail!("the objects have more than {MAX_FIELDS} different fields");
    }
    if [&source.actor, &source.target, &intake.format.time]
        .into_iter()
        .flatten()
        .any(|name| name.parse::<usize>().is_ok())
    {
        bail!("the fields of JSON have no order; give --actor, --target and --time by name");
    }
    let column = |name: &&String| {
        let text =
            |value: &Value| value.as_str().map(String::from).or(value.as_number().map(ToString::to_string));
        let values: Vec<String> = objects.iter().filter_map(|object| text(object.get(*name)?)).collect();
        Column::new(Some(name), values.iter().map(String::as_str))
    };
    let columns: Vec<Column> = names.iter().map(column).collect();
    let chosen = Chosen::find(&columns, source, intake.format)?;
    intake.say(&chosen.describe(&columns));
    while let Some(line) = input.next(intake)? {
        if line.is_empty() || line.is_comment() {
            continue;
        }
        let texts = object(&line).and_then(|mut object| {
            let mut text = |index: usize, is_id: bool| match object.remove(columns[index].name()) {
                None | Some(Value::Null) => Ok(String::new()),
                Some(Value::String(text)) => Ok(text),
                Some(Value::Number(number)) if !(is_id && number.is_f64()) => Ok(number.to_string()),
                Some(_) => Err(format!(
                    "{:?} must be a string, or an integer of at most 64 bits with no decimals",
                    columns[index].name()
                )),
            };
            Ok([
                text(chosen.actor, true)?,
                text(chosen.target, true)?,
                chosen.time.map_or(Ok(String::new()), |time| text(time, false))?,
            ])
        });
        let values =
            texts.as_ref().map(|[actor, target, time]| Values { actor, target, time, are_cells: false });
        intake.take(values.map_err(Clone::clone), || place(&line))?;
    }
    Ok(())
}
