//! CPU time and memory of the processes under test.

use std::collections::BTreeMap;
use std::time::Duration;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Default)]
pub struct Used {
    pub cpu_ms: u64,
    pub peak_bytes: u64,
}

/// Runs `work`, and tells what each of the named processes used meanwhile.
pub async fn watch<T>(
    processes: &[(&'static str, u32)],
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<(T, BTreeMap<&'static str, Used>)> {
    let ids: Vec<Pid> = processes.iter().map(|&(_, id)| Pid::from_u32(id)).collect();
    let mut system = sysinfo::System::new()?;
    let mut cpu_before = BTreeMap::new();
    let mut used = BTreeMap::<&str, Used>::new();
    let mut sample = || {
        let wanted = ProcessRefreshKind::nothing().with_cpu().with_memory().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&ids), false, wanted);
        for (&(name, _), process) in
            processes.iter().zip(&ids).filter_map(|(named, id)| Some((named, system.process(*id)?)))
        {
            let (used, cpu_ms) = (used.entry(name).or_default(), process.accumulated_cpu_time());
            used.cpu_ms = cpu_ms - *cpu_before.entry(name).or_insert(cpu_ms);
            used.peak_bytes = used.peak_bytes.max(process.memory());
        }
    };
    let mut work = std::pin::pin!(work);
    let result = loop {
        sample();
        if let Ok(result) = tokio::time::timeout(SAMPLE_INTERVAL, &mut work).await {
            break result;
        }
    };
    sample();
    Ok((result?, used))
}
