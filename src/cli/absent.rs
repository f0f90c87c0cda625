//! Whom to blame for the ranks that MPI could not reach when the job started.

use itertools::Itertools;

use crate::record::{Direction, Rank, Suspect, SuspectKind};
use crate::report::hostlist;
use crate::transport::mpi::Absentee;
use crate::{Error, failed};

const ADVICE: &str = "Check the cables, addresses and firewalls of every adapter that MPI uses, and \
                      that none has an address that several hosts share, as docker0 does";

pub(super) fn ranks(absent: &[Absentee]) -> impl Iterator<Item = Rank> {
    let host = |it: &Absentee| it.host.clone().unwrap_or(format!("host-of-rank-{}", it.rank));
    absent.iter().map(move |it| Rank { rank: it.rank, host: host(it), cpus: vec![] })
}

/// Hosts that hear each other are behind one fault. If they are most, it is the others' fault.
pub(super) fn suspects(absent: &[Absentee], present: &[Rank]) -> Vec<Suspect> {
    let present = present.iter().map(|it| it.host.clone()).unique().collect_vec();
    let named = ranks(absent).zip(absent).map(|(rank, it)| (rank.host, it.has_company));
    let (company, lone): (Vec<_>, Vec<_>) =
        named.sorted_by_key(|it| !it.1).unique_by(|it| it.0.clone()).partition(|it| it.1);
    let [company, mut lone] =
        [company, lone].map(|hosts| hosts.into_iter().map(|it| it.0).collect_vec());
    if let ([first], [second], []) = (&present[..], &lone[..], &company[..]) {
        let reason = format!("the link between {first} and {second} carries nothing over MPI");
        return vec![suspect(SuspectKind::Pair, vec![first.clone(), second.clone()], reason)];
    }
    let mut together = if company.len() > present.len() { present } else { company };
    if together.len() == 1 {
        lone.append(&mut together);
    }
    let group = (!together.is_empty()).then(|| {
        let reason = format!(
            "{} reach each other over MPI, but not the rest",
            hostlist::compress(&together)
        );
        suspect(SuspectKind::Group, together, reason)
    });
    let host = |host: String| {
        suspect(
            SuspectKind::Host,
            vec![host.clone()],
            format!("{host} reaches no other host over MPI"),
        )
    };
    group.into_iter().chain(lone.into_iter().map(host)).collect()
}

fn suspect(kind: SuspectKind, hosts: Vec<String>, reason: String) -> Suspect {
    Suspect {
        hosts,
        reason,
        kind: Some(kind),
        direction: Some(Direction::Both),
        advice: Some(ADVICE.into()),
        messages_per_second: Some(0.0),
        ..Suspect::default()
    }
}

/// The end of a run that needs every rank.
pub(super) fn error(suspects: &[Suspect]) -> Error {
    failed!("{}. {ADVICE}", crate::units::some_of(suspects.iter().map(|it| &it.reason)))
}
