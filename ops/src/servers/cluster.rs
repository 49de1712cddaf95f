use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use likestream_common::service::Retry;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, InfoDict};

use super::RedisServer;
use super::process::check_port_is_free;

const SLOTS: usize = 16_384;
const FORMING_TIMEOUT: Duration = Duration::from_secs(60);

/// A cluster node's port for clients, and the one for the other nodes.
#[derive(Clone, Copy, Debug)]
pub struct NodePorts {
    pub clients: u16,
    pub bus: u16,
}

impl RedisServer {
    pub async fn start_node(
        program: &Path,
        folder: &Path,
        ports: NodePorts,
        overrides: &[&str],
    ) -> anyhow::Result<Self> {
        check_port_is_free(ports.bus)?;
        let bus = ports.bus.to_string();
        let arguments = [&["--cluster-enabled", "yes", "--cluster-port", &bus], overrides].concat();
        Self::start(program, folder, ports.clients, &arguments).await
    }
}

/// Makes running nodes into a cluster, with the slots shared among the first `primaries`, and waits
/// until it serves. Nodes that are a cluster already stay as they are.
pub async fn form_cluster(nodes: &[NodePorts], primaries: usize) -> anyhow::Result<()> {
    tokio::time::timeout(FORMING_TIMEOUT, form(nodes, primaries))
        .await
        .context("the cluster did not form in time")?
}

async fn form(nodes: &[NodePorts], primaries: usize) -> anyhow::Result<()> {
    let mut connections = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        let config = AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None);
        let client = redis::Client::open(("127.0.0.1", node.clients))?;
        let mut connection = client.get_multiplexed_async_connection_with_config(&config).await?;
        let info = cluster_info(&mut connection).await?;
        if info.get("cluster_known_nodes") == Some(1) && info.get("cluster_slots_assigned") == Some(0) {
            cluster("SET-CONFIG-EPOCH").arg(index + 1).exec_async(&mut connection).await?;
            if index < primaries {
                let (first, end) = (index * SLOTS / primaries, (index + 1) * SLOTS / primaries);
                cluster("ADDSLOTSRANGE").arg(first).arg(end - 1).exec_async(&mut connection).await?;
            }
        }
        // Meeting everyone is quicker than waiting for gossip.
        for other in &nodes[..index] {
            cluster("MEET")
                .arg("127.0.0.1")
                .arg(other.clients)
                .arg(other.bus)
                .exec_async(&mut connection)
                .await?;
        }
        connections.push(connection);
    }
    let mut retry = Retry::new(Duration::from_millis(20), Duration::from_millis(100));
    for connection in &mut connections {
        while cluster_info(connection).await?.get::<String>("cluster_state").as_deref() != Some("ok") {
            retry.wait().await;
        }
    }
    Ok(())
}

fn cluster(subcommand: &str) -> redis::Cmd {
    let mut command = redis::cmd("CLUSTER");
    command.arg(subcommand);
    command
}

async fn cluster_info(connection: &mut MultiplexedConnection) -> redis::RedisResult<InfoDict> {
    cluster("INFO").query_async(connection).await
}
