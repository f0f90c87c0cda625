//! Patterns that are not built in, on the public API.

use std::rc::Rc;
use std::time::Duration;

use itertools::Itertools;
use rankbench::pattern::{
    About, Context, Driver, Engine, Headline, Load, Pattern, Request, Summary, Variant, Windowing,
};
use rankbench::record::{Links, Suspect};
use rankbench::schedule::Pairing;
use rankbench::transport::Capability;
use rankbench::{Error, Result, clap, kernel};

use crate::support::assert_near;
use crate::{Fabric, LATENCY, Message, RATE, registry, run, run_on};

const ABOUT: About = About {
    name: "",
    summary: "",
    timed: "",
    example: "",
    sizes: "4K",
    needs: Capability::Messaging,
};

/// Rank 0 streams to rank 3, alone and then while rank 1 streams to rank 2.
#[derive(clap::Args)]
pub struct Loaded {
    #[command(flatten)]
    windowing: Windowing,
}

impl Pattern for Loaded {
    const ABOUT: About = About { name: "loaded", ..ABOUT };

    fn variants(&self, context: &Context) -> Result<Vec<Variant>> {
        let stream = Variant::new(Headline::Rate, |point| {
            Ok(kernel::stream(point, Pairing::Halves.partner(point.world, 0)?, 1, false))
        });
        let stream = self.windowing.apply(context, vec![stream])?.remove(0);
        let load =
            Load { variant: stream.clone(), size: 4096, ranks: Box::new(|_, _| Ok(vec![1, 2])) };
        Ok(vec![stream.beside(Rc::new(load))])
    }
}

#[test]
fn load_runs_while_a_group_is_timed_and_is_not_counted() {
    let loaded = |cable: fn(usize) -> usize| {
        run_on(4, Fabric(cable, Message::plain), registry, "loaded --window 16")
            .unwrap()
            .0
            .results
            .remove(0)
    };
    let (apart, shared) = (loaded(|from| from), loaded(|from| from.max(1)));
    assert_near(apart.sustained_bytes_per_second, RATE, [0.98, 1.0]);
    // No sample had the cable to itself.
    assert_near(shared.sustained_bytes_per_second, RATE / 2.0, [0.98, 1.03]);
    assert_near(Some(4096.0 / shared.time.unwrap().min), RATE / 2.0, [0.98, 1.03]);
    let parts = shared.per_rank.iter().map(|it| (it.rank, &it.role[..], &it.peers[..]));
    assert_eq!(
        parts.collect_vec(),
        [(0, "sender", &[3][..]), (1, "load", &[]), (2, "load", &[]), (3, "receiver", &[0])]
    );
    assert_eq!(shared.messages, shared.per_rank[0].messages);
}

/// Measures the neighbours' links, and again without any that have failed.
#[derive(clap::Args)]
pub struct Survivor {}

impl Pattern for Survivor {
    const ABOUT: About = About { name: "survivor", ..ABOUT };

    fn variants(&self, _: &Context) -> Result<Vec<Variant>> {
        let variant = Variant::new(Headline::Latency { legs: 2 }, |point| {
            Ok(kernel::ping_pong(point, point.assigned, 1))
        });
        Ok(vec![variant.driven_by(Self {})])
    }
}

impl Driver for Survivor {
    fn links(&self) -> Links {
        Links::All
    }

    fn drive(&self, engine: &mut dyn Engine) -> Result<Summary> {
        let (world, timeout) = (engine.brief().world, Some(Duration::from_millis(100)));
        let (mut partner, mut suspects) = (Pairing::Neighbours.partner(world, 0)?, vec![]);
        loop {
            match engine.measure(Request { partner, seconds: 0.1, timeout }) {
                Err(Error::Link(failure)) => {
                    partner =
                        partner.filter(|_| !failure.links.as_flattened().contains(&world.rank));
                    let hosts =
                        failure.links.as_flattened().iter().sorted().dedup().map(usize::to_string);
                    suspects.push(Suspect {
                        hosts: hosts.collect(),
                        reason: failure.text.into(),
                        ..Suspect::default()
                    });
                }
                measured => {
                    let links = measured?.links;
                    let times = links.iter().map(|link| link.time).collect();
                    return Ok(Summary { times, links, suspects, ..Summary::default() });
                }
            }
        }
    }
}

#[test]
fn a_driver_goes_on_without_a_link_that_fails() {
    // From the start, and in the middle of the samples.
    for cut in [0.0, 0.05] {
        let (record, _) =
            run(6, "survivor", move |it| it.plain().filter(|_| it.from != 3 || it.time < cut));
        assert_eq!(record.suspects.iter().map(|it| it.hosts.join(" ")).collect_vec(), ["2 3"]);
        assert!(record.suspects[0].reason.contains("made no progress for 100ms"));
        let outcome = &record.results[0];
        assert_eq!(outcome.links.iter().map(|it| [it.from, it.to]).collect_vec(), [[0, 1], [4, 5]]);
        assert_near(Some(outcome.time.unwrap().median), LATENCY + 4096.0 / RATE, [0.999, 1.001]);
        assert!(record.complete && outcome.verified);
    }
}

#[derive(clap::Args)]
struct WholeTrips {}

impl Pattern for WholeTrips {
    const ABOUT: About = About { name: "ping-pong", sizes: "0", ..ABOUT };

    fn variants(&self, _: &Context) -> Result<Vec<Variant>> {
        Ok(vec![Variant::new(Headline::Latency { legs: 1 }, |point| {
            Ok(kernel::ping_pong(point, Pairing::Halves.partner(point.world, 0)?, 1))
        })])
    }
}

#[test]
fn an_outside_pattern_replaces_the_built_in_one_of_its_name() {
    let replaced = || registry().with::<WholeTrips>();
    assert_eq!(replaced().patterns().count(), registry().patterns().count());
    let (record, _) =
        run_on(2, Fabric(|from| from, Message::plain), replaced, "ping-pong").unwrap();
    assert_near(Some(record.results[0].time.unwrap().median), 2.0 * LATENCY, [0.999, 1.001]);
}
