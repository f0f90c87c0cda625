//! The options that run a pattern for a set time, or under load. A suite has them for its steps.

use std::rc::Rc;
use std::time::Duration;

use clap::{Args, Command};
use itertools::Itertools;

use crate::options;
use crate::pattern::{Context, Entry, Load, LoadHosts, Period, Registry};
use crate::record::NO_LOAD;
use crate::report::hostlist;
use crate::report::words::{canonical, usage};
use crate::{Result, refused};

/// GPCNeT's.
const SHARE: f64 = 0.8;
const SIZE: u64 = 4096;
/// The name of the load in which the hosts are dealt to all kinds.
const MIXED: &str = "all";
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Over time and under load", about = None, long_about = None)]
pub(super) struct Conditions {
    /// Run each point for this long, as in 30s or 7d, and report the spells that stand out
    #[arg(long, value_name = "TIME", value_parser = options::duration)]
    pub duration: Option<Duration>,
    /// How often that gives a line and an entry in the series [default: 1s]
    #[arg(long, value_name = "TIME", value_parser = options::duration)]
    interval: Option<Duration>,
    /// Measure idle, then while other hosts make each of incast, alltoall, put-incast and
    /// get-broadcast, or all of them at once
    #[arg(long, value_name = "KINDS")]
    load: Option<String>,
    /// The hosts that make the load, drawn from the seed [default: 80%]
    #[arg(long, value_name = "PERCENT", value_parser = options::percent)]
    load_share: Option<f64>,
    /// The same by name, as in node[3-8]
    #[arg(long, value_name = "HOSTLIST", conflicts_with = "load_share")]
    load_hosts: Option<String>,
    /// The load's messages [default: 4K]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| options::size_within(text, 1..=1 << 30))]
    load_size: Option<usize>,
}

impl Conditions {
    /// With those of the `suite` that a step lacks and can use.
    pub fn or(self, suite: Self, can_be_timed: bool) -> Self {
        let duration = self.duration.or(suite.duration.filter(|_| can_be_timed));
        let interval = self.interval.or(suite.interval.filter(|_| can_be_timed));
        let suite =
            if self.load.is_some() || suite.load.is_some() { suite } else { Self::default() };
        let (load_share, load_hosts) = match (self.load_share, self.load_hosts) {
            (None, None) => (suite.load_share, suite.load_hosts),
            own => own,
        };
        let (load, load_size) = (self.load.or(suite.load), self.load_size.or(suite.load_size));
        Self { duration, interval, load, load_share, load_hosts, load_size }
    }

    /// `usual` is the duration of a pattern that always has one.
    pub fn period(&self, usual: Option<Duration>) -> Result<Option<Period>> {
        match (self.duration.or(usual), self.interval) {
            (None, None) => Ok(None),
            (None, Some(_)) => Err(refused!("--interval goes with --duration")),
            (Some(duration), interval)
                if interval.unwrap_or(duration).min(duration) < SHORTEST_INTERVAL =>
            {
                Err(refused!("give a --duration and an --interval of 50ms or more"))
            }
            (Some(duration), interval) => {
                let interval =
                    interval.unwrap_or(Duration::from_secs(1)).min(duration).as_secs_f64();
                Ok(Some(Period { seconds: duration.as_secs_f64(), interval }))
            }
        }
    }

    /// Each load with its name, and first of all none. Nothing without `--load`.
    pub fn loads(&self, registry: &Registry, context: &Context) -> Result<Vec<(String, Rc<Load>)>> {
        let Some(list) = &self.load else {
            let has_options =
                self.load_share.is_some() || self.load_hosts.is_some() || self.load_size.is_some();
            return if has_options {
                Err(refused!("--load-share, --load-hosts and --load-size go with --load"))
            } else {
                Ok(vec![])
            };
        };
        let hosts = match (&self.load_hosts, self.load_share.unwrap_or(SHARE)) {
            (Some(list), _) => LoadHosts::Named(hostlist::expand(list)?),
            (None, share @ ..1.0) => LoadHosts::Share(share),
            (None, _) => {
                return Err(refused!(
                    "some hosts must be left to measure; give a --load-share under 100%"
                ));
            }
        };
        let kind = |entry: &Entry| {
            let defaults = (entry.options)(Command::new("load")).try_get_matches_from(["load"]);
            let variants = (entry.variants)(&defaults.map_err(|error| usage(&error))?, context)?;
            let first = variants
                .into_iter()
                .next()
                .ok_or_else(|| refused!("the load {} has no variant", entry.about.name))?;
            Ok((first, entry.about.needs))
        };
        let load = |name: String| {
            let is_meant = |it: &&Entry| {
                it.about.name == name || (name == MIXED && context.can(it.about.needs))
            };
            let kinds: Vec<_> =
                registry.loads.iter().filter(is_meant).map(kind).collect::<Result<_>>()?;
            if kinds.is_empty() && name != NO_LOAD {
                let known = registry.loads.iter().map(|it| it.about.name).join(", ");
                return Err(refused!(
                    "there is no load '{name}'; give --load any of {NO_LOAD}, {known}, {MIXED}"
                ));
            }
            let size = self.load_size.map_or(SIZE, |size| size as u64);
            Ok((name, Rc::new(Load { kinds, size, hosts: hosts.clone() })))
        };
        let names = options::items(list)
            .map_err(|why| refused!("--load: {why}; name a kind, such as incast"))?;
        let names = names.into_iter().map(|name| canonical(name).replace("all-to-all", "alltoall"));
        [NO_LOAD.into()].into_iter().chain(names).unique().map(load).collect()
    }
}
