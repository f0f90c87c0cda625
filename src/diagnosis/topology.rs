//! Which leaf switch each host is on, as Slurm says it.

use std::collections::HashMap;

use itertools::Itertools;

use crate::report::hostlist;
use crate::{Result, refused};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topology(HashMap<String, String>);

fn short(host: &str) -> String {
    hostlist::short_name(host).to_lowercase()
}

impl Topology {
    /// Reads `topology.conf`, or the output of `scontrol show topology`.
    pub fn parse(text: &str) -> Result<Self> {
        let (mut leaves, mut entry) = (HashMap::new(), String::new());
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        for (line, number) in text.split(['\n', '\r']).chain([""]).zip(1..) {
            let line = line.split('#').next().unwrap_or(line).trim();
            entry += line.strip_suffix('\\').unwrap_or(line);
            if !line.ends_with('\\') {
                let switch = Self::switch(&std::mem::take(&mut entry));
                let (name, hosts) = switch.map_err(|why| why.at(format!("line {number}")))?;
                hosts.iter().for_each(|host| _ = leaves.entry(short(host)).or_insert(name.clone()));
            }
        }
        match leaves.is_empty() {
            true => {
                Err(refused!("no switch has nodes; write lines like `SwitchName=s1 Nodes=n[1-16]`"))
            }
            false => Ok(Self(leaves)),
        }
    }

    /// A switch's name, and its hosts if it is a leaf.
    fn switch(entry: &str) -> Result<(String, Vec<String>)> {
        let tight = |text: &str, sign: &str| text.split(sign).map(str::trim).join(sign);
        let entry = tight(&tight(entry, "="), ",");
        let mut fields = HashMap::new();
        for word in entry.split_whitespace() {
            let (key, value) = word.split_once('=').ok_or_else(|| {
                refused!("'{word}' is not KEY=VALUE; give Slurm's topology.conf, or the output of `scontrol show topology`")
            })?;
            fields.insert(key.to_lowercase(), value.trim_matches('"'));
        }
        let Some(nodes) = fields.get("nodes").filter(|_| !fields.contains_key("switches")) else {
            return Ok(Default::default());
        };
        let name = fields.get("switchname").or(fields.get("blockname"));
        let name =
            name.ok_or_else(|| refused!("these nodes have no switch; add SwitchName=NAME"))?;
        Ok((name.to_string(), hostlist::expand(nodes)?))
    }

    /// From each host's `SLURM_TOPOLOGY_ADDR`, which is its switches and then its node. Some
    /// launchers give every rank the first host's.
    pub fn of_addresses<'a>(
        hosts: impl Iterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Option<Self> {
        let leaf = |(host, address): (_, Option<&'a str>)| {
            let (node, leaf) = address?.rsplit('.').next_tuple()?;
            Some((node, short(host), leaf.to_owned()))
        };
        let all: Vec<_> = hosts.unique_by(|it| it.0).map(leaf).collect::<Option<_>>()?;
        let is_own = all.iter().map(|it| it.0).all_unique();
        is_own.then(|| Self(all.into_iter().map(|(_, host, leaf)| (host, leaf)).collect()))
    }

    pub fn leaf(&self, host: &str) -> Option<&str> {
        self.0.get(&short(host)).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_and_the_command_mean_the_same_however_they_are_typed() {
        let clean = "SwitchName=s1 Nodes=n[001-002,014]\nSwitchName=s2 Nodes=n003,gpu1\nSwitchName=top Switches=s[1-2]";
        let shown = "SwitchName=top Level=1 LinkSpeed=1 Nodes=gpu1,n[001-003,014] Switches=s[1-2]\n\
                     SwitchName=s1 Level=0 LinkSpeed=1 Nodes=n[001-002,014]\nSwitchName=s2 Level=0 Nodes=gpu1,n003";
        let typed = "\u{feff}# racks\r\n\r\n  switchname = s1 \\\r\n NODES=N[001-002, 014] # old\r\nSwitchName=s2\tNodes=\"n003, gpu1\"\r\n";
        let topology = Topology::parse(clean).unwrap();
        assert_eq!(
            [shown, typed].map(Topology::parse),
            [Ok(topology.clone()), Ok(topology.clone())]
        );
        assert_eq!(Topology::parse(&clean.replace('\n', "\r")), Ok(topology.clone()));
        let leaves = ["n014.example.org", "GPU1", "n004"].map(|host| topology.leaf(host));
        assert_eq!(leaves, [Some("s1"), Some("s2"), None]);
    }

    #[test]
    fn a_mistake_comes_with_its_line() {
        for (text, phrase) in [
            ("\nSwitchName=s1 Nodes=n[1-", "line 2: "),
            ("n1 slots=1", "line 1: 'n1' is not KEY=VALUE"),
            ("Nodes=n1", "add SwitchName"),
            ("# nothing", "no switch has nodes"),
        ] {
            assert!(Topology::parse(text).unwrap_err().to_string().contains(phrase), "{text}");
        }
    }

    #[test]
    fn addresses_count_only_if_each_host_has_its_own() {
        let of = |b| Topology::of_addresses([("a", Some("top.s1.a")), ("b", b)].into_iter());
        assert_eq!(of(Some("top.s2.b")).unwrap().leaf("b"), Some("s2"));
        assert_eq!([Some("top.s1.a"), Some("b"), None].map(of), [None, None, None]);
    }
}
