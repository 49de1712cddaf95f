//! `likestream purge`: start a purge, and watch consumers run it.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use clap::Args;
use likestream_common::service::{BacklogSettings, RelationSettings, ServerSettings};
use likestream_common::{Id, Node, Role, Store, purge};

use crate::output::progress::Progress;

const MAX_NODES: usize = 1000;
const LOOK_INTERVAL: Duration = Duration::from_millis(200);
/// After this long with no progress, the command gives up watching.
const PATIENCE: Duration = Duration::from_mins(2);

#[derive(Args, Debug)]
pub struct PurgeOptions {
    /// Each as relation:role:id, such as like:target:17 or follow:actor:ann
    #[arg(required = true, value_name = "NODE")]
    nodes: Vec<String>,

    /// Print the job's id and end, without waiting for it
    #[arg(long)]
    detach: bool,

    #[command(flatten)]
    relations: RelationSettings,
    #[command(flatten)]
    backlog: BacklogSettings,
}

pub async fn run(servers: &ServerSettings, options: &PurgeOptions) -> anyhow::Result<()> {
    if options.nodes.len() > MAX_NODES {
        bail!("one purge takes at most {MAX_NODES} nodes");
    }
    let nodes = options.nodes.iter().map(|text| parse_node(text, &options.relations));
    let nodes = nodes.collect::<anyhow::Result<Vec<_>>>()?;
    let store = Store::open(servers).await?;
    let mut purge =
        purge::start(&store, &nodes, options.backlog).await.context("the purge was not accepted")?;
    if options.detach {
        return Ok(writeln!(std::io::stdout(), "{}", purge.id)?);
    }
    eprintln!("Started purge {}. Consumers run it, even if you stop this command.", purge.id);

    let mut progress = Progress::new();
    let mut moved_at = Instant::now();
    while !purge.is_done {
        if moved_at.elapsed() > PATIENCE {
            bail!(
                "the purge has removed nothing for 2 minutes, and stays queued; see `likestream status` and the consumers' logs"
            );
        }
        tokio::time::sleep(LOOK_INTERVAL).await;
        if let Ok(now) = purge::find(&store.database, &purge.id).await {
            let now = now.context("the purge is gone, as after a restore of MySQL; start it again")?;
            if now.removed != purge.removed {
                moved_at = Instant::now();
            }
            purge = now;
        }
        progress.show(|| format!("Removed {} edges so far", purge.removed));
    }
    progress.clear();
    Ok(writeln!(std::io::stdout(), "Done: removed {} edges.", purge.removed)?)
}

fn parse_node(text: &str, relations: &RelationSettings) -> anyhow::Result<Node> {
    let (relation, role, id) = match text.splitn(3, ':').collect::<Vec<_>>()[..] {
        [relation, "actor", id] => (relation, Role::Actor, id),
        [relation, "target", id] => (relation, Role::Target, id),
        _ => bail!("{text:?} is not a node like like:target:17 or follow:actor:ann"),
    };
    let id = Id::parse(id).map_err(|error| anyhow::anyhow!("the id in {text:?} {error}"))?;
    Ok(Node::new(&relations.rule(relation)?.relation, role, &id))
}
