//! One relation as it is at one moment, in a form that `import` reads back exactly.

use std::io::{BufWriter, Write};

use clap::{Args, ValueEnum};
use likestream_common::mysql::{Mysql, Usage};
use likestream_common::settings::{RelationSettings, ServerSettings};
use likestream_common::{Edge, Relation, Store};
use serde_json::json;

use crate::drain::{NOT_CAUGHT_UP, catch_up};
use crate::progress::Progress;
use crate::spreadsheet::protect;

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
    let mysql = Mysql::new(servers, Usage::Work)?;
    let mut session = mysql.greet().await?;
    session.identity().await?;
    // Edges can be taken out of a relation that is not configured any more.
    if session.edges_from(&relation, None, true, 1).await?.is_empty() {
        options.relations.rule(&options.relation)?;
    }
    session.finish();
    // Leaving must not need Redis.
    if !matches!(Store::open(servers).await, Ok(store) if catch_up(&store).await) {
        eprintln!("{NOT_CAUGHT_UP}");
    }

    let mut session = mysql.session().await?;
    session.begin_long_read().await?;
    let (mut output, mut progress) = (BufWriter::new(std::io::stdout()), Progress::new());
    if options.format == Format::Csv {
        writeln!(output, "actor,target,created_at")?;
    }
    let (mut last, mut written) = (None, 0);
    while let edges @ [.., end] =
        &session.edges_from(&relation, last.as_ref(), false, ROWS_PER_QUERY).await?[..]
    {
        output.write_all(&if options.format == Format::Csv {
            as_csv(edges)?
        } else {
            as_json_lines(edges)
        })?;
        (last, written) = (Some(end.clone()), written + edges.len());
        progress.show(|| format!("Exported {written} edges"));
    }
    output.flush()?;
    session.close().await;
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
