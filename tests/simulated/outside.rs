//! Patterns that are not built in, on the public API.

use std::time::Duration;

use itertools::Itertools;
use rankbench::pattern::{
    About, Context, Driver, Engine, Headline, Pattern, Request, Summary, Variant,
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

/// Measures the neighbours' links, and again without any that have failed.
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
