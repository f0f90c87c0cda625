//! What every report says of a record's suspects.

use itertools::Itertools;

use crate::hostlist;
use crate::record::{Links, Measure, Outcome, Record, Suspect, SuspectKind};

/// The reason, and what to do about it.
pub fn sentences(suspect: &Suspect) -> String {
    [Some(&suspect.reason), suspect.advice.as_ref()]
        .into_iter()
        .flatten()
        .map(|it| format!("{it}."))
        .join(" ")
}

/// The hosts to leave out so that no suspect is used, as a hostlist. One end of a pair is enough.
/// None if that would leave no host.
pub fn exclusion(Record { suspects, ranks, .. }: &Record) -> Option<String> {
    let (pairs, others): (Vec<_>, Vec<_>) =
        suspects.iter().partition(|it| it.kind == Some(SuspectKind::Pair));
    let mut hosts: indexmap::IndexSet<_> = others.iter().flat_map(|it| &it.hosts).collect();
    let ends = pairs.iter().flat_map(|it| &it.hosts).counts();
    for pair in pairs.iter().filter(|pair| !pair.hosts.is_empty()) {
        if !pair.hosts.iter().any(|host| hosts.contains(host)) {
            hosts.extend(pair.hosts.iter().max_by_key(|host| ends[host]));
        }
    }
    // A scheduler knows a host by its short name.
    let names = hosts.iter().map(|host| crate::hostlist::short_name(host)).collect_vec();
    (!names.is_empty() && !ranks.iter().all(|it| hosts.contains(&it.host)))
        .then(|| hostlist::compress(&names))
}

/// The command that leaves the suspects out.
pub fn exclude_command(record: &Record) -> Option<String> {
    Some(format!("srun --exclude={}", shell_words::quote(record.exclude.as_ref()?)))
}

/// What to say of a record that has looked for suspects, and found none.
pub fn all_clear(record: &Record) -> Option<String> {
    let is_judged = |it: &&Outcome| {
        let has_looked = it.diagnosis.as_ref().is_some_and(|it| !it.hosts.is_empty());
        let has_links = it.description.links == Some(Links::All) && it.links.len() > 1;
        (has_looked || has_links || it.description.links == Some(Links::Changing))
            && !it.is_loaded()
            && record.run.steps.get(it.step).is_some_and(|step| step.complete)
    };
    let judged = record.results.iter().filter(is_judged).collect_vec();
    let rates = judged.iter().filter(|it| it.measure == Measure::Rate);
    let loss = rates.filter_map(|it| it.diagnosis.as_ref()?.smallest_loss).max_by(f64::total_cmp);
    let loss =
        loss.map(|it| format!(" A loss of {}% or more would have shown.", (100.0 * it).ceil()));
    (record.suspects.is_empty() && !judged.is_empty())
        .then(|| format!("No suspects: no slow hosts or links found.{}", loss.unwrap_or_default()))
}
