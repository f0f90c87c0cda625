//! What the ports' counters add to a verdict.

use itertools::Itertools;
use rankbench::host::ports::{DAMAGE, has_flapped, used};
use rankbench::record::{Direction, PortCounters, Suspect, SuspectKind};
use rankbench::units::{counted, some_of};

/// A sound cable damages a frame now and then.
const FEWEST_DAMAGED: u64 = 10;

/// Which adapters really carried the bytes.
pub fn carriers(counters: &[PortCounters]) -> Option<String> {
    let hosts = used(counters).into_iter().map(|it| &it.adapter).counts().into_iter().sorted();
    let list =
        some_of(hosts.map(|(adapter, hosts)| format!("{adapter} on {}", counted(hosts, "host"))));
    (!list.is_empty()).then(|| format!("The bytes went over {list}"))
}

/// Adds what a suspect host's adapters counted, and suspects for links that dropped or did damage.
pub fn weigh(suspects: &mut Vec<Suspect>, counters: &[PortCounters]) {
    for port in used(counters).into_iter().filter(|it| !it.rises.is_empty()) {
        let evidence = format!("{} counted {}", port.adapter, port.words());
        let rise = |name: &&str| port.rises.get(*name).copied().unwrap_or(0);
        let is_bad = has_flapped(port) || DAMAGE.iter().any(|it| rise(it) >= FEWEST_DAMAGED);
        match suspects
            .iter_mut()
            .find(|it| it.hosts == [port.host.as_str()] && it.kind == Some(SuspectKind::Host))
        {
            Some(suspect) => suspect.reason += &format!("; {evidence}"),
            None if is_bad => suspects.push(Suspect {
                hosts: vec![port.host.clone()],
                reason: format!("{}'s {evidence} during the run", port.host),
                kind: Some(SuspectKind::Host),
                adapters: vec![port.adapter.clone()],
                direction: Some(Direction::Both),
                advice: Some("Clean or replace its cable, then try another switch port".into()),
                ..Suspect::default()
            }),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flap_makes_a_suspect_only_on_an_adapter_that_was_used() {
        let port = |host: &str, adapter: &str, bytes, name: &str| PortCounters {
            host: host.into(),
            adapter: adapter.into(),
            bytes,
            rises: [(name.into(), 2)].into(),
        };
        let counters = [
            port("a", "eth0", 900, "carrier_changes"),
            port("b", "eth0", 900, "symbol_error"),
            port("b", "veth3", 1, "carrier_changes"),
        ];
        let mut suspects = vec![];
        weigh(&mut suspects, &counters);
        assert_eq!(
            suspects.iter().map(|it| &it.reason).collect_vec(),
            ["a's eth0 counted 2 carrier_changes during the run"]
        );
        assert_eq!(carriers(&counters).unwrap(), "The bytes went over eth0 on 2 hosts");
    }
}
