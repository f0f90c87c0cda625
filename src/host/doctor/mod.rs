//! `rankbench doctor`: what each rank finds on its host, what differs and what will fail.

mod checks;
mod facts;
mod rdma;
mod rows;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::hash::Hash;

use crate::units::{counted, some_of};
use checks::{Finding, Severity};
pub use facts::Facts;
use rows::Row;

const COLUMNS: usize = 100;
const MOST_KINDS_SHOWN: usize = 16;

/// The ranks on one host; never empty.
type Host<'a> = Vec<&'a Facts>;

/// One table for each kind of host, and what is wrong where.
#[derive(Debug)]
pub struct Diagnosis {
    /// The commonest first.
    kinds: Vec<Kind>,
    /// With the hosts that each applies to.
    findings: BTreeMap<Finding, Vec<String>>,
}

/// Hosts that are set up alike.
#[derive(Debug)]
struct Kind {
    hosts: Vec<String>,
    ranks: usize,
    /// The first host's.
    rows: Vec<Row>,
}

/// Judges the facts of all ranks, given in rank order.
pub fn report(facts: &[Facts]) -> Diagnosis {
    let hosts = group(facts, |rank| rank.host.clone());
    let mut findings = BTreeMap::<_, Vec<_>>::new();
    let norm = checks::Norm::of(&hosts);
    for host in &hosts {
        for finding in checks::check(host, &norm) {
            findings.entry(finding).or_default().push(host[0].host.clone());
        }
    }
    let described = hosts.iter().map(|host| (host, rows::describe(host)));
    let alike = group(described, |(_, rows)| rows.iter().map(Row::setting).collect::<Vec<_>>());
    let kind = |mut members: Vec<(&Host, Vec<Row>)>| Kind {
        hosts: members.iter().map(|(host, _)| host[0].host.clone()).collect(),
        ranks: members.iter().map(|(host, _)| host.len()).sum(),
        rows: members.swap_remove(0).1,
    };
    let mut kinds: Vec<_> = alike.into_iter().map(kind).collect();
    kinds.sort_by_key(|kind| std::cmp::Reverse(kind.hosts.len()));
    Diagnosis { kinds, findings }
}

/// Items with equal keys together, in the order of first appearance.
fn group<T, K: Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let mut positions = HashMap::new();
    let mut groups: Vec<Vec<T>> = Vec::new();
    for item in items {
        let position = *positions.entry(key(&item)).or_insert(groups.len());
        if position == groups.len() {
            groups.push(Vec::new());
        }
        groups[position].push(item);
    }
    groups
}

impl Diagnosis {
    /// Whether something was found that makes runs fail.
    pub fn has_failures(&self) -> bool {
        self.count(Severity::Failure) > 0
    }

    fn count(&self, severity: Severity) -> usize {
        self.findings.keys().filter(|finding| finding.severity == severity).count()
    }

    fn write_kinds(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut kinds_with = HashMap::<_, usize>::new();
        for row in self.kinds.iter().flat_map(|kind| &kind.rows) {
            *kinds_with.entry(row.setting()).or_default() += 1;
        }
        let (shown, others) = self.kinds.split_at(self.kinds.len().min(MOST_KINDS_SHOWN));
        for Kind { hosts, ranks, rows } in shown {
            let size = format!("{}, {}", counted(hosts.len(), "host"), counted(*ranks, "rank"));
            wrap(out, "", &format!("{} ({size})", some_of(hosts)))?;
            for row in rows {
                let mark = if kinds_with[&row.setting()] < self.kinds.len() { '*' } else { ' ' };
                wrap(out, &format!("{mark} {:<20} ", row.label), &row.value)?;
                if let Some(particular) = &row.particular {
                    wrap(out, &" ".repeat(23), &format!("on {}: {particular}", hosts[0]))?;
                }
            }
            writeln!(out)?;
        }
        if !others.is_empty() {
            let hosts = some_of(others.iter().flat_map(|kind| &kind.hosts));
            wrap(
                out,
                "",
                &format!("Not shown: {} ({hosts})\n", counted(others.len(), "more kind")),
            )?;
        }
        if self.kinds.len() > 1 {
            writeln!(out, "* differs between hosts\n")?;
        }
        Ok(())
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.write_kinds(out)?;
        for (Finding { severity, problem, fix }, hosts) in &self.findings {
            wrap(
                out,
                &format!("{:<9}", severity.word()),
                &format!("{}: {problem}", some_of(hosts)),
            )?;
            wrap(out, "    fix: ", fix)?;
        }
        let [failures, warnings] = [Severity::Failure, Severity::Warning].map(|s| self.count(s));
        let gap = if self.findings.is_empty() { "" } else { "\n" };
        writeln!(out, "{gap}{}, {}", counted(failures, "failure"), counted(warnings, "warning"))
    }
}

/// Writes `text` after `lead`, with later lines under the first.
fn wrap(out: &mut fmt::Formatter, lead: &str, text: &str) -> fmt::Result {
    let indent = " ".repeat(lead.len());
    let options = textwrap::Options::new(COLUMNS)
        .initial_indent(lead)
        .subsequent_indent(&indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    writeln!(out, "{}", textwrap::fill(text, options))
}
