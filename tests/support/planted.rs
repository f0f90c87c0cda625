//! Faults that are planted on test hosts, and the parts that a verdict blames.

use itertools::Itertools;
use rankbench::options::name_of;
use rankbench::record::Record;
use rankbench::report::hostlist;

use super::{Ran, Scratch, across_hosts};

/// Lists the hosts in an order that `$ORDER` fixes, and that has nothing to do with their leaves.
const SHUFFLE: &str = "for file in $HOSTFILE $MPICH_HOSTFILE; do
    awk 'BEGIN { srand(ENVIRON[\"ORDER\"] + 1) } { print rand(), $0 }' $file | sort | cut -d ' ' -f 2- >order
    cp order $file
done";

/// Runs rankbench with a rank on each of a fabric's hosts, after `setup`. Its record is `r.json`.
pub fn run(
    scratch: &Scratch,
    (fabric, hosts): (&str, usize),
    setup: &str,
    arguments: &str,
) -> Option<(Ran, Record)> {
    let launch = across_hosts(hosts);
    let command = format!(
        "set -e; rm -f r.json; {setup}\n{SHUFFLE}\n{launch} rankbench {arguments} --json r.json"
    );
    let ran = scratch.on_fabric(fabric, hosts, &command)?;
    assert!(scratch.path("r.json").exists(), "{}", ran.stderr);
    Some((ran, scratch.record("r.json")))
}

/// Each suspect as in `host node3 eth1 out`, in order.
pub fn blamed(record: &Record) -> Vec<String> {
    let suspects = record.suspects.iter().map(|it| {
        let kind = serde_json::to_value(it.kind).unwrap().as_str().unwrap().to_owned();
        let parts = [kind, hostlist::compress(&it.hosts)].into_iter().chain(it.adapters.clone());
        parts.chain(it.direction.map(|it| name_of(&it))).join(" ")
    });
    suspects.sorted().dedup().collect()
}
