//! One relation as it is at one moment, in a form that `import` reads back exactly.

use std::io::{BufWriter, Write};

use clap::{Args, ValueEnum};
use likestream_common::commit::catch_up;
use likestream_common::edges::EdgeScan;
use likestream_common::service::{RelationSettings, ServerSettings};
use likestream_common::{Database, Edge, Relation, Store};
use serde_json::json;

use crate::output::NOT_CAUGHT_UP;
use crate::output::progress::Progress;
use crate::output::spreadsheet::protect;

const ROWS_PER_QUERY: usize = 10_000;

#[derive(Args, Debug)]
pub struct ExportOptions {
    /// The relation, such as `like`
    relation: String,

    /// What to write to standard output
    #[arg(long, default_value = "csv", ignore_case = true)]
    format: Format,

    #[command(flatten)]
    relations: RelationSettings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    Csv,
    Jsonl,
}

pub async fn run(servers: &ServerSettings, options: &ExportOptions) -> anyhow::Result<()> {
    let relation = Relation::parse(&options.relation).map_err(anyhow::Error::msg)?;
    let database = Database::connect(servers).await?;
    database.check_schema().await?;
    // Edges can be taken out of a relation that is not configured any more.
    if EdgeScan::begin(&database, &relation).await?.read(None, true, 1).await?.is_empty() {
        options.relations.rule(&options.relation)?;
    }
    // Leaving must not need Redis.
    if !matches!(Store::open(servers).await, Ok(store) if catch_up(&store).await) {
        eprintln!("{NOT_CAUGHT_UP}");
    }

    let mut snapshot = EdgeScan::begin(&database, &relation).await?;
    snapshot.freeze().await?;
    let mut output = BufWriter::new(std::io::stdout());
    let mut progress = Progress::new();
    if options.format == Format::Csv {
        writeln!(output, "actor,target,created_at")?;
    }
    let mut written = 0;
    let mut edges = snapshot.read(None, false, ROWS_PER_QUERY).await?;
    while !edges.is_empty() {
        let text = if options.format == Format::Csv { as_csv(&edges)? } else { as_json_lines(&edges) };
        output.write_all(&text)?;
        written += edges.len();
        progress.show(|| format!("Exported {written} edges"));
        edges = snapshot.read(edges.last(), false, ROWS_PER_QUERY).await?;
    }
    output.flush()?;
    snapshot.close().await;
    Ok(())
}

fn as_csv(edges: &[Edge]) -> anyhow::Result<Vec<u8>> {
    // Naming the comment character has cells quoted that hold it.
    let mut csv = csv::WriterBuilder::new().comment(Some(b'#')).from_writer(Vec::new());
    for Edge { actor, target, created_at } in edges {
        csv.write_record([&*protect(actor.as_str()), &protect(target.as_str()), &created_at.to_rfc3339()])?;
    }
    Ok(csv.into_inner()?)
}

fn as_json_lines(edges: &[Edge]) -> Vec<u8> {
    let line = |Edge { actor, target, created_at }: &Edge| {
        format!(
            "{{\"actor\":{},\"target\":{},\"created_at\":\"{}\"}}\n",
            json!(actor),
            json!(target),
            created_at.to_rfc3339()
        )
    };
    edges.iter().map(line).collect::<String>().into_bytes()
}
