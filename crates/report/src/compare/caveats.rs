//! What a reader should know before believing a comparison.

use std::collections::BTreeSet;

use serde::Serialize;

use super::launches::Matched;
use crate::points::{self, distinct};
use crate::record::{Outcome, Record, flag, plain};
use crate::setup::FACTS;
use crate::units::{counted, some_of};

/// A fact of the set-up in which the sides differ.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub name: String,
    /// What only the old side has.
    pub old: Vec<String>,
    /// What only the new side has.
    pub new: Vec<String>,
}

fn difference(name: &str, [old, new]: [Vec<String>; 2]) -> Option<Difference> {
    let only = |these: &[String], those: &[String]| {
        let those = BTreeSet::from_iter(those);
        distinct(these.iter().filter(|item| !those.contains(item)).cloned())
    };
    let (old, new) = (only(&old, &new), only(&new, &old));
    (!old.is_empty() || !new.is_empty()).then(|| Difference { name: name.into(), old, new })
}

pub(super) fn differences(sides: &[Vec<&Record>; 2], shared: &[Matched]) -> Vec<Difference> {
    let facts = FACTS.iter().filter_map(|fact| {
        let read = |side: &Vec<&Record>| side.iter().copied().flat_map(fact.read).collect();
        difference(fact.name, sides.each_ref().map(read))
    });
    // Numbers among the automatic choices are calibrated, and differ in every launch.
    let choices = [0, 1].map(|side| {
        let resolved = shared.iter().flat_map(|point| &point[side]).flat_map(|it| &it.1.resolved);
        let named = resolved.filter(|(_, value)| !value.is_number());
        named.map(|(name, value)| format!("{name}={}", plain(value))).collect()
    });
    facts.chain(difference("automatic choices", choices)).collect()
}

pub(super) fn one_after_the_other([old, new]: &[Vec<&Record>; 2]) -> bool {
    // Times in RFC 3339 and UTC sort as text.
    let all_before = |first: &[&Record], second: &[&Record]| {
        first.iter().all(|a| second.iter().all(|b| a.run.started < b.run.started))
    };
    all_before(old, new) || all_before(new, old)
}

pub(super) fn warnings(side: &str, records: &[&Record], copies: usize) -> Vec<String> {
    let measured = || records.iter().flat_map(|record| points::visits(record)).map(|it| it.1);
    let count = |test: fn(&Outcome) -> bool, what: &str| {
        let count = measured().filter(|outcome| test(outcome)).count();
        (count > 0).then(|| format!("{} {what}", counted(count, "result")))
    };
    let mixed: Vec<_> = (FACTS.iter())
        .filter(|fact| distinct(records.iter().copied().map(fact.read)).len() > 1)
        .map(|fact| fact.name)
        .collect();

    let mut warnings = distinct(records.iter().copied().filter_map(points::incompleteness));
    warnings.extend(count(|outcome| !outcome.verified, "not verified"));
    warnings.extend(count(
        |outcome| outcome.has_flag(flag::OVERSUBSCRIBED),
        "measured with fewer CPUs than busy threads",
    ));
    if !mixed.is_empty() {
        warnings.push(format!("the launches differ among themselves in {}", some_of(mixed)));
    }
    if copies > 0 {
        warnings.push(format!("{} left out as a copy of another", counted(copies, "record")));
    }
    warnings.into_iter().map(|warning| format!("{side} side: {warning}")).collect()
}
